"""What a request says of the network, and of sub-groups. A *unit* is a group or a sub-group."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from scheduler_core.objects.amounts import Tally, add
from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.topology import SOFT, NetworkTopology, SubGroup
from scheduler_core.state.groups import Group
from scheduler_core.state.pod_templates import PodSet


class Unit(NamedTuple):
    """Pods that are to stay close together."""

    topology: NetworkTopology | None
    placed_on: frozenset[str]  # the nodes of those that are placed. They tie it to its domain
    short: int = 0  # of a sub-group: the pods that it lacks, which must be placed together
    has_begun: bool = False  # a sub-group has pods on nodes


class Units(NamedTuple):
    """A group, and those of its sub-groups that have pods in a request."""

    group: Unit
    sub_groups: tuple[tuple[SubGroup, Unit], ...]
    # By role, all the pods that have yet to be placed or created. Its domain should have room.
    to_come: tuple[tuple[str, int], ...]

    @property
    def topologies(self) -> list[NetworkTopology]:
        """Those of all the units that have one."""
        units = (self.group, *(unit for _, unit in self.sub_groups))
        return [unit.topology for unit in units if unit.topology]

    def limited_to(self, topology: NetworkTopology | None) -> "Units":
        """The same, with another topology for the group."""
        return self._replace(group=self.group._replace(topology=topology))

    def softened(self) -> "Units":
        """The same, with no hard limit anywhere."""
        sub_groups = tuple((name, _softened(unit)) for name, unit in self.sub_groups)
        return Units(_softened(self.group), sub_groups, self.to_come)


def units_of(group: Group, pod_sets: Mapping[PodSet, Sequence[Pod]]) -> Units:
    """The units of a request for these pods of a group."""
    nodes: dict[SubGroup | None, set[str]] = {}
    if group.topology and (group.allocated or group.pipelined) and not group.restarting:
        for pod in _with_a_node(group, pod_sets):
            nodes.setdefault(pod.sub_group, set()).add(pod.node or pod.pipelined)
    sub_groups = []
    for name in sorted(filter(None, {each.sub_group for each in pod_sets}), key=lambda s: s.order):
        topology, short = (
            group.sub_group_policies[name.policy].topology,
            group.sub_groups.short(name),
        )
        placed_on = frozenset(nodes.get(name, ()) if topology else ())
        sub_groups.append(
            (name, Unit(topology, placed_on, short, group.sub_groups.holding[name] > 0))
        )
    whole = Unit(group.topology, frozenset().union(*nodes.values()))
    return Units(whole, tuple(sub_groups), _to_come(group) if group.topology else ())


def _with_a_node(group: Group, pod_sets: Mapping[PodSet, Sequence[Pod]]) -> Iterable[Pod]:
    """The pods that hold a node, or are nominated to one and are not being placed afresh."""
    asked = {pod.key for pods in pod_sets.values() for pod in pods} if group.pipelined else ()
    for pod in group.pods.values():
        standing = pod.standing
        if standing is Standing.HOLDING or (
            standing is Standing.PIPELINED and pod.key not in asked
        ):
            yield pod


def _to_come(group: Group) -> tuple[tuple[str, int], ...]:
    by_role: Tally = {}
    for pod_set, pods in group.waiting.items():
        add(by_role, {pod_set.role: len(pods)})
    if group.templates:
        done = group.accounted_for
        by_role |= {role: pods - done.get(role, 0) for role, pods in group.templates.all_replicas}
    return tuple(sorted(by_role.items()))


def _softened(unit: Unit) -> Unit:
    return unit._replace(topology=unit.topology and SOFT)
