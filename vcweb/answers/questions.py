"""The forms behind the questions, which pages and the API both take in the URL."""

from datetime import date, datetime, timedelta
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from django import forms
from django.utils import timezone

from scheduler_core.admission.queues import quantity_fault
from scheduler_core.objects.device_slices import GPU_DRIVER
from scheduler_core.objects.quantity import (
    CPU,
    DEVICE_CLASS,
    GPU,
    GPU_MODEL,
    MEMORY,
    is_device_key,
    is_gpu_model,
    parse_exact,
)
from scheduler_core.objects.queue import ROOT
from scheduler_core.objects.topology import SOFT, NetworkTopology
from scheduler_core.state.gpu_models import models_named
from vcweb.answers.cluster_map import tiers
from vcweb.answers.previews import MOST_PODS, Size
from vcweb.answers.resources import gpu_models_of, resources_of
from vcweb.mirror.history import Usage
from vcweb.mirror.models import ClusterStatus, Queue

RANGES = {"1h": 1, "24h": 24, "7d": 7 * 24, "30d": 30 * 24}
_EARLIEST, _LATEST = date(2000, 1, 1), date(9000, 1, 1)


class SizeForm(forms.Form):
    queue = forms.CharField(max_length=253, widget=forms.TextInput({"list": "queues"}))
    pods = forms.IntegerField(min_value=1, max_value=MOST_PODS, initial=1, help_text="All at once.")
    gpus = forms.CharField(
        required=False,
        label="GPUs",
        help_text="For each pod: whole ones, or a part of one card, such as 0.25.",
    )
    gpu_model = forms.CharField(
        required=False,
        label="GPU model",
        help_text="By default, any.",
        widget=forms.TextInput({"list": "gpu-models", "autocomplete": "off"}),
    )
    cpu = forms.CharField(
        required=False, label="Cores", help_text="For each pod, such as 8 or 500m."
    )
    memory = forms.CharField(required=False, help_text="For each pod, such as 64Gi.")
    other = forms.CharField(
        required=False, help_text="Other resources, as NAME=AMOUNT with commas."
    )
    node_selector = forms.CharField(required=False, help_text="Labels, as KEY=VALUE with commas.")
    priority_class = forms.CharField(required=False, max_length=253)
    topology = forms.ChoiceField(
        choices=[("", "None"), ("soft", "Soft"), ("hard", "Hard")],
        required=False,
        label="Network topology",
        help_text="With soft, its pods go as close as they can now. With hard, they wait.",
    )
    highest_tier = forms.CharField(
        required=False,
        max_length=253,
        help_text="The limit of a hard topology: a tier's number, or its name, such as rack.",
        widget=forms.TextInput({"list": "tiers", "autocomplete": "off"}),
    )
    namespace = forms.RegexField(
        r"^[a-z0-9-]{1,63}$",
        required=False,
        strip=True,
        help_text="For its ResourceQuotas. By default, where most of the queue's jobs are.",
        error_messages={"invalid": "use up to 63 lower-case letters, digits and '-'"},
    )
    owner = forms.CharField(
        required=False, max_length=63, help_text="For its capability. By default, the namespace."
    )

    @property
    def gpu_models(self) -> list[str]:
        """The names of the cluster's models."""
        found = (name for status in ClusterStatus.objects.all() for name in gpu_models_of(status))
        return [name.removeprefix(GPU_MODEL) for name in found]

    def clean_gpu_model(self) -> str:
        typed: str = self.cleaned_data["gpu_model"].removeprefix(GPU_MODEL)
        if not typed or typed in self.gpu_models:
            return typed
        if not self.gpu_models:
            raise forms.ValidationError("GPUs are not counted by model here; use a node selector")
        if len(meant := models_named(typed, self.gpu_models)) != 1:
            raise forms.ValidationError(f"use one of {', '.join(self.gpu_models)}")
        return meant[0]

    @cached_property
    def tiers(self) -> dict[int, str]:
        return tiers()

    def clean_highest_tier(self) -> int | None:
        typed: str = self.cleaned_data["highest_tier"].lower().rpartition("/")[2]
        if not self.cleaned_data["highest_tier"]:
            return None
        if not self.tiers:
            raise forms.ValidationError("this cluster has no network domains")
        meant = [tier for tier, kind in self.tiers.items() if typed in (str(tier), kind.lower())]
        if len(meant) != 1:
            known = ", ".join(f"{tier} ({kind})" for tier, kind in self.tiers.items())
            raise forms.ValidationError(f"use one of {known}")
        return meant[0]

    def clean_queue(self) -> str:
        name: str = self.cleaned_data["queue"]
        parents = dict(Queue.objects.values_list("name", "parent"))
        if name not in parents:
            close = "".join(
                f"; did you mean {each}?" for each in get_close_matches(name, parents, 1)
            )
            raise forms.ValidationError(f"there is no queue {name}{close}")
        if children := [q for q, above in parents.items() if (above or ROOT) == name and q != ROOT]:
            raise forms.ValidationError(
                f"jobs go to the queues below {name}; ask about one such as {children[0]}"
            )
        return name

    def clean_other(self) -> dict[str, str]:
        return _pairs(self.cleaned_data["other"])

    def clean_node_selector(self) -> dict[str, str]:
        return _pairs(self.cleaned_data["node_selector"])

    def clean(self) -> dict[str, Any]:
        for field, resource, amount in list(self._requests()):
            if is_gpu_model(resource):
                self.add_error(field, "no pod asks for a model; give GPUs and the GPU model")
            elif (fault := quantity_fault("requests", resource, amount)) or (
                resource == GPU and (fault := self._gpu_fault(amount))
            ):
                self.add_error(field, fault)
        if (
            self.cleaned_data.get("topology") == "hard"
            and self.cleaned_data.get("highest_tier", 0) is None
        ):
            self.add_error("highest_tier", "give the limit; a hard topology without one is soft")
        if not self.errors and not self._requests():
            self.add_error("gpus", "give what each pod needs of GPUs, cores, memory or another")
        return self.cleaned_data

    @property
    def size(self) -> Size:
        data, requests = self.cleaned_data, {name: amount for _, name, amount in self._requests()}
        rest = ("node_selector", "priority_class", "namespace", "gpu_model", "owner")
        size = Size(data["queue"], data["pods"], requests, *(data[name] for name in rest))
        if data["topology"] == "soft":
            size.topology = SOFT
        elif data["highest_tier"] is not None:
            size.topology = NetworkTopology(data["highest_tier"])
        return size

    def _gpu_fault(self, amount: str) -> str:
        gpus = parse_exact(amount)
        if gpus > 1 and gpus.denominator != 1:
            advice = f"use {int(gpus)}, {int(gpus) + 1}, or less than 1"
            return f"{amount} is neither whole GPUs nor a part of one card; {advice}"
        if (gpus * 100).denominator != 1:
            return "a slice is a whole percentage of its card; use hundredths, such as 0.25"
        if gpus and (other := next(filter(_asks_for_gpus, self.cleaned_data.get("other", ())), "")):
            return f"{other} asks for GPUs too; give only one of the two"
        return ""

    def _requests(self) -> list[tuple[str, str, str]]:
        data, named = self.cleaned_data, {"gpus": GPU, "cpu": CPU, "memory": MEMORY}
        other = [("other", name, amount) for name, amount in data.get("other", {}).items()]
        return [
            (field, name, data[field]) for field, name in named.items() if data.get(field)
        ] + other


