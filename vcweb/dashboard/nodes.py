"""The map and the list of nodes, and each node's page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from scheduler_core.objects.quantity import CPU, MEMORY, PODS, is_device_key
from scheduler_core.objects.units import in_reading_order
from vcweb.answers.cluster_map import cluster_map
from vcweb.answers.nodes import devices, occupancy
from vcweb.answers.resources import resources_in_total
from vcweb.dashboard.cluster_map import Drawing
from vcweb.dashboard.page import ROWS_A_PAGE, page, paged, resource_of
from vcweb.mirror.filters import NodeFilter
from vcweb.mirror.models import ClusterStatus, Node, PodGroup
from vcweb.queues.access import access_of

_VIEWS = {"free": "By what is free", "queue": "By queue", "table": "Table"}
_MOST_DEVICES = 3  # columns in the list; a node's own page has every resource


def nodes(request: HttpRequest) -> HttpResponse:
    status = ClusterStatus.objects.first()
    found = NodeFilter(request.GET, Node.objects.defer("devices"))
    pools = Node.objects.exclude(pool="").order_by("pool").values_list("pool", flat=True)
    scarce = [name for name in resources_in_total(status) if "/" in name] if status else []
    picked, view = None, request.GET.get("map", "")
    if key := request.GET.get("pod_group"):
        picked = access_of(request).only_seen(PodGroup.objects.filter(key=key)).first()
    drawn = cluster_map(found.qs, resource := resource_of(request, status), picked)
    return page(
        request,
        "nodes.html",
        status,
        resource=resource,
        views=_VIEWS,
        view=view if view in _VIEWS else "free",
        map=drawn.cluster,
        drawing=Drawing(drawn, by_queue=view == "queue", picks_out=bool(picked)),
        picked=picked,
        nodes=paged(request, found.qs, ROWS_A_PAGE),
        errors=found.errors,
        names=[*scarce[:_MOST_DEVICES], CPU, MEMORY, PODS],
        pools=pools.distinct(),
        states=Node.State.choices,
    )


def node(request: HttpRequest, name: str) -> HttpResponse:
    row, access = get_object_or_404(Node, name=name), access_of(request)
    names = (each for each in (*row.allocatable, *row.used) if not is_device_key(each))
    found = devices(access, row)
    return page(
        request,
        "node.html",
        ClusterStatus.objects.first(),
        node=row,
        names=[*in_reading_order(set(names) - {PODS}), PODS],
        occupancy=occupancy(access, row),
        cards=[each for each in found if each.kind == "card"],
        devices=[each for each in found if each.kind == "device"],
    )
