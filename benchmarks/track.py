"""A real control plane to race on, and the schedulers that race."""

import os
import re
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any

import yaml

from benchmarks.wire import PODS, Client
from scheduler_core.objects.kinds import kind_of
from tests.support.builders import flatten
from tests.support.control_plane import control_plane
from tests.support.processes import REPOSITORY, VCWEB, Server, free_port, process
from vcweb.cluster.kubernetes.connection import path_of

PATIENCE_S = 300


class Track:
    def __init__(self, folder: Path, plane: Any) -> None:
        self.folder, self.plane = folder, plane
        self.kubeconfig = plane.kubeconfig("admin")
        self.client = Client(self.kubeconfig)
        self.bound: dict[str, float] = {}  # when a watch saw each pod on a node

    def create(self, *objects: Any) -> None:
        """Groups first, then their pods."""
        documents = list(flatten(objects))
        with ThreadPoolExecutor(16) as pool:
            for pods in (False, True):
                list(pool.map(self._create, (d for d in documents if (d["kind"] == "Pod") == pods)))

    def _create(self, document: Any) -> None:
        kind: Any = kind_of(document)
        self.client.call("POST", path_of(kind, "default/" * kind.namespaced), document)

    def watch_binds(self) -> None:
        def follow(version: str) -> None:
            with suppress(OSError, HTTPException, ValueError):
                for pod in self.client.arrivals(f"{PODS}?fieldSelector=spec.nodeName!%3D", version):
                    self.bound[pod["metadata"]["name"]] = time.monotonic()

        threading.Thread(target=follow, args=(self.client.version(),), daemon=True).start()

    def wait_for_quiet(self) -> None:
        """Until the writes have ended, Leases aside."""
        before = 0
        while (version := int(self.client.version())) - before >= 5:
            before = version
            time.sleep(2)

    def late_gang_s(self, objects: list[Any]) -> float:
        """From its last pod's creation to its last bind."""
        self.create(objects)
        created, names = time.monotonic(), [pod["metadata"]["name"] for pod in objects[1:]]
        wait_until(lambda: all(name in self.bound for name in names))
        return max(0, *(self.bound[name] - created for name in names))

    @contextmanager
    def running(self, who: str) -> Iterator[Any]:
        port, log, config = free_port(), self.folder / "racer.log", self.folder / "peer.yaml"
        peer = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 2000, "burst": 2000},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": "volcano"}],
        }
        config.write_text(yaml.safe_dump(peer))
        flags = [
            "--kubeconfig",
            self.kubeconfig,
            "--data-dir",
            self.folder / "data",
            "--port",
            port,
        ]
        argv = {
            "vcweb": [*VCWEB, "serve", "--schedule", *flags],
            "peer": ["kube-scheduler", "--config", config, "--secure-port", 0],
            "floor": [sys.executable, "-m", "benchmarks.floor", self.kubeconfig],
        }[who]
        with process(argv, log, variables={"PYTHONPATH": str(REPOSITORY)}) as child:
            yield Server(child, port, log)
        assert "Traceback" not in log.read_text(), log.read_text()


@contextmanager
def track(saved: Path | None = None, save_to: Path | None = None) -> Iterator[Track]:
    """Making a backlog takes longer than draining it, so etcd's folder can be saved and reused."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if saved:
            shutil.copytree(saved, folder / "etcd")
        with control_plane(folder) as plane:
            if not saved:
                plane.install()
            yield Track(folder, plane)
        if save_to:
            shutil.copytree(folder / "etcd", save_to)


def wait_until(done: Any, pause: float = 0.005) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not done():
        if time.monotonic() > deadline:
            raise SystemExit(f"still waiting after {PATIENCE_S} s")
        time.sleep(pause)


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*([0-9]+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024