class UsageForm(forms.Form):
    resource = forms.CharField(required=False, max_length=320)
    queue = forms.CharField(required=False, max_length=253)
    since = forms.DateField(
        required=False, help_text="The first UTC day. By default, 29 before the last."
    )
    until = forms.DateField(required=False, help_text="The last UTC day. By default, today.")

    def clean_resource(self) -> str:
        name: str = self.cleaned_data["resource"]
        known = [each for status in ClusterStatus.objects.all() for each in resources_of(status)]
        if name and name not in known and not Usage.objects.filter(resource=name).exists():
            raise forms.ValidationError(f"use one of {', '.join(known)}")
        return name

    def clean_queue(self) -> str:
        name: str = self.cleaned_data["queue"]
        known = Queue.objects.filter(name=name), Usage.objects.filter(queue=name)
        if name and not any(each.exists() for each in known):
            raise forms.ValidationError(f"there is no queue {name}, and no usage under that name")
        return name

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        for field in ("since", "until"):
            if (day := data.get(field)) and not _EARLIEST < day < _LATEST:
                self.add_error(field, "give a day of this millennium")
        data["until"] = data.get("until") or timezone.now().date()
        if data.get("since") and data["since"] > data["until"]:
            self.add_error("since", "it is after the last day; swap them")
        data["since"] = data.get("since") or data["until"] - timedelta(days=29)
        return data


def window(name: str, until: datetime) -> tuple[datetime, datetime]:
    return until - timedelta(hours=RANGES[name]), until


def _asks_for_gpus(resource: str) -> bool:
    is_of_a_class = resource.startswith(DEVICE_CLASS)
    return resource == DEVICE_CLASS + GPU_DRIVER if is_of_a_class else is_device_key(resource)


def _pairs(text: str) -> dict[str, str]:
    pairs = [part.partition("=") for part in text.split(",") if part.strip()]
    if not all(key.strip() and sign for key, sign, _ in pairs):
        raise forms.ValidationError("write NAME=VALUE, with commas between several")
    return {key.strip(): value.strip() for key, _, value in pairs}
