"""The groups of nodes that a queue may use, for the plugin `nodegroup`."""

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.amounts import read_amounts
from scheduler_core.objects.wire import PREFERRED, REQUIRED, Quantities, Wire, decode

NODE_GROUP_KEY = "volcano.sh/nodegroup-name"
LIMITS_KEY = "volcano.sh/nodegroup-resource-limits"


class _Names(Wire, frozen=True):
    required: tuple[str, ...] = msgspec.field(default=(), name=REQUIRED)
    preferred: tuple[str, ...] = msgspec.field(default=(), name=PREFERRED)


class GroupAffinity(Wire, frozen=True):
    likes: _Names = msgspec.field(default=_Names(), name="nodeGroupAffinity")
    dislikes: _Names = msgspec.field(default=_Names(), name="nodeGroupAntiAffinity")


class GroupLimit(msgspec.Struct, frozen=True):
    queue: str
    node_group: str
    resource: str
    most: int


class NodeGroups(msgspec.Struct, frozen=True):
    own: GroupAffinity | None = None
    inherited: GroupAffinity | None = None  # from its nearest ancestor that has one
    limits: tuple[GroupLimit, ...] | None = ()  # None if they cannot be read


def read_limits(queue: str, text: str) -> tuple[GroupLimit, ...] | None:
    try:
        listed = decode(text.strip().encode() or b"{}", dict[str, Quantities])
        return tuple(
            GroupLimit(queue, group, resource, most)
            for group, quantities in sorted(listed.items())
            for resource, most in sorted(read_amounts(quantities, group, zeros=True).items())
        )
    except (msgspec.DecodeError, InputError, RecursionError):
        return None
