"""The REST API, for the commands that use it: on a server, or on a data folder as an operator."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from http.client import HTTPException
from itertools import count
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.wire import Json
from vcweb.cli.database import opened_database

_PAGE_SIZE = 1000

Send = Callable[[str, Json | None], tuple[int, bytes]]  # a path and a body, to a status and a body


class MissingError(InputError):
    """There is no such object, or it may not be seen."""


class Api:
    def __init__(self, send: Send) -> None:
        self._send = send

    def get(self, path: str, **query: object) -> Any:
        given = {name: value for name, value in query.items() if value}
        return self._call(
            f"{quote(path, errors='replace')}?{urlencode(given, errors='replace')}", None
        )

    def post(self, path: str, body: Json) -> None:
        self._call(quote(path), body)

    def rows(self, path: str, **query: object) -> Iterator[Json]:
        """Those of every page."""
        for number in count(1):
            try:
                page = self.get(path, page=number, page_size=_PAGE_SIZE, **query)
            except MissingError:
                if number == 1:
                    raise
                return  # the list has become shorter meanwhile
            yield from page["results"]
            if not page["next"]:
                return

    def require_queue(self, name: str | None) -> None:
        """So that a mistyped filter does not read as an empty list."""
        try:
            if name:
                self.get(f"queues/{name.replace('/', '_')}/")
        except MissingError:
            raise InputError(f"there is no queue {name}; `vcweb queues` lists them") from None

    def _call(self, path: str, body: Json | None) -> Any:
        status, content = self._send(f"/api/v1/{path}", body)
        if status == 404:
            raise MissingError(f"the server has no /api/v1/{path.partition('?')[0]}")
        try:
            reply = msgspec.json.decode(content or b"null")
        except msgspec.DecodeError:
            raise InputError(f"the answer ({status}) is not vcweb's; check --server") from None
        if status == 401:
            raise InputError("the server answered 401; check VCWEB_TOKEN")
        if status >= 300:
            raise InputError(_refusal(reply) or f"the server answered {status}")
        return reply


@contextmanager
def api_at(options: Namespace) -> Iterator[Api]:
    """A flag counts for more than a variable."""
    server = options.server
    if getattr(options, "data_dir", None) and server == os.environ.get("VCWEB_SERVER", "").strip():
        server = None
    if not server:
        with opened_database():
            yield Api(_send_in_process)
    elif token := os.environ.get("VCWEB_TOKEN", "").strip():
        yield Api(partial(_send_over_http, server.rstrip("/"), token))
    else:
        raise InputError("set VCWEB_TOKEN to an API token; make one under Tokens in the dashboard")


def _send_over_http(server: str, token: str, path: str, body: Json | None) -> tuple[int, bytes]:
    try:
        data = None if body is None else msgspec.json.encode(body)
        request = Request(server + path, data, {"Content-Type": "application/json"})
        request.add_unredirected_header("Authorization", f"Bearer {token}")
        with urlopen(request, timeout=30) as reply:
            return reply.status, reply.read()
    except HTTPError as error:
        return error.code, error.read()
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", type(error).__name__)
        raise InputError(f"cannot ask {server} ({reason}); check --server") from None


def _send_in_process(path: str, body: Json | None) -> tuple[int, bytes]:
    """Whoever can read the folder can make any token, so there is nothing to hide from them."""
    from django.contrib.auth.models import User
    from django.urls import resolve
    from rest_framework.test import APIRequestFactory, force_authenticate

    if body is not None:
        raise InputError("an action needs a running vcweb; give --server, and set VCWEB_TOKEN")
    request = APIRequestFactory(SERVER_NAME="localhost").get(path)
    force_authenticate(request, User(is_superuser=True))
    route = resolve(request.path)
    reply: Any = route.func(request, **route.kwargs)
    return reply.status_code, reply.render().content


def _refusal(reply: object) -> str:
    """The API gives either a `detail`, or messages by field."""
    if not isinstance(reply, Mapping):
        return ""
    by_field = (f"{field}: {' '.join(map(str, texts))}" for field, texts in reply.items())
    return str(reply.get("detail") or "\n".join(by_field))
