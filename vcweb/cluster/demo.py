"""The demo's cluster: simulated, following the wall clock, and saved as it goes."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2s
from pathlib import Path
from typing import Literal

import msgspec

from scheduler_core.admission.manifests import Manifest
from scheduler_core.errors import InputError
from scheduler_core.objects.units import count
from scheduler_core.objects.wire import Json, text_at
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.demo import DemoWorkload
from scheduler_core.simulation.loading import load
from vcweb.cluster.simulated import SharedSimulation

log = logging.getLogger(__name__)


class _Saved(msgspec.Struct):
    format: Literal[1]
    workload: bool
    objects: list[Json]
    applied: list[str] | None = (
        None  # digests of the manifests; None if an earlier release saved it
    )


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
        self._workload = (
            DemoWorkload(simulated, int(time.time()) if saved else 0) if lives else None
        )
        if saved:
            simulated.restore(saved.objects)
        elif self._workload:
            self._workload.build_cluster()
        digests = [_digest(each.document) for each in manifests]
        applied = _applied(saved, manifests, digests)
        fresh = [
            each for each, digest in zip(manifests, digests, strict=True) if digest not in applied
        ]
        self.notes = load(simulated, fresh)
        if kept := len(manifests) - len(fresh):
            self.notes.append(
                f"Kept as they were saved, with any edits: {count(kept, 'object')} of -f."
            )
        self._applied = digests or sorted(applied)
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
            draft.write_bytes(
                msgspec.json.encode(_Saved(1, bool(self._workload), objects, self._applied))
            )
            draft.replace(self._file)
            self._last_saved = objects

    def _read(self) -> _Saved:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=_Saved)
        except msgspec.DecodeError as error:
            raise InputError(
                f"cannot read {self._file} ({error}); delete it to start afresh"
            ) from None


def _applied(saved: _Saved | None, manifests: Sequence[Manifest], digests: list[str]) -> set[str]:
    """The manifests that a saved cluster has had. Applying one again would undo people's edits."""
    if saved is None or saved.applied is not None:
        return set(saved.applied or ()) if saved else set()
    present = set(map(_identity, saved.objects))
    return {
        d for each, d in zip(manifests, digests, strict=True) if _identity(each.document) in present
    }


def _identity(document: Json) -> tuple[str, ...]:
    namespace = text_at(document, "metadata", "namespace") or "default"
    kind = text_at(document, "apiVersion"), text_at(document, "kind")
    return *kind, namespace, text_at(document, "metadata", "name")


def _digest(document: Json) -> str:
    return blake2s(repr(document).encode(errors="replace"), digest_size=12).hexdigest()
