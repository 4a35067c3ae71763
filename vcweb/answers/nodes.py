"""Who has what on one node. What a person may not see is added up under its queue."""

import msgspec

from scheduler_core.objects.amounts import Numbers
from vcweb.mirror.models import Node, PodGroup
from vcweb.queues.access import Access


class Occupant(msgspec.Struct):
    """One group, or with a null `group` several. `amounts` counts their pods too."""

    queue: str | None
    group: str | None
    workload: str | None
    amounts: Numbers


class Occupancy(msgspec.Struct):
    """`placed` and `other_schedulers` add up to what is used. `held` is room that is kept free."""

    placed: list[Occupant]
    other_schedulers: Numbers
    held: list[Occupant]


def occupancy(access: Access, node: Node) -> Occupancy:
    placed, orphaned = _occupants(access, node.name, "nodes"), dict(node.used)
    for amounts in (node.other_schedulers, *(each.amounts for each in placed)):
        _add(orphaned, amounts, -1)
    if orphaned := {name: amount for name, amount in orphaned.items() if amount > 0}:
        placed.append(Occupant(None, None, None, orphaned))  # pods whose PodGroups have gone
    return Occupancy(placed, node.other_schedulers, _occupants(access, node.name, "held_room"))


def _occupants(access: Access, node: str, field: str) -> list[Occupant]:
    found: dict[tuple[str, str | None], Occupant] = {}
    groups = PodGroup.objects.filter(**{f"{field}__has_key": node}).order_by("queue", "key")
    for queue, key, workload, by_node in groups.values_list("queue", "key", "workload", field):
        key, workload = (key, workload) if access.sees(queue) else (None, None)
        _add(
            found.setdefault((queue, key), Occupant(queue, key, workload, {})).amounts,
            by_node[node],
        )
    return list(found.values())


def _add(total: Numbers, amounts: Numbers, times: int = 1) -> None:
    for name, amount in amounts.items():
        total[name] = round(total.get(name, 0) + times * amount, 3)
