"""Keeps each queue to its own groups of nodes, and to its limits there."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import InterPodFilter, NodeFilter, NodePreference
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.constraints import Constraints
from scheduler_core.objects.node_groups import NODE_GROUP_KEY, GroupAffinity, GroupLimit, NodeGroups
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.units import noun
from scheduler_core.state.columns import Columns, Mask, Room, Scores


@dataclass(frozen=True)
class NodeGroup(Plugin):
    """Applies a queue's node group affinity and limits to its pods."""

    name = "nodegroup"
    hooks = (NodeFilter, InterPodFilter, NodePreference)

    strict: bool
    ordered: bool
    inherits: bool

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        """Read `strict` and `enablePreferredOrder`."""
        return cls(
            strict=arguments.boolean("strict", default=True),
            ordered=arguments.boolean("enablePreferredOrder", default=False),
            inherits=arguments.hierarchy,
        )

    def reject(self, constraints: Constraints, nodes: Columns) -> Iterator[tuple[str, Mask]]:
        """The nodes outside the node groups of the pod's queue."""
        if constraints.node_groups and constraints.node_groups.limits is None:
            yield "barred by its queue's unreadable node group limits", nodes.everywhere()
        allowed = nodes.label(NODE_GROUP_KEY).where(
            partial(self._allows, self._affinity(constraints))
        )
        yield "outside its queue's node groups", ~allowed

    def filter(self, shape: Shape, nodes: Columns, room: Room) -> Iterator[tuple[str, Mask]]:
        """The node groups in which the pod would take its queue over a limit."""
        for limit in (shape.constraints.node_groups and shape.constraints.node_groups.limits) or ():
            inside = nodes.label(NODE_GROUP_KEY).among([limit.node_group])
            held = sum(room.tagged(limit)[inside].tolist())
            if limit in shape.tags and held + shape.tags[limit] > limit.most:
                yield reason_for(limit), inside

    def prefer(self, constraints: Constraints, nodes: Columns, eligible: Mask) -> Scores:
        """100 points for a required node group, up to 50 for a preferred one, -1 if disliked."""
        affinity = self._affinity(constraints) or GroupAffinity()
        return nodes.label(NODE_GROUP_KEY).count(partial(self._points, affinity)) * 1.0

    def groups_for(self, constraints: Constraints) -> list[str] | None:
        """The node groups that a pod may use, whether they have nodes or not. None if no group."""
        if (affinity := self._affinity(constraints)) is None:
            return None
        named = (*affinity.likes.preferred, *affinity.likes.required, *affinity.dislikes.preferred)
        return [
            g
            for g in dict.fromkeys(named)
            if self._allows(affinity, g) and _selects(constraints, g)
        ]

    def _affinity(self, constraints: Constraints) -> GroupAffinity | None:
        groups = constraints.node_groups or NodeGroups()
        return groups.own or (groups.inherited if self.inherits else None)

    def _allows(self, affinity: GroupAffinity | None, group: str | None) -> bool:
        if affinity is None or not group:
            return affinity is None and not group and not self.strict
        likes, dislikes = affinity.likes, affinity.dislikes
        liked = group in likes.required or group in likes.preferred
        return group in dislikes.preferred or (liked and group not in dislikes.required)

    def _points(self, affinity: GroupAffinity, group: str | None) -> int:
        preferred = affinity.likes.preferred
        if group in affinity.dislikes.preferred:
            return -1
        points = 100 * (group in affinity.likes.required)
        if group in preferred:
            place = preferred.index(group) if self.ordered else 0
            points += 50 * (len(preferred) - place) // len(preferred)
        return points


def reason_for(limit: GroupLimit) -> str:
    """Why the nodes under a limit are ruled out."""
    return f"at its queue's limit for {noun(limit.resource)} in the node group {limit.node_group}"


def _selects(constraints: Constraints, group: str) -> bool:
    """Whether the pod's own selector and affinity allow a node with this group's label."""
    if dict(constraints.selector).get(NODE_GROUP_KEY, group) != group:
        return False
    return constraints.required is None or any(
        all(each.accepts(group) for each in term.match_expressions if each.key == NODE_GROUP_KEY)
        for term in constraints.required
    )
