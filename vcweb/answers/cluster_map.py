"""The cluster as a map: its network domains, and what is free, held and running on each node."""

from collections.abc import Iterator
from functools import cache

import msgspec
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from scheduler_core.objects.quantity import PODS
from scheduler_core.reporting.report import DomainName
from vcweb.mirror.models import Node, PodGroup, path_of


class MapNode(msgspec.Struct):
    """Amounts are of the map's resource. Nothing is free on a node that is not usable."""

    name: str
    state: str
    allocatable: float
    free: float
    held: float  # the part of what is free that is kept for some gang
    has_a_hold: bool  # some gang's room is kept there, whether it is free yet or not
    queues: dict[str, float]  # what each has there
    pods: int = 0  # of the group that is picked out
    is_held_for_it: bool = False


class MapDomain(msgspec.Struct):
    """Its figures are the sums over all the nodes below it. `nodes` are those in no child."""

    name: str
    tier: int | None  # null for the cluster
    kind: str
    node_count: int = 0
    allocatable: float = 0  # on usable nodes
    free: float = 0
    held: float = 0
    whole_nodes_free: int = 0
    pods: int = 0  # of the group that is picked out
    children: "list[MapDomain]" = []
    nodes: list[MapNode] = []

    def walk(self, depth: int = 0) -> "Iterator[tuple[int, MapDomain]]":
        """Itself and every domain below it, each with its depth."""
        yield depth, self
        for child in self.children:
            yield from child.walk(depth + 1)


class Map(msgspec.Struct):
    resource: str
    cluster: MapDomain


def cluster_map(nodes: QuerySet[Node], resource: str, picked: PodGroup | None = None) -> Map:
    """It names queues and no jobs, so only `picked` needs to be one that the person may see."""
    held, queues = _by_node("held_room", resource), _by_node("nodes", resource)
    cluster = MapDomain("cluster", None, "cluster")
    domains: dict[DomainName, MapDomain] = {}
    columns = map(_as_text, ("allocatable", "used", "domains"))
    parsed = cache(msgspec.json.decode)  # most nodes are alike
    rows = nodes.order_by("name").values_list("name", "state", *columns)
    for name, state, allocatable, used, stored in rows:
        is_usable, has = state == Node.State.READY, parsed(allocatable).get(resource, 0)
        free = max(round(has - parsed(used).get(resource, 0), 3), 0) if is_usable else 0
        kept = min(sum(held.get(name, {}).values()), free)
        node = MapNode(name, state, has, free, kept, name in held, queues.get(name, {}))
        if picked:
            node.pods = int(picked.nodes.get(name, {}).get(PODS, 0))
            node.is_held_for_it = name in picked.held_room
        lineage = [cluster]
        for each in path_of(parsed(stored)):
            if each not in domains:
                domains[each] = MapDomain(each.name, each.tier, each.kind)
                lineage[-1].children.append(domains[each])
            lineage.append(domains[each])
        lineage[-1].nodes.append(node)
        for domain in lineage:
            domain.node_count += 1
            domain.allocatable += has * is_usable
            domain.free = round(domain.free + free, 3)
            domain.held = round(domain.held + kept, 3)
            domain.whole_nodes_free += 0 < free == has
            domain.pods += node.pods
    for domain in (cluster, *domains.values()):
        domain.children.sort(key=lambda child: (len(child.name), child.name))
    return Map(resource, cluster)


def tiers() -> dict[int, str]:
    """The cluster's tiers, the lowest first, each with what its domains are called."""
    stored = Node.objects.order_by().values_list("domains", flat=True).distinct()
    return dict(sorted({(tier, kind) for each in stored for tier, kind in each.values()}))


def _by_node(field: str, resource: str) -> dict[str, dict[str, float]]:
    """The amounts in this field of every group, by node and then by queue."""
    found: dict[str, dict[str, float]] = {}
    groups = PodGroup.objects.exclude(**{field: {}}).order_by()
    for queue, by_node in groups.values_list("queue", _as_text(field)):
        for node, amounts in msgspec.json.decode(by_node).items():
            if amount := amounts.get(resource):
                queues = found.setdefault(node, {})
                queues[queue] = round(queues.get(queue, 0) + amount, 3)
    return found


def _as_text(field: str) -> Cast:
    """A JSON field, unparsed. Django's own parsing would be half of the map's time."""
    return Cast(field, TextField())
