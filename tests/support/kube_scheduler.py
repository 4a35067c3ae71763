"""The real kube-scheduler, asked which nodes a pod may go on.

It never places the pod, so no question changes the answer to another. The pod asks for one
made-up resource per node, every node lacks only its own, and resources are the last filter. So
the refusal says "Insufficient" of exactly those nodes that passed every other rule. Unlike a
node selector, this leaves the domains of a spread constraint as they are.
"""

import re
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from itertools import count
from typing import NamedTuple

import yaml

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import decode, key_of
from tests.support.builders import pod
from tests.support.control_plane import control_plane
from tests.support.placement_cases import NAMESPACES
from tests.support.processes import eventually, process, require
from vcweb.cluster.kubernetes.connection import path_of

_RULES = [
    *("NodeUnschedulable", "TaintToleration", "NodeAffinity", "NodePorts"),
    *("PodTopologySpread", "InterPodAffinity"),
]
_NOT, _NOWHERE = "not.example.com/", "example.com/nowhere"
_DEVICE_GATES = "DRAPartitionableDevices=true,DRADeviceTaints=true"
ALPHA = "resource.k8s.io/v1alpha3"


class Judgement(NamedTuple):
    allowed: set  # names of nodes
    message: str
    stored: list  # namespaces, nodes and residents, as the API server keeps them
    probe: dict  # likewise


def offering(node, resources, amount=1):
    node = deepcopy(node)
    node["status"]["allocatable"] |= dict.fromkeys(resources, str(amount))
    return node


def wanting(pod, resources, amount=1):
    pod = deepcopy(pod)
    pod["spec"]["containers"][0]["resources"] = {"limits": dict.fromkeys(resources, str(amount))}
    return pod


class KubeScheduler:
    def __init__(self, plane, namespaces, child, log):
        self._plane, self._namespaces, self._child, self._log = plane, namespaces, child, log
        self._serial = count()

    def judge(self, case):
        self._clear()
        names = [node["metadata"]["name"] for node in case.nodes]
        mark = f"example.com/mark-{next(self._serial)}"
        stored = list(self._namespaces)
        for name, node in zip(names, case.nodes, strict=True):
            offers = [mark, *(_NOT + other for other in names if other != name)]
            stored.append(self._plane.store.create(Kind.NODE, offering(node, offers)))
        *others, last = sorted(case.residents, key=lambda each: each.state == "running")
        stored += [self._house(*each) for each in others]
        stored.append(self._house(wanting(last.pod, [mark]), last.state))
        eventually(lambda: self._has_caught_up(mark, len(names)))

        probe = wanting(case.probe, [_NOT + name for name in names])
        probe = self._plane.store.create(Kind.POD, probe)
        message = self._refusal_of(probe)
        assert message.startswith(f"0/{len(names)} nodes are available"), message
        allowed = re.findall(rf"\b1 Insufficient {re.escape(_NOT)}([\w-]+)", message)
        assert len(allowed) == message.count("Insufficient"), message
        return Judgement(set(allowed), message, stored, probe)

    def _house(self, resident, state):
        store, key = self._plane.store, key_of(resident)
        stored = store.create(Kind.POD, resident)
        if state == "finished":
            return store.patch(Kind.POD, key, {"status": {"phase": "Succeeded"}}, status=True)
        if state == "terminating":  # and it stays so, for want of a kubelet
            return decode(self._plane.connection.call("DELETE", path_of(Kind.POD, key)), dict)
        return stored

    def _has_caught_up(self, mark, nodes):
        """Nodes reach its cache in order, and so do residents, but neither waits for the probe.

        Only this case's nodes offer the mark, and the last resident takes it. So all has arrived
        once the number of nodes is right, and just one of them has no mark to spare.
        """
        scout = pod(f"scout-{next(self._serial)}", spec={"schedulerName": "scout"})
        self._plane.add(wanting(scout, [mark, _NOWHERE]))
        short = re.findall(r"(\d+) Insufficient ([\w./-]*\w)", self._refusal_of(scout))
        return set(short) == {("1", mark), (str(nodes), _NOWHERE)}

    def _refusal_of(self, pod):
        def conditions():
            assert self._child.poll() is None, self._log.read_text()
            return self._plane.status(Kind.POD, key_of(pod)).get("conditions")

        (condition,) = eventually(conditions)
        assert condition.get("reason") == "Unschedulable", condition
        return condition["message"]

    def _clear(self):
        names = ["default", *(each["metadata"]["name"] for each in self._namespaces)]
        for path in (*(path_of(Kind.POD, f"{name}/") for name in names), path_of(Kind.NODE)):
            self._plane.connection.call("DELETE", path, {"gracePeriodSeconds": 0})


def _profile(name, rules):
    everything = [{"name": "*"}]
    filters = [{"name": each} for each in (*rules, "NodeResourcesFit")]
    plugins = {
        "filter": {"disabled": everything, "enabled": filters},
        "postFilter": {"disabled": everything},  # no preemption
    }
    return {"schedulerName": name, "plugins": plugins}


@contextmanager
def kube_scheduler(folder):
    """On a control plane of its own, because namespaces cannot be removed from a bare one."""
    require("kube-scheduler", hint="`make tools` installs it from conda-forge")
    with control_plane(folder) as plane:
        # Before it starts, since it lists what exists before it judges anything.
        made = [plane.connection.call("POST", "/api/v1/namespaces", each) for each in NAMESPACES]
        with _running(plane, folder, _RULES) as (child, log):
            yield KubeScheduler(plane, [decode(each, dict) for each in made], child, log)


@contextmanager
def _running(plane, folder, rules, *flags):
    configuration = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig("admin")), "qps": -1},
        "leaderElection": {"leaderElect": False},
        "profiles": [_profile("volcano", rules), _profile("scout", [])],
    }
    file, log = folder / "kube-scheduler.yaml", folder / "kube-scheduler.log"
    file.write_text(yaml.safe_dump(configuration))
    with process(["kube-scheduler", f"--config={file}", "--secure-port=0", *flags], log) as child:
        yield child, log


@contextmanager
def plane_with_every_device_feature(folder):
    """With counters, taints and DeviceTaintRules, which are alpha in Kubernetes 1.34."""
    flags = {"feature-gates": _DEVICE_GATES, "runtime-config": f"{ALPHA}=true"}
    with control_plane(folder, flags) as plane:
        yield plane


def judge_claims(plane, folder, probes):
    """By pod: whether its claims can be allocated on the node that it is pinned to, and the words.

    kube-scheduler starts only once all is stored, so its caches cannot lag.
    """
    require("kube-scheduler", hint="`make tools` installs it from conda-forge")
    plane.add([wanting(each, [_NOWHERE]) for each in probes])
    rules, gates = ["NodeAffinity", "DynamicResources"], f"--feature-gates={_DEVICE_GATES}"
    with _running(plane, folder, rules, gates) as (child, log):

        def conditions_of(probe):
            assert child.poll() is None, log.read_text()
            return plane.status(Kind.POD, key_of(probe)).get("conditions")

        said = {key_of(p): eventually(partial(conditions_of, p))[0]["message"] for p in probes}
    return {key: (f"Insufficient {_NOWHERE}" in words, words) for key, words in said.items()}
