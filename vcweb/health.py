"""The two routes that need no sign-in."""

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse

from vcweb.mirror.models import ClusterStatus


@login_not_required
def healthz(request: HttpRequest) -> HttpResponse:
    return _reply("ok", 200)


@login_not_required
def readyz(request: HttpRequest) -> HttpResponse:
    try:
        if not User.objects.filter(is_superuser=True).exists():
            return _reply("no administrator exists", 503)
        if not ClusterStatus.objects.filter(from_this_run=True).exists():
            return _reply("no session has run yet", 503)
    except DatabaseError:
        return _reply("the database does not answer", 503)
    return _reply("ok", 200)


def _reply(text: str, status: int) -> HttpResponse:
    return HttpResponse(f"{text}\n", content_type="text/plain", status=status)
