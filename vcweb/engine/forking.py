"""Runs a function in a forked copy of this process, so that its data may change meanwhile.

Pickling the state of 5,000 nodes takes most of a second, for which it must stand still. Forking
takes milliseconds, and the kernel copies pages only as they are written.
"""

import os
import signal
import threading
from collections.abc import Callable
from typing import NoReturn

from scheduler_core.errors import UnavailableError
from vcweb.config.collector import collector_paused

_PATIENCE_S = 30


class Forked:
    """The bytes that a function gives in a child process. It must take no lock, and do no I/O."""

    def __init__(self, function: Callable[[], bytes]) -> None:
        reading, writing = os.pipe()
        try:
            # In the child, a collection could close other threads' database connections.
            with collector_paused():
                if not (pid := os.fork()):
                    _run(function, writing)
        except OSError as error:
            os.close(reading)
            raise UnavailableError(f"the state could not be copied ({error.strerror})") from None
        finally:
            os.close(writing)
        self._data = b""
        self._reader = threading.Thread(target=self._read, args=(reading, pid), daemon=True)
        self._reader.start()

    def result(self) -> bytes:
        """Waits for the child."""
        self._reader.join()
        if not self._data:
            raise UnavailableError("the state could not be copied; memory may be short")
        return self._data

    def _read(self, pipe: int, pid: int) -> None:
        with os.fdopen(pipe, "rb") as stream:
            data = stream.read()
        if os.waitpid(pid, 0)[1] == 0:
            self._data = data


def _run(function: Callable[[], bytes], pipe: int) -> NoReturn:
    status = 1
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_PATIENCE_S)
        # Or the connections that the parent closes would stay open while this runs.
        os.closerange(3, pipe)
        os.closerange(pipe + 1, 2**16)
        with os.fdopen(pipe, "wb") as stream:
            stream.write(function())
        status = 0
    finally:
        os._exit(status)
