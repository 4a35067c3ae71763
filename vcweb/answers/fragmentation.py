"""How the free devices lie on the nodes, since a pod needs all of its own on one."""

import msgspec
from django.db.models import Count, FloatField, Func, Value
from django.db.models.functions import Coalesce, Floor, Greatest, Least

from scheduler_core.objects.quantity import is_gpu
from vcweb.answers.holders import amount
from vcweb.mirror.models import Node


class Bucket(msgspec.Struct):
    """The usable nodes of one pool that have this much free."""

    pool: str
    free: float
    nodes: int


def buckets(resource: str) -> list[Bucket]:
    """Of GPUs only whole ones count, since parts of several cards do not make one."""
    has, used = amount("allocatable", resource), amount("used", resource)
    ready = Node.objects.filter(state=Node.State.READY).alias(has=has).filter(has__gt=0)
    free: Func = Greatest(has - used, Value(0.0))
    if is_gpu(resource):
        cards = Coalesce("free_cards", has, output_field=FloatField())
        free = Floor(Least(free, cards))
    counted = ready.values_list("pool", free).annotate(Count("name"))
    return [Bucket(*row) for row in sorted(counted.order_by())]
