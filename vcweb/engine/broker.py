"""An in-process broker that wakes its consumer at once. kombu's own polls, and so lags or spins."""

import threading
from contextlib import suppress
from queue import Empty
from typing import Any

from kombu.transport import memory

_arrived = threading.Event()


class Channel(memory.Channel):
    def _put(self, queue: str, message: object, **options: Any) -> None:
        super()._put(queue, message, **options)
        _arrived.set()


class Transport(memory.Transport):
    Channel = Channel

    def drain_events(self, connection: object, timeout: float | None = None) -> None:  # type: ignore[override]
        assert self.cycle is not None
        while True:
            _arrived.clear()
            with suppress(Empty):
                self.cycle.get(self._deliver, timeout=timeout)
                return
            if not _arrived.wait(timeout):
                raise TimeoutError
