"""The demo's cluster: simulated, following the wall clock, and saved as it goes."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from scheduler_core.admission.manifests import Manifest
from scheduler_core.errors import InputError
from scheduler_core.objects.wire import Json
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.demo import Workload
from scheduler_core.simulation.loading import load
from vcweb.cluster.simulated import SharedSimulation

log = logging.getLogger(__name__)


class _Saved(msgspec.Struct):
    format: Literal[1]
    workload: bool
    objects: list[Json]


class Demo:
    def __init__(self, file: Path, manifests: Sequence[Manifest]) -> None:
        self._file = file
        simulated = SimulatedCluster(time.time())
        saved = self._read() if file.exists() else None
        if saved and saved.workload and manifests:
            raise InputError(
                f"{file.parent} holds the demo's own workload, which -f would replace; "
                "give another --data-dir"
            )
        lives = saved.workload if saved else not manifests
        self._workload = Workload(simulated, int(time.time()) if saved else 0) if lives else None
        if saved:
            simulated.restore(saved.objects)
        elif self._workload:
            self._workload.build_cluster()
        self.notes = load(simulated, manifests)
        self.cluster = SharedSimulation(simulated)
        self._last_saved: list[Json] = []

    @contextmanager
    def living(self) -> Iterator[None]:
        stopping = threading.Event()

        def live() -> None:
            while not stopping.wait(1):
                try:
                    self.step(time.time())
                except OSError as error:
                    log.warning("Could not save the demo's cluster: %s", error)

        thread = threading.Thread(target=live, name="demo", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            self.step(time.time())

    def step(self, now: float) -> None:
        with self.cluster.exclusively() as simulated:
            simulated.advance(now)
            if self._workload:
                self._workload.step()
            objects = simulated.dump()
        if objects != self._last_saved:
            draft = self._file.with_suffix(".draft")
            draft.write_bytes(msgspec.json.encode(_Saved(1, bool(self._workload), objects)))
            draft.replace(self._file)
            self._last_saved = objects

    def _read(self) -> _Saved:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=_Saved)
        except msgspec.DecodeError as error:
            raise InputError(
                f"cannot read {self._file} ({error}); delete it to start afresh"
            ) from None
