"""Lists filter and sort alike on pages and in the API."""

from datetime import UTC, datetime
from typing import Any

import django_filters as filters
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import QuerySet
from django_filters.rest_framework import FilterSet

from scheduler_core.objects.queue import ROOT, QueueState
from vcweb.mirror.history import Change
from vcweb.mirror.models import Eviction, Job, Node, PodGroup, Queue, Workflow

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


class PodGroupFilter(FilterSet):  # type: ignore[misc]
    search = filters.CharFilter("key", "icontains", label="Part of NAMESPACE/NAME")
    owner = filters.CharFilter()
    cause = filters.CharFilter("cause_code", label="The cause's code")
    waiting = filters.TypedChoiceFilter(
        "cause",
        "isnull",
        choices=[(word, word) for word in ("true", "false", "True", "False")],
        coerce=lambda word: word.lower() == "false",
        label="Whether it has a cause",
    )
    ordering = Ordering(fields=["name", "namespace", "queue", "phase", "priority", "created"])

    class Meta:
        model = PodGroup
        fields = ["queue", "namespace", "phase"]


class JobFilter(FilterSet):  # type: ignore[misc]
    search = filters.CharFilter("key", "icontains", label="Part of NAMESPACE/NAME")
    ordering = Ordering(fields=["name", "namespace", "queue", "phase", "created"])

    class Meta:
        model = Job
        fields = ["queue", "namespace", "phase"]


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
    ordering = Ordering(fields=["at", "queue", "actor"])

    class Meta:
        model = Change
        fields = ["queue", "actor"]


class NodeFilter(FilterSet):  # type: ignore[misc]
    search = filters.CharFilter("name", "icontains", label="Part of the name")
    ordering = Ordering(fields=["name", "pool", "state"])

    class Meta:
        model = Node
        fields = ["pool", "state"]
