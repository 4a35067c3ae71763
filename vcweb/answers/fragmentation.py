"""How the free devices lie on the nodes, since a pod needs all of its own on one."""

import msgspec
from django.db.models import Count, Value
from django.db.models.functions import Greatest

from vcweb.answers.holders import amount
from vcweb.mirror.models import Node


class Bucket(msgspec.Struct):
    """The usable nodes of one pool that have this much free."""

    pool: str
    free: float
    nodes: int


def buckets(resource: str) -> list[Bucket]:
    has, used = amount("allocatable", resource), amount("used", resource)
    ready = Node.objects.filter(state=Node.State.READY).alias(has=has).filter(has__gt=0)
    counted = ready.values_list("pool", Greatest(has - used, Value(0.0))).annotate(Count("name"))
    return [Bucket(*row) for row in sorted(counted.order_by())]
