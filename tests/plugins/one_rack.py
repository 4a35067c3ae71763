"""Keeps a group that has the label `one-rack` on nodes that agree in their label `rack`."""

from scheduler_core.framework.hooks import DomainProvider
from scheduler_core.framework.plugin import Plugin


def wants_one_rack(group):
    return "one-rack" in group.spec.labels


class OneRack(Plugin):
    name = "one-rack"
    hooks = (DomainProvider,)
    reads = (wants_one_rack,)

    def domains(self, request, nodes, room):
        if not request.read(wants_one_rack):
            return None
        started_on = [node for node in nodes.nodes if node.key in request.placed_on]
        racks = {node.labels.get("rack") for node in started_on or nodes.nodes} - {None}
        return [nodes.label("rack").among([rack]) for rack in sorted(racks)]
