"""The two routes that need no sign-in. So they name each part's state, and give no details."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.db import Error, ProgrammingError, connection
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from vcweb.mirror.models import ClusterStatus
from vcweb.mirror.recorder import recording_fault

Check = Callable[[], str]  # what is wrong, if anything

_SILENT_AFTER = timedelta(seconds=30)
_others: dict[str, Check] = {}
_vital: dict[str, Check] = {}


@contextmanager
def checking(parts: Mapping[str, Check], *, vital: bool = False) -> Iterator[None]:
    """Have `/readyz` ask about these too, and `/healthz` if they are vital."""
    _others.update(parts)
    _vital.update(parts if vital else {})
    try:
        yield
    finally:
        _others.clear()
        _vital.clear()


@login_not_required
def healthz(request: HttpRequest) -> HttpResponse:
    text, status = verdict({part: fault for part, check in _vital.items() if (fault := check())})
    return HttpResponse(text, content_type="text/plain", status=status)


@login_not_required
def readyz(request: HttpRequest) -> HttpResponse:
    faults = {"database": database_fault()}
    if not faults["database"]:
        faults |= {"accounts": _accounts_fault(), "scheduler": _scheduler_fault()}
    text, status = verdict(faults | {part: check() for part, check in _others.items()})
    return HttpResponse(text, content_type="text/plain", status=status)


def verdict(faults: Mapping[str, str]) -> tuple[str, int]:
    ready = not any(faults.values())
    parts = "".join(f"{part}: {fault or 'ok'}\n" for part, fault in faults.items())
    return f"{'ok' if ready else 'not ready'}\n{parts}", 200 if ready else 503


def database_fault() -> str:
    try:
        ClusterStatus.objects.first()
    except ProgrammingError:
        return "it is not up to date; run `vcweb migrate`"
    except Error:
        connection.close()
        return "it does not answer"
    return "it refuses the leader's writes; its disk may be full" if recording_fault() else ""


def _accounts_fault() -> str:
    return "" if User.objects.filter(is_superuser=True).exists() else "no administrator exists"


def _scheduler_fault() -> str:
    if not (status := ClusterStatus.objects.filter(from_this_run=True).first()):
        return "no session has run yet"
    age = timezone.now() - status.as_of
    return f"its last report is {age.total_seconds():.0f} s old" if age > _SILENT_AFTER else ""
