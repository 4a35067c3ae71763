"""The tests between a group and its start, in the order in which a session applies them."""

from enum import StrEnum

from scheduler_core.reporting.report import Code


class Gate(StrEnum):
    OPEN = "Queue open"
    LIMIT = "Queue limit"
    OVERCOMMIT = "Cluster overcommit"
    GANG = "Gang"
    NODE_FIT = "Node fit"
    SHARE = "Share"


class Passage(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_REACHED = "not reached"


_GATES = {
    Gate.OPEN: (Code.QUEUE_INVALID, Code.QUEUE_CLOSED, Code.QUEUE_NOT_ALLOWED),
    Gate.LIMIT: (
        *(Code.QUEUE_CAPABILITY, Code.QUEUE_CEILING, Code.NODE_GROUP_LIMIT),
        *(Code.OWNER_CAPABILITY, Code.BUDGET_SPENT, Code.RESOURCE_QUOTA, Code.FIFO),
    ),
    Gate.OVERCOMMIT: (Code.OVERCOMMIT,),
    Gate.NODE_FIT: (
        *(Code.NEVER_FITS, Code.NODES_DOWN, Code.AWAITING_NODES, Code.NODE_FIT),
        *(Code.NO_DOMAIN, Code.PATIENT),
        *(Code.EVICTING, Code.VOLUMES, Code.DEVICES, Code.UNSUPPORTED),
    ),
    Gate.SHARE: (Code.HELD, Code.NOT_LENT),
}
# A session finds these before it asks for admission, so they say nothing of the gates in between.
_EARLY = (
    Code.NEVER_FITS,
    Code.NODES_DOWN,
    Code.VOLUMES,
    Code.DEVICES,
    Code.UNSUPPORTED,
    Code.INVALID,
    Code.NO_POD_GROUP,
    Code.SET_ASIDE,
)


def passages(code: Code, *, admitted: bool) -> dict[Gate, Passage]:
    """How far through the tests a group with this cause has come."""
    if code is Code.NOT_STARTED:
        return dict.fromkeys(Gate, Passage.PASSED)
    if code is Code.ON_HOLD:
        return dict.fromkeys(Gate, Passage.NOT_REACHED)
    failed = next((gate for gate, codes in _GATES.items() if code in codes), Gate.GANG)
    order = list(Gate)
    passed = order[: order.index(failed)]
    if code in _EARLY:
        passed = [] if failed is Gate.GANG else [Gate.OPEN]
    if admitted:
        passed += [Gate.OPEN, Gate.OVERCOMMIT]
    return {g: Passage.PASSED if g in passed else Passage.NOT_REACHED for g in Gate} | {
        failed: Passage.FAILED
    }
