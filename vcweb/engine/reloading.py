"""The scheduler configuration, read again when it changes. A bad one leaves the last in force."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from scheduler_core.configuration import read_policy
from scheduler_core.errors import ClusterError, InputError
from scheduler_core.session.policy import Policy

log = logging.getLogger(__name__)

POLL_S = 1.0


class Configuration:
    def __init__(self, source: str, fetch: Callable[[], bytes], *, optional: bool = False) -> None:
        """A bad first reading raises an `InputError`, unless the default may stand in for it."""
        self._source = source
        self._fetch = fetch
        self._settled = self._latest = self._read()
        try:
            self.policy = self._good = self._parse(self._latest)
        except InputError as error:
            if not optional:
                raise
            self._good = read_policy()
            self.policy = replace(
                self._good, warnings=(f"Using the default configuration: {error}",)
            )

    def poll(self) -> None:
        """A change counts once it is read twice running, since half a file can be valid too."""
        before, self._latest = self._latest, self._read()
        if self._latest != before or before == self._settled:
            return
        self._settled = before
        try:
            self.policy = self._good = self._parse(before)
        except InputError as error:
            warning = f"The new configuration is refused, and the last one stays in force: {error}"
            self.policy = replace(self._good, warnings=(warning, *self._good.warnings))
        else:
            log.info("Reloaded the configuration from %s", self._source)
        for warning in self.policy.warnings:
            log.warning("%s", warning)

    @contextmanager
    def polling(self) -> Iterator[None]:
        stopping = threading.Event()

        def run() -> None:
            while not stopping.wait(POLL_S):
                self.poll()

        threading.Thread(target=run, name="configuration", daemon=True).start()
        try:
            yield
        finally:
            stopping.set()

    def _read(self) -> bytes | str:
        """Its content, or why there is none."""
        try:
            return self._fetch()
        except InputError as error:
            return str(error)
        except ClusterError as error:
            return f"cannot read {self._source}: {error}"

    def _parse(self, reading: bytes | str) -> Policy:
        if isinstance(reading, str):
            raise InputError(reading)
        try:
            return read_policy(reading)
        except InputError as error:
            raise InputError(f"{self._source}: {error}") from None
