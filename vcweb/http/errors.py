"""The reply to a request that could not be served. It uses no database, which may be the cause."""

import sys

from django.db import InterfaceError, OperationalError, ProgrammingError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string


def server_error(request: HttpRequest) -> HttpResponse:
    error, reason = sys.exc_info()[1], ""
    if isinstance(error, ProgrammingError):
        reason = "The database is not up to date. An operator must run `vcweb migrate`."
    elif isinstance(error, OperationalError) and "full" in _kind_of(error).lower():
        reason = "The database's disk is full."
    elif isinstance(error, OperationalError | InterfaceError):
        reason = "The database does not answer."
    status = 503 if reason else 500
    if request.path.startswith("/api/"):
        return JsonResponse(
            {"detail": reason or "The server's log has the details."}, status=status
        )
    page = render_to_string("500.html", {"reason": reason})
    return HttpResponse(page, status=status, headers={"Vcweb-Fault": reason})  # for open pages


def _kind_of(error: Exception) -> str:
    """PostgreSQL's DiskFull, or SQLite's SQLITE_FULL."""
    return str(getattr(error.__cause__, "sqlite_errorname", type(error.__cause__).__name__))
