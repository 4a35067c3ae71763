"""A Job's last valid spec, kept in its status so that an invalid edit can always be ignored."""

import zlib
from base64 import b64decode, b64encode

import msgspec

from scheduler_core.objects.job import JobStatus
from scheduler_core.objects.wire import Json

LAST_VALID_KEY = "last-valid-spec"
_LONGEST_NOTE = 128 * 2**10  # so that it never takes the Job past what the cluster stores
_LARGEST_SPEC = 4 * 2**20


def to_note(spec: Json) -> dict[str, str]:
    """The entry for `status.controlledResources`: compressed JSON in base64, or else empty."""
    text = b64encode(zlib.compress(msgspec.json.encode(spec))).decode()
    return {LAST_VALID_KEY: text if len(text) <= _LONGEST_NOTE else ""}


def last_valid_spec(status: JobStatus) -> Json | None:
    try:
        packed = b64decode(status.controlled_resources.get(LAST_VALID_KEY, ""))
        text = zlib.decompressobj().decompress(packed, _LARGEST_SPEC)
        return msgspec.json.decode(text, type=Json)
    except (ValueError, zlib.error, msgspec.DecodeError, RecursionError):
        return None
