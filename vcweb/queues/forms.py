"""The queue form, on the dashboard and in the admin. It sends only what the person changed."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from django import forms
from django.db.models import Max
from django.http import QueryDict

from scheduler_core.admission.queues import RESOURCE_FIELDS, Problem
from scheduler_core.errors import InputError
from scheduler_core.objects.amounts import MOST_RESOURCE_NAMES
from scheduler_core.objects.budget import OnceSpent, Period
from scheduler_core.objects.quantity import CPU, MEMORY, PODS, is_device_key
from scheduler_core.objects.queue import BUILT_IN_SPECS, FIFO, TRAVERSE
from scheduler_core.objects.quotas import read_hours
from scheduler_core.objects.units import in_reading_order, label
from scheduler_core.objects.wire import Json
from vcweb.mirror.changes import changes_of
from vcweb.mirror.history import Change
from vcweb.mirror.models import ClusterStatus, PodGroup, Queue
from vcweb.queues.differences import Difference

LONGEST_REASON = 500
UNLIMITED = "unlimited"
_SETTINGS = ("weight", "priority", "parent", "dequeue_strategy", "reclaimable")
_UNREAD = {
    "weight": "No effect now: only the plugin proportion reads it.",
    "priority": "No effect now: no configured plugin orders queues.",
    "reclaimable": "No effect now: nothing is configured to reclaim.",
}
_HOURS = "budget_hours"
_COLUMNS = (*RESOURCE_FIELDS, "owner_capability", _HOURS)
_TITLES = {"owner_capability": "for one owner", _HOURS: "hours in the budget"}
_OF_A_BUDGET = ("period", "then")
_OTHER = "other"  # the row for a resource that no node offers yet
_NO_SETTINGS = ("version", "last_change", "doubted", "reason", _OTHER)
_ABOUT_THE_API = re.compile(r" \([^()]* in the API\)")


class ResourceRow(NamedTuple):
    label: str
    name: forms.BoundField | None
    quantities: list[forms.BoundField]


class QueueForm(forms.Form):
    name = forms.CharField(max_length=253, help_text="Lower-case letters, digits, '-' and '.'.")
    version = forms.CharField(required=False, widget=forms.HiddenInput)
    # The latest entry of the change log when the page was made, and the doubts that it showed.
    last_change = forms.IntegerField(required=False, max_value=2**62, widget=forms.HiddenInput)
    doubted = forms.CharField(required=False, widget=forms.HiddenInput)
    weight = forms.IntegerField(
        initial=1, help_text="Busy queues divide the cluster in proportion to their weights."
    )
    priority = forms.IntegerField(
        initial=0, required=False, help_text="A higher priority is served first."
    )
    parent = forms.CharField(
        required=False,
        help_text="Empty means directly below root.",
        widget=forms.TextInput({"list": "parents", "autocomplete": "off"}),
    )
    dequeue_strategy = forms.ChoiceField(
        label="Order",
        choices=[(TRAVERSE, "Any job that fits"), (FIFO, "First in, first out")],
        initial=TRAVERSE,
        required=False,
        help_text="Whether a job may pass an older one.",
    )
    reclaimable = forms.BooleanField(
        initial=True, required=False, help_text="Other queues may take back what it borrows."
    )
    namespaces = forms.CharField(
        required=False,
        help_text="Those that may use it, such as ml, team-*. Empty lets all in.",
        widget=forms.TextInput({"autocomplete": "off"}),
    )
    period = forms.ChoiceField(
        label="Budget period",
        choices=[(each.value, f"A {each}") for each in Period],
        initial=Period.MONTH.value,
        required=False,
        help_text="In UTC. A week begins on Monday.",
    )
    then = forms.ChoiceField(
        label="Once it is spent",
        choices=[(OnceSpent.BORROW.value, "Only borrow"), (OnceSpent.STOP.value, "Place no more")],
        initial=OnceSpent.BORROW.value,
        required=False,
        help_text="Neither ends a running job by itself.",
    )
    reason = forms.CharField(
        required=False, max_length=LONGEST_REASON, help_text="For the change log."
    )
    other = forms.CharField(
        required=False,
        widget=forms.TextInput({"placeholder": "Another", "aria-label": "Another resource"}),
    )

    def __init__(self, data: QueryDict | None, queue: Queue | None, parent: str = "") -> None:
        initial = {name: getattr(queue, name) for name in (*_SETTINGS, "version")} if queue else {}
        if queue:
            initial["namespaces"] = ", ".join(queue.namespaces or ())
            initial |= {name: queue.budget[name] for name in _OF_A_BUDGET if queue.budget}
        super().__init__(data, initial=initial, label_suffix="")
        self.queue = queue
        self.preview: object = None  # what the edit would do, once that has been asked
        self.conflicts: list[tuple[Change, list[Difference]]] = []  # since the page was made
        self.doubts: list[Problem] = []
        if queue:
            del self.fields["name"]
            latest = changes_of(queue.name).filter(confirmed=True).aggregate(Max("pk"))
            self.initial["last_change"] = latest["pk__max"] or 0
        elif data is None:
            self.initial["parent"] = parent
        status = ClusterStatus.objects.first()
        self.unread: list[str] = status.unread_queue_fields if status else []
        for unread in self.fields.keys() & self.unread:
            self.fields[unread].help_text = _UNREAD[unread]
        self.resources = _resources(queue, status, data)
        for resource in (*self.resources, _OTHER):
            for field in _COLUMNS:
                self.fields[f"{field}.{resource}"] = _quantity_field(queue, field, resource)
        for field_name, each in self.fields.items():
            # What was changed is judged against what the page showed, not what is stored by now.
            each.show_hidden_initial = queue is not None and field_name not in _NO_SETTINGS

    @property
    def settings(self) -> list[forms.BoundField]:
        return [self[name] for name in ("name", *_SETTINGS, "namespaces") if name in self.fields]

    @property
    def budget_settings(self) -> list[forms.BoundField]:
        return [self[name] for name in _OF_A_BUDGET]

    @property
    def parents(self) -> list[str]:
        """Suggestions. The write path has the last word."""
        taken = [*BUILT_IN_SPECS, self.queue.name if self.queue else ""]
        queues = Queue.objects.exclude(name__in=taken).exclude(
            name__in=PodGroup.objects.values("queue")
        )
        return list(queues.values_list("name", flat=True))

    @property
    def rows(self) -> list[ResourceRow]:
        return [
            ResourceRow(
                label(resource),
                self[_OTHER] if resource == _OTHER else None,
                [self[f"{field}.{resource}"] for field in _COLUMNS],
            )
            for resource in (*self.resources, _OTHER)
        ]

    def clean(self) -> dict[str, Any]:
        for name, field, resource in self._changed_quantities():
            value = self.cleaned_data[name]
            if not resource and _quantity(field, value):
                self.add_error(name, "name the resource in the first column")
            elif field == _HOURS and _quantity(field, value):
                try:
                    self.cleaned_data[name] = read_hours(resource, value)
                except InputError as error:
                    self.add_error(name, str(error).removeprefix(f"{resource}: "))
        if self.cleaned_data.get(_OTHER) and not any(
            self.data.get(f"{f}.{_OTHER}") for f in _COLUMNS
        ):
            self.add_error(_OTHER, "give it an amount, or clear its name")
        return self.cleaned_data

    def edit(self) -> Json:
        changed = [name for name in _SETTINGS if name in self.changed_data]
        edit = {name: self.cleaned_data[name] for name in changed}
        if "parent" in edit:
            edit["parent"] = edit["parent"] or None
        if not edit.get("dequeue_strategy"):
            edit.pop("dequeue_strategy", None)
        for name, field, resource in self._changed_quantities():
            if resource:
                edit.setdefault(field, {})[resource] = _quantity(field, self.cleaned_data[name])
        if "namespaces" in self.changed_data and "namespaces" in self.data:
            edit["namespaces"] = self.cleaned_data["namespaces"].replace(",", " ").split() or None
        if budget := self._budget(edit.pop(_HOURS, {})):
            edit["budget"] = budget
        return edit

    def _budget(self, hours: Json) -> Json:
        """The changes to the budget. Its period means nothing while it has no hours."""
        exists = self.queue is not None and self.queue.budget is not None
        if not exists and not any(value is not None for value in hours.values()):
            return {}
        sent = (name for name in _OF_A_BUDGET if self.cleaned_data[name])
        changed = {n: self.cleaned_data[n] for n in sent if not exists or n in self.changed_data}
        return changed | ({"hours": hours} if hours else {})

    def show(self, problems: Iterable[Problem]) -> None:
        """Put the write path's refusals at their fields."""
        other = self.cleaned_data.get(_OTHER)
        for path, message in problems:
            field, _, resource = path.partition(".")
            name = f"{field}.{_OTHER}" if other and resource == other else path
            self.add_error(name if name in self.fields else None, _ABOUT_THE_API.sub("", message))

    def on_top_of(self, current: Queue) -> "QueueForm":
        """The form as if it had been opened just now, and the same changes had been typed."""
        typed = {name for name in self.changed_data if name in self.data or name == "reclaimable"}
        typed -= {"version", "last_change"}
        fresh, data = QueueForm(self.data, current), QueryDict(mutable=True)  # type: ignore[arg-type]
        for name in fresh.fields:
            initial = fresh[name].initial
            data[f"initial-{name}"] = shown = "" if initial is None else str(initial)
            data[name] = self.data.get(name, "") if name in typed else shown
        return QueueForm(data, current)

    def _changed_quantities(self) -> list[tuple[str, str, str]]:
        """The name of each input, with its spec field and its resource."""
        other = self.cleaned_data.get(_OTHER, "")
        parts = [name.partition(".") for name in self.changed_data if name in self.data]
        return [
            (f"{field}.{resource}", field, other if resource == _OTHER else resource)
            for field, _, resource in parts
            if resource and f"{field}.{resource}" in self.cleaned_data
        ]


