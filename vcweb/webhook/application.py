"""The webhook's routes, as an ASGI application."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec

from scheduler_core.objects.wire import Json, Wire, decode
from scheduler_core.webhook.request import ClusterView, Request, Settings
from scheduler_core.webhook.responses import mutate, validate

log = logging.getLogger(__name__)

LARGEST_BODY = 3 * 2**20
_WEBHOOKS = {"/mutate": mutate, "/validate": validate}
_REVIEW = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]


class _Review(Wire, frozen=True):
    request: Request


class Reply(NamedTuple):
    status: int
    body: Json


_TOO_LARGE = Reply(413, {"detail": "a body may be 3 MiB at most"})


class Application:
    """`POST /mutate` and `POST /validate`, and the probes `/healthz` and `/readyz`."""

    def __init__(
        self, settings: Settings, cluster: ClusterView, is_ready: Callable[[], bool]
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._is_ready = is_ready

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        status, body = await self._reply(scope, receive)
        content = msgspec.json.encode(body)
        headers = [
            (b"content-type", b"application/json"),
            (b"content-length", b"%d" % len(content)),
        ]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": content})

    def review(self, path: str, body: bytes) -> Reply:
        """Answer an AdmissionReview. A fault of ours lets the object through."""
        try:
            request = decode(body, _Review).request
        except msgspec.DecodeError as error:
            return Reply(400, {"detail": f"this is no AdmissionReview: {error}"})
        try:
            response = _WEBHOOKS[path](request, self._settings, self._cluster)
        except Exception:  # whatever is in one object, the controllers still check it
            log.exception("Could not review an object in the namespace %r", request.namespace)
            warning = "vcweb's webhook failed on this object, and let it through"
            response = {"uid": request.uid, "allowed": True, "warnings": [warning]}
        return Reply(200, _REVIEW | {"response": response})

    async def _reply(self, scope: Any, receive: Receive) -> Reply:
        path = scope["path"]
        if path in ("/healthz", "/readyz"):
            is_well = path == "/healthz" or self._is_ready()
            return (
                Reply(200, {}) if is_well else Reply(503, {"detail": "a watch is out of contact"})
            )
        if path not in _WEBHOOKS or scope["method"] != "POST":
            return Reply(404, {"detail": "POST an AdmissionReview to /mutate or /validate"})
        if int(dict(scope["headers"]).get(b"content-length", 0)) > LARGEST_BODY:
            return _TOO_LARGE
        body, has_more = bytearray(), True
        while has_more:
            message = await receive()
            body += message.get("body", b"")
            has_more = message.get("more_body", False)
            if len(body) > LARGEST_BODY:
                return _TOO_LARGE
        # On a thread, since it may have to ask the API server.
        return await asyncio.to_thread(self.review, path, bytes(body))
