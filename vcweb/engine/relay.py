"""Carries a snapshot from the leader to a web process, through Redis.

A snapshot is a pickle, which can run code. So it is signed, and whoever can write to Redis gains
nothing by that.
"""

import hmac
import logging
import ssl
import uuid
from importlib.metadata import version
from typing import Any

import msgspec
from django.conf import settings
from kombu.exceptions import OperationalError
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from scheduler_core.errors import UnavailableError
from vcweb.config.environment import REDIS_TIMEOUTS, redis_url
from vcweb.engine.broker import queue_named
from vcweb.engine.snapshots import Snapshot, current_snapshot
from vcweb.engine.tasks import app, queue_of

log = logging.getLogger(__name__)

PATIENCE_S = 6
_SIGNATURE_BYTES = 32


def snapshot_of(leader: str) -> Snapshot:
    ticket = f"vcweb:snapshot:{uuid.uuid4().hex}"
    try:
        publish_snapshot.apply_async((ticket,), queue=queue_named(queue_of(leader)))
        with client(socket_timeout=PATIENCE_S + 1) as redis:
            reply: Any = redis.blpop([ticket], PATIENCE_S)
    except (RedisError, OperationalError):
        raise UnavailableError("Redis does not answer") from None
    if not reply:
        raise UnavailableError("the leading worker does not answer")
    signature, body = reply[1][:_SIGNATURE_BYTES], reply[1][_SIGNATURE_BYTES:]
    if not hmac.compare_digest(signature, _sign(ticket, body)):
        raise UnavailableError("the leading worker has another version or VCWEB_SECRET_KEY")
    content = msgspec.msgpack.decode(body, type=Snapshot | str)
    if isinstance(content, str):
        raise UnavailableError(content)
    snapshot: Snapshot = content
    return snapshot


@app.task(name="vcweb.snapshot", expires=PATIENCE_S)
def publish_snapshot(ticket: str) -> None:
    try:
        body = msgspec.msgpack.encode(current_snapshot())
    except UnavailableError as error:
        body = msgspec.msgpack.encode(str(error))
    try:
        with client() as redis:
            signed = _sign(ticket, body) + body
            redis.pipeline().rpush(ticket, signed).expire(ticket, PATIENCE_S).execute()
    except RedisError as error:
        log.warning("Could not publish a snapshot: %s", error)


def redis_fault() -> str:
    try:
        with client() as redis:
            redis.ping()
    except RedisError as error:
        untrusted = isinstance(error.__context__, ssl.SSLCertVerificationError)
        return "its certificate is not trusted" if untrusted else "it does not answer"
    return ""


def client(**timeouts: int) -> Redis:
    return Redis.from_url(redis_url(), retry=Retry(NoBackoff(), 0), **REDIS_TIMEOUTS | timeouts)


def _sign(ticket: str, body: bytes) -> bytes:
    key = f"snapshot {version('vcweb')} {ticket} {settings.SECRET_KEY}"
    return hmac.digest(key.encode(), body, "sha256")