def _resources(
    queue: Queue | None, status: ClusterStatus | None, data: QueryDict | None
) -> list[str]:
    """With those of the page that was sent, in case someone has removed one since."""
    sent = [name.partition(".")[2] for name in data or () if name.startswith("initial-capability.")]
    offered = [*status.totals.allocatable, *status.totals.unusable] if status else []
    offered = [name for name in offered if not is_device_key(name)]
    named = [name for field in _COLUMNS for name in getattr(queue, field, ())]
    return [
        *in_reading_order(
            {CPU, MEMORY, *offered, *named, *sent[:MOST_RESOURCE_NAMES]} - {PODS, _OTHER}
        ),
        PODS,
    ]


def _quantity_field(queue: Queue | None, field: str, resource: str) -> forms.CharField:
    limit = field == "capability" and resource != _OTHER
    attributes = {
        "aria-label": f"{label(resource)} {_TITLES.get(field, field)}",
        "autocomplete": "off",
    }
    attributes |= {"list": "no-limit", "placeholder": UNLIMITED} if limit else {"placeholder": "–"}
    return forms.CharField(
        required=False,
        initial=getattr(queue, field, {}).get(resource, UNLIMITED if limit else ""),
        widget=forms.TextInput(attributes),
    )


def _quantity(field: str, typed: str | float) -> str | float | None:
    is_unlimited = field not in ("guarantee", "deserved") and str(typed).lower() == UNLIMITED
    return None if typed == "" or is_unlimited else typed


class ReasonForm(forms.Form):
    reason = forms.CharField(
        required=False, max_length=LONGEST_REASON, help_text="For the change log."
    )
