"""The loop that places a gang. It changes nothing: each try is rolled back.

Three things vary, and the caller supplies them:

- the domains to try the gang in (`domains.py` and `network_domains.py`);
- a `PodPicker`, which says which pod is next (`pickers.py`);
- a `NodeChooser`, which says where it goes: by free room (`placer.py`), by soonest free
  (`soonest_free.py`), or by cheapest victims (`preemption/cheapest_victims.py`).
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from msgspec.structs import replace

from scheduler_core.placement.devices.gang import DeviceSource, GangDevices
from scheduler_core.placement.domains import GangDomains
from scheduler_core.placement.pickers import PodPicker
from scheduler_core.placement.results import Assignment, NoNode, OverLimit, PlacementResult, Plan
from scheduler_core.placement.statement import Counts, Statement
from scheduler_core.state.columns import Mask
from scheduler_core.state.pod_templates import PodSet

T_co = TypeVar("T_co", covariant=True)


class NodeChooser(Protocol[T_co]):
    """One way of choosing nodes for a gang."""

    @property
    def room(self) -> Counts:
        """Where the pods that it has found nodes for are counted."""

    @property
    def devices(self) -> DeviceSource:
        """Where its pods' cards and devices come from."""

    def begin(self, statement: Statement, domains: GangDomains) -> PodPicker:
        """Start a try, and say which pods to place."""

    def choose(self, pod_set: PodSet, mask: Mask | None) -> int | None:
        """The row of a node in `mask` for the next of these pods, if there is one."""

    def finish(self, result: PlacementResult, assignments: Sequence[Assignment]) -> T_co:
        """What the caller gets of this try. Its statement is still open."""


def solve(
    domains: Iterable[GangDomains],
    choosers: Sequence[NodeChooser[T_co]],
    *,
    after_success: bool = False,
) -> Iterator[T_co]:
    """Try the gang in one domain after another, for as long as the caller asks for more.

    In each domain the choosers have a try in turn, until one places the whole gang. The other
    domains of its own affinity are then skipped, unless `after_success` is set.
    """
    for domain in domains:
        while True:
            for chooser in choosers:
                with Statement(chooser.room) as statement:
                    result, assignments = _assign(chooser, statement, domain)
                    outcome = chooser.finish(result, assignments)
                if isinstance(result, Plan):
                    break
            yield outcome
            if isinstance(result, OverLimit) or (isinstance(result, Plan) and not after_success):
                break
            if not domain.rule_out(assignments):
                break


def _assign(
    chooser: NodeChooser[object], statement: Statement, domain: GangDomains
) -> tuple[PlacementResult, list[Assignment]]:
    """One greedy try: each pod in turn gets the chooser's node."""
    assignments: list[Assignment] = []
    failure: NoNode | OverLimit | None = None
    devices: GangDevices | None = None
    domain.begin()
    pods = chooser.begin(statement, domain)
    for pod_set, pod in pods:
        placed = refused = None
        for mask in domain.node_masks(pod_set):
            if pod_set.shape.wants_devices:
                devices = devices or GangDevices(chooser.devices, assignments)
                placed = devices.place(pod, pod_set, mask, chooser.choose)
                refused = refused or devices.refused
            elif (row := chooser.choose(pod_set, mask)) is not None:
                placed = Assignment(pod, row)
            if placed:
                break
        if placed:
            statement.place(*placed)
            domain.note(pod_set, placed)
            assignments.append(placed)
        else:
            wanted = devices.still_wanted(pod_set.shape, pod.group) if devices else pod.shape
            unplaced = pod if wanted is pod.shape else replace(pod, shape=wanted)
            failure = refused or NoNode(unplaced, tuple(assignments), domain.within)
            pods.no_node_for(pod_set)
    if pods.is_complete:
        # The picker has gone by the least that the pods could be charged.
        return (devices and devices.over_limit()) or Plan(assignments), assignments
    # With neither, the request had too few pods for its minimum.
    return pods.over_limit or failure or OverLimit({}), assignments
