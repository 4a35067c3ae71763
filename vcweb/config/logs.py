"""Log lines, plain or JSON. None holds a secret, and a lasting fault does not fill the log."""

import logging
import re
from datetime import UTC, datetime

import msgspec
from django.db import InterfaceError, OperationalError

_QUIET_S = 60.0
_SECRETS = re.compile(
    r"""
    vcw_[\w-]+                          # ours
    | eyJ[\w-]+\.[\w-]+\.[\w-]*         # a JWT, as Kubernetes and sign-in providers issue
    | (?<=Bearer\ )[\w.~+/=-]{8,}
    | (?<=://)[^/\s@]*:[^\s@]*(?=@)     # an address's user and password
    """,
    re.VERBOSE,
)


class Plain(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return _redacted(super().format(record))


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _redacted(record.getMessage()),
        }
        if record.exc_info:
            line["exception"] = _redacted(self.formatException(record.exc_info))
        return msgspec.json.encode(line).decode()


def _redacted(text: str) -> str:
    return _SECRETS.sub("[hidden]", text.encode(errors="backslashreplace").decode())


class DropRepeats(logging.Filter):
    """Lets the same warning through once a minute. An outage is a warning, and no bug's trace."""

    def __init__(self) -> None:
        super().__init__()
        self._since = 0.0
        self._seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, OperationalError | InterfaceError):
            _demote(record, f"The database does not answer: {str(error).splitlines()[0]}")
        elif record.name == "celery.worker.consumer.consumer" and _is_about_the_broker(record):
            _demote(record, "Redis does not answer; trying again")
        if record.levelno != logging.WARNING:
            return True
        if record.created - self._since > _QUIET_S:
            self._since, self._seen = record.created, set()
        new = record.getMessage() not in self._seen
        self._seen.add(record.getMessage())
        return new


def _is_about_the_broker(record: logging.LogRecord) -> bool:
    return any(words in str(record.msg) for words in ("Cannot connect", "Connection to broker"))


def _demote(record: logging.LogRecord, message: str) -> None:
    record.msg, record.args, record.exc_info, record.exc_text = message, (), None, None
    record.levelno, record.levelname = logging.WARNING, "WARNING"
