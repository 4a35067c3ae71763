"""How close together a replay's gangs start."""

from collections.abc import Collection

from scheduler_core.framework.policy import Policy
from scheduler_core.framework.request import GangRequest, Minimum
from scheduler_core.framework.units import Unit, Units
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.topology import SOFT
from scheduler_core.placement.node_view import NodeView
from scheduler_core.replay.results import Closeness
from scheduler_core.replay.scenario import Parts
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_templates import PodSet


class ClosenessCounter:
    """Compares each start of a gang of several pods with the gang's ideal tier."""

    def __init__(self, table: NodeTable, policy: Policy) -> None:
        self._view = NodeView(table, policy)
        self._ideal_tiers: dict[Parts, int | None] = {}
        self._gangs = self._ideal = self._lowest_domains = 0
        self._hours = self._ideal_hours = 0.0

    def ideal_tier(self, parts: Parts) -> int | None:
        """The lowest tier that would fit these pods if nothing ran."""
        if parts not in self._ideal_tiers:
            pod_sets = {PodSet("", s, 0): [Pod("", "", s)] * pods for s, pods in parts}
            units = Units(Unit(SOFT, frozenset()), (), ())
            request = GangRequest(pod_sets, Minimum(sum(pods for _, pods in parts)), units=units)
            self._ideal_tiers[parts] = self._view.ideal_tier(request)
        return self._ideal_tiers[parts]

    def count(self, parts: Parts, nodes: Collection[str], hours: float) -> None:
        """Count a gang that has started on these nodes."""
        columns = self._view.columns
        rows, ideal = [columns.rows[node] for node in nodes], self.ideal_tier(parts)
        is_ideal = ideal is None or columns.network.lowest_with(rows).tier <= ideal
        self._gangs += 1
        self._ideal += is_ideal
        self._hours += hours
        self._ideal_hours += hours * is_ideal
        self._lowest_domains += len({columns.network.lowest_of(row) for row in rows})

    def result(self) -> Closeness | None:
        """None if no gang has started."""
        if not (gangs := self._gangs):
            return None
        by_hours = self._ideal_hours / self._hours if self._hours else self._ideal / gangs
        return Closeness(gangs, self._ideal / gangs, by_hours, self._lowest_domains / gangs)
