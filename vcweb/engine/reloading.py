"""The scheduler configuration, read again when it changes. A bad one leaves the last in force."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from scheduler_core.configuration import read_policy
from scheduler_core.errors import (
    ClusterError,
    InputError,
    NotFoundError,
    RefusedError,
    UnavailableError,
)
from scheduler_core.framework.policy import Policy
from vcweb.engine.last_good import LastGood

log = logging.getLogger(__name__)

POLL_S = 1.0


class _Unanswered(str):
    """Why there is no reading, when the cluster is down. That says nothing of the configuration."""


class Configuration:
    def __init__(
        self,
        source: str,
        fetch: Callable[[], bytes],
        *,
        optional: bool = False,
        last_good: LastGood | None = None,
    ) -> None:
        """A bad first reading raises an `InputError`, unless another may stand in for it.

        That is the one in `last_good`, or else the default if the source is `optional`.
        """
        self._source = source
        self._fetch = fetch
        self._last_good = last_good
        self._unsaved: Policy | None = None
        self._settled = self._latest = self._read()
        try:
            self._accept(self._latest)
        except InputError as error:
            if recalled := last_good and last_good.recall():
                self._good = self._parse(recalled)
                self._refuse(error)
            elif optional:
                self._good = read_policy()
                said = f"Using the default configuration: {error}"
                refusal = said if isinstance(self._latest, bytes) else ""  # absent is not refused
                self.policy = replace(self._good, warnings=(said,), refusal=refusal)
            else:
                raise

    def poll(self) -> None:
        """A change counts once it is read twice running, since half a file can be valid too."""
        before, self._latest = self._latest, self._read()
        if self._latest != before or before == self._settled or isinstance(before, _Unanswered):
            return
        self._settled = before
        try:
            self._accept(before)
        except InputError as error:
            self._refuse(error)
        else:
            log.info("Reloaded the configuration from %s", self._source)
        for warning in self.policy.warnings:
            log.warning("%s", warning)

    def save(self) -> None:
        """Put the configuration into `last_good`, unless it is there already."""
        if self._last_good and self._unsaved:
            try:
                self._last_good.remember(self._unsaved.source)
            except ClusterError as error:
                log.warning("Could not keep the configuration for a restart: %s", error)
                if not isinstance(error, RefusedError | NotFoundError):
                    return
            self._unsaved = None

    @contextmanager
    def polling(self) -> Iterator[None]:
        stopping = threading.Event()

        def run() -> None:
            self.save()
            while not stopping.wait(POLL_S):
                self.poll()
                self.save()

        threading.Thread(target=run, name="configuration", daemon=True).start()
        try:
            yield
        finally:
            stopping.set()

    def _accept(self, reading: bytes | str) -> None:
        self.policy = self._good = self._unsaved = self._parse(reading)

    def _refuse(self, error: InputError) -> None:
        said = f"The new configuration is refused, and the last one stays in force: {error}"
        self.policy = replace(self._good, warnings=(said, *self._good.warnings), refusal=said)

    def _read(self) -> bytes | str:
        """Its content, or why there is none."""
        try:
            return self._fetch()
        except InputError as error:
            return str(error)
        except UnavailableError as error:
            return _Unanswered(f"cannot read {self._source}: {error}")
        except ClusterError as error:
            return f"cannot read {self._source}: {error}"

    def _parse(self, reading: bytes | str) -> Policy:
        if isinstance(reading, str):
            raise InputError(reading)
        try:
            return read_policy(reading)
        except InputError as error:
            raise InputError(f"{self._source}: {error}") from None
