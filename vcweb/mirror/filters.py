"""Lists filter and sort alike on pages and in the API."""

from datetime import UTC, datetime
from typing import Any

import django_filters as filters
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import Q, QuerySet
from django_filters.rest_framework import FilterSet

from scheduler_core.objects.queue import ROOT, QueueState
from vcweb.mirror.history import Change
from vcweb.mirror.models import OBSTRUCTED, Eviction, Job, Node, PodGroup, Queue, Workflow
from vcweb.mirror.tree import within

# At the calendar's ends, a change of time zone overflows.
_PLAUSIBLE = [
    MinValueValidator(datetime(1900, 1, 1, tzinfo=UTC)),
    MaxValueValidator(datetime(9000, 1, 1, tzinfo=UTC)),
]


class Ordering(filters.OrderingFilter):  # type: ignore[misc]
    def filter(self, qs: QuerySet[Any], value: list[str] | None) -> QuerySet[Any]:
        """Ties go by the key, so that rows keep their places between pages and refreshes."""
        ordered: QuerySet[Any] = super().filter(qs, value)
        return ordered.order_by(*ordered.query.order_by, "pk") if value else ordered


class Moment(filters.IsoDateTimeFilter):  # type: ignore[misc]
    def filter(self, qs: QuerySet[Any], value: datetime | None) -> Any:
        """PostgreSQL refuses offsets that Python takes."""
        return super().filter(qs, value and value.astimezone(UTC))


class QueueFilter(FilterSet):  # type: ignore[misc]
    search = filters.CharFilter("name", "icontains", label="Part of the name")
    state = filters.ChoiceFilter(choices=[(state.value,) * 2 for state in QueueState if state])
    ordering = Ordering(fields=["name", "weight", "priority", "created"])
    parent = filters.CharFilter(method="below")

    class Meta:
        model = Queue
        fields = ["parent"]

    def below(self, queues: QuerySet[Queue], field: str, parent: str) -> QuerySet[Queue]:
        """An empty parent means root."""
        named = [parent, ""] if parent == ROOT else [parent]
        return queues.filter(parent__in=named).exclude(name=ROOT)


class Whether(filters.ChoiceFilter):  # type: ignore[misc]
    """`true` keeps the rows that meet a condition, and `false` the others."""

    def __init__(self, condition: Q, label: str) -> None:
        super().__init__(choices=[(w, w) for w in ("true", "false", "True", "False")], label=label)
        self.condition = condition

    def filter(self, qs: QuerySet[Any], value: str) -> QuerySet[Any]:
        return (
            qs.filter(self.condition if value.lower() == "true" else ~self.condition)
            if value
            else qs
        )


class Below(filters.CharFilter):  # type: ignore[misc]
    def filter(self, qs: QuerySet[Any], value: str) -> QuerySet[Any]:
        return qs.filter(within(value))


def named_in_part(text: str, key: str) -> Q:
    """The groups or runs with the text in their key, their workload or a pod's name."""
    namespace, slash, name = text.rpartition("/")
    inside = Q(workload__icontains=name) | Q(pod_names__icontains=name)
    inside &= Q(**{f"{key}__icontains": namespace + slash}) if slash else Q()
    return Q(**{f"{key}__icontains": text}) | Q(workload__icontains=text) | inside


class PodGroupFilter(FilterSet):  # type: ignore[misc]
    search = filters.CharFilter(
        method="by_name", label="Part of its name, its workload's or a pod's"
    )
    owner = filters.CharFilter()
    workload = filters.CharFilter(label="KIND/NAME")
    below = Below(label="A queue, with those below it")
    cause = filters.CharFilter("cause_code", label="The cause's code")
    waiting = Whether(Q(cause_code__gt=""), "Whether it has a cause")
    holding = Whether(~Q(allocated={}), "Whether it holds anything")
    ordering = Ordering(fields=["name", "namespace", "queue", "phase", "priority", "created"])

    class Meta:
        model = PodGroup
        fields = ["queue", "namespace", "phase"]

    def by_name(self, groups: QuerySet[PodGroup], field: str, text: str) -> QuerySet[PodGroup]:
        return groups.filter(named_in_part(text, "key"))


class JobFilter(FilterSet):  # type: ignore[misc]
    search = filters.CharFilter("key", "icontains", label="Part of NAMESPACE/NAME")
    below = Below(label="A queue, with those below it")
    owner = filters.CharFilter(method="by_owner")
    obstructed = Whether(OBSTRUCTED, "Whether its pods cannot be made")
    ordering = Ordering(fields=["name", "namespace", "queue", "phase", "created"])

    class Meta:
        model = Job
        fields = ["queue", "namespace", "phase"]

    def by_owner(self, jobs: QuerySet[Job], field: str, owner: str) -> QuerySet[Job]:
        return jobs.filter(Q(labelled_owner=owner) | Q(labelled_owner="", namespace=owner))


class WorkflowFilter(FilterSet):  # type: ignore[misc]
    search = filters.CharFilter("key", "icontains", label="Part of NAMESPACE/NAME")
    ordering = Ordering(fields=["name", "namespace", "kind", "queue", "state", "created"])

    class Meta:
        model = Workflow
        fields = ["kind", "queue", "namespace", "state"]


class EvictionFilter(FilterSet):  # type: ignore[misc]
    """For `Access.evictions`, so that a hidden name cannot be guessed by filtering."""

    search = filters.CharFilter("victim", "icontains", label="Part of the victim's NAMESPACE/NAME")
    group = filters.CharFilter("victim", label="The victim")
    for_group = filters.CharFilter("winner", label="The group that it made room for")
    ordering = Ordering(fields=["at", "queue", "rule"])

    class Meta:
        model = Eviction
        fields = ["rule", "queue", "for_queue"]


class ChangeFilter(FilterSet):  # type: ignore[misc]
    search = filters.CharFilter("queue", "icontains", label="Part of the queue's name")
    since = Moment("at", "gte", validators=_PLAUSIBLE)
    until = Moment("at", "lte", validators=_PLAUSIBLE)
    ordering = Ordering(fields=["at", "queue", "actor"])

    class Meta:
        model = Change
        fields = ["kind", "queue", "actor"]


class NodeFilter(FilterSet):  # type: ignore[misc]
    search = filters.CharFilter("name", "icontains", label="Part of the name")
    domain = filters.CharFilter("domains", "has_key", label="A network domain that it is in")
    ordering = Ordering(fields=["name", "pool", "state"])

    class Meta:
        model = Node
        fields = ["pool", "state"]
