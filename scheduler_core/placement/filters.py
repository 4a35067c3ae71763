"""Which nodes a pod may use at all, whatever runs on them."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from scheduler_core.framework.policy import Policy
from scheduler_core.objects.constraints import Constraints, Taint
from scheduler_core.objects.shape import Shape
from scheduler_core.placement.resources import Free, NodeResources
from scheduler_core.state.columns import Column, Columns, Mask, Scores

NO_FIT = -np.inf  # the score of a node that is ruled out

_CONSTRAINTS_KEPT = 256
_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_NOT_READY = Taint("node.kubernetes.io/not-ready", effect="NoSchedule")


class NodeFilters:
    """The filters and preferences that depend only on a pod's constraints and on the nodes."""

    def __init__(self, columns: Columns, policy: Policy) -> None:
        self.columns = columns
        self.policy = policy
        self.resources = NodeResources(columns, policy.node_resources, policy.card_scorer)
        # Never stale: a change to any node brings new columns, and so new filters.
        self.points = lru_cache(_CONSTRAINTS_KEPT)(self._points)

    def rejections(self, constraints: Constraints) -> Iterator[tuple[str, Mask]]:
        """The nodes that are ruled out, by reason."""
        if constraints.problem or constraints.all_unsupported or constraints.devices.obstacle:
            yield "cannot be judged", self.columns.everywhere()
        for reach in constraints.devices.reaches:
            yield "out of reach of its claim's devices", ~self.columns.within(reach)
        if not constraints.tolerates(_NOT_READY):
            yield "not ready", ~self.columns.ready
        if not constraints.tolerates(_CORDON):
            yield "cordoned", self.columns.cordoned
        for each in self.policy.node_filters:
            yield from each.reject(constraints, self.columns)

    def eligible(self, constraints: Constraints) -> Mask:
        """The nodes that no filter rules out."""
        eligible: Mask = self.points(constraints) != NO_FIT
        return eligible

    def slots(self, shape: Shape, free: Free, most: int) -> Column:
        """How many such pods, up to `most`, each node could take, rules between pods aside."""
        at_most = np.where(self.eligible(shape.constraints), most, 0)
        slots: Column = self.resources.slots(shape, free, at_most)
        return slots

    def _points(self, constraints: Constraints) -> Scores:
        """Preference points for each node, or `NO_FIT`."""
        eligible = self.columns.everywhere()
        for _, rejected in self.rejections(constraints):
            eligible &= ~rejected
        points = np.where(eligible, 0.0, NO_FIT)
        for each in self.policy.node_preferences:
            points += each.prefer(constraints, self.columns, eligible)
        return points
