"""The form that asks for a replay, and its result."""

from collections.abc import Iterator
from typing import Any

import yaml
from django import forms
from django.db.models import Count
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from scheduler_core.configuration import RECOMMENDED_CONFIGURATION, read_policy
from scheduler_core.errors import ClusterError
from scheduler_core.objects.queue import ROOT
from scheduler_core.objects.units import noun
from scheduler_core.objects.wire import Json
from vcweb.dashboard.changes import changed_lines
from vcweb.dashboard.comparison import comparison
from vcweb.dashboard.page import page
from vcweb.mirror.history import Replay, Run
from vcweb.mirror.models import ClusterStatus, Queue
from vcweb.queues.access import access_of
from vcweb.queues.forms import UNLIMITED
from vcweb.queues.service import InvalidEditError
from vcweb.replays import asking
from vcweb.replays.running import AFTER, BEFORE

_MOST_QUEUES = 50
_HEADINGS = {
    **{each: each.title() for each in ("weight", "deserved", "guarantee", "capability")},
    "owner_capability": "One owner",
    "budget_hours": "Budget hours",
}
_SETTINGS = tuple(_HEADINGS)


class ReplayForm(forms.Form):
    days = forms.IntegerField(label="Days back", initial=7, min_value=1, max_value=asking.MOST_DAYS)
    configuration = forms.CharField(
        label="Scheduler configuration",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 16, "spellcheck": "false"}),
    )

    def __init__(self, data: QueryDict | None, status: ClusterStatus, configuration: str) -> None:
        super().__init__(data, initial={"configuration": configuration}, label_suffix="")
        self.resource = asking.measure_of(status)
        # All are offered, since the configuration can be edited to one that reads the others.
        self.headings = [
            (_HEADINGS[each], each in status.unread_queue_fields) for each in _SETTINGS
        ]
        jobs = dict(Run.objects.values_list("queue").annotate(Count("uid")))
        queues = sorted(Queue.objects.exclude(name=ROOT), key=lambda q: -jobs.get(q.name, 0))
        if data is not None:  # the busiest may be others by now
            queues.sort(key=lambda queue: f"{queue.name}/guarantee" not in data)
        self._queues = sorted(queues[:_MOST_QUEUES], key=str)
        for queue in self._queues:
            for setting in _SETTINGS:
                self.fields[f"{queue}/{setting}"] = self._field(queue, setting)

    def rows(self) -> Iterator[tuple[Queue, list[forms.BoundField]]]:
        return ((q, [self[f"{q}/{setting}"] for setting in _SETTINGS]) for q in self._queues)

    def edits(self) -> dict[str, Json]:
        edits: dict[str, Json] = {}
        for key in (key for key in self.changed_data if "/" in key and key in self.data):
            (name, setting), value = key.split("/"), self.cleaned_data[key]
            value = None if str(value).lower() in ("", UNLIMITED) else value
            edit = edits.setdefault(name, {})
            if setting == "budget_hours":
                edit["budget"] = {"hours": {self.resource: value}}
            else:
                edit[setting] = value if setting == "weight" else {self.resource: value}
        return edits

    def refuse(self, error: InvalidEditError) -> None:
        for path, message in error.problems:
            field = path.removeprefix("queues.").removesuffix(f".{self.resource}")
            field += "_hours" * field.endswith("/budget")
            known = field in self.fields
            self.add_error(field if known else None, message if known else f"{field}: {message}")

    def _field(self, queue: Queue, setting: str) -> forms.Field:
        attrs = {"aria-label": f"{_HEADINGS[setting]} of {queue}"}
        if setting == "weight":
            return forms.IntegerField(
                initial=queue.weight, required=False, widget=forms.NumberInput(attrs)
            )
        attrs["placeholder"] = UNLIMITED if setting == "capability" else "none"
        initial = getattr(queue, setting).get(self.resource, "")
        return forms.CharField(initial=initial, required=False, widget=forms.TextInput(attrs))


def replays(request: HttpRequest) -> HttpResponse:
    earlier = asking.replays_for(access := access_of(request)).defer("outcome", "queues")
    if not (status := ClusterStatus.objects.first()):
        return page(request, "starting.html", None)
    configuration = status.configuration
    if request.GET.get("configuration") == "recommended":
        configuration = RECOMMENDED_CONFIGURATION.decode()
    is_recommended = configuration != status.configuration
    form = ReplayForm(request.POST if request.method == "POST" else None, status, configuration)
    if form.is_valid():
        data = form.cleaned_data
        try:
            return redirect(asking.ask(access, data["days"], form.edits(), data["configuration"]))
        except InvalidEditError as error:
            form.refuse(error)
        except ClusterError as error:
            form.add_error(None, str(error))
    listed = [(each, _edited(each)) for each in earlier]
    return page(
        request, "replays.html", status, form=form, replays=listed, is_recommended=is_recommended
    )


def replay(request: HttpRequest, number: int) -> HttpResponse:
    asked = get_object_or_404(asking.replays_for(access_of(request)), pk=number)
    shown: Any = {}
    if asked.outcome:
        shown = comparison(asked.results, asked.recorded_waits) | {"notes": asked.notes}
    edited = asked.configuration or asked.baseline
    status = ClusterStatus.objects.first()
    return page(
        request,
        "replay.html",
        status,
        replay=asked,
        edited=_edited(asked),
        configurations={BEFORE: _summary(asked.baseline), AFTER: _summary(edited)},
        diff="\n".join(changed_lines(asked.baseline, edited)),
        chart=bool(shown),
        **shown,
    )


@require_POST
def delete(request: HttpRequest, number: int) -> HttpResponse:
    asking.replays_for(access_of(request)).filter(pk=number).delete()
    return redirect("replays")


def _summary(configuration: str) -> str:
    """Its actions and its plugins."""
    document = yaml.safe_load(read_policy(configuration.encode()).source) or {}
    tiers = document.get("tiers") or ()
    plugins = ", ".join(each["name"] for tier in tiers for each in tier.get("plugins") or ())
    return f"the actions {document.get('actions') or 'none'}, and the plugins {plugins or 'none'}"


def _edited(asked: Replay) -> list[str]:
    said = []
    for name, edit in asked.edits.items():
        for setting, value in edit.items():
            if setting == "budget" and isinstance(value, dict) and value.keys() == {"hours"}:
                setting, value = "budget hours", value["hours"]
            amounts = value.items() if isinstance(value, dict) else [("", value)]
            said += [
                f"{name}, {setting} {'unset' if n is None else n} {noun(r)}".strip()
                for r, n in amounts
            ]
    return said + ["the configuration"] * bool(asked.configuration) or ["nothing"]
