"""The one place where the write path's refusals become status codes."""

from typing import Any

from rest_framework.response import Response
from rest_framework.views import exception_handler

from scheduler_core.errors import ConflictError, NotFoundError, RefusedError, UnavailableError
from vcweb.answers.previews import TooManyError
from vcweb.queues.service import InvalidEditError

_STATUSES = {NotFoundError: 404, ConflictError: 409, RefusedError: 400, UnavailableError: 503}


def respond(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, InvalidEditError):
        body: dict[str, list[str]] = {}
        for path, message in error.problems:
            field, _, resource = path.partition(".")
            body.setdefault(field, []).append(f"{resource}: {message}" if resource else message)
        return Response(body, status=400)
    if isinstance(error, TooManyError):
        wait = {"Retry-After": f"{error.retry_after:.0f}"}
        return Response({"detail": str(error)}, status=429, headers=wait)
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return Response({"detail": str(error)}, status=status)
    return exception_handler(error, context)
