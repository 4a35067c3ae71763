"""Keeps a lasting fault from filling the log."""

import logging

_QUIET_S = 60.0


class DropRepeats(logging.Filter):
    """Lets the same warning through once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._since = 0.0
        self._seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        if record.created - self._since > _QUIET_S:
            self._since, self._seen = record.created, set()
        new = record.getMessage() not in self._seen
        self._seen.add(record.getMessage())
        return new
