"""Finds queues, and the workloads and pods that a person may see, those that have gone included."""

import re
from typing import Any

import msgspec
from django.db.models import Max, Q, QuerySet

from vcweb.mirror.filters import named_in_part
from vcweb.mirror.history import Run
from vcweb.mirror.models import Job, PodGroup, Queue, Workflow
from vcweb.mirror.workloads import workloads_of
from vcweb.queues.access import Access

MOST = 20


class Found(msgspec.Struct):
    """Up to 20 of each. Groups are found by their workloads' and their pods' names too."""

    queues: list[str]
    jobs: list[str]
    workflows: list[str]
    pod_groups: list[str]
    gone: list[str]
    counts: dict[str, int]  # of all that match
    workloads: dict[str, str]  # of the groups that are listed


def search(access: Access, text: str) -> Found:
    found = matches(access, text)
    first = {kind: list(keys[:MOST]) for kind, keys in found.items()}
    counts = {k: len(keys) if len(keys) < MOST else found[k].count() for k, keys in first.items()}
    workloads = workloads_of([*first["pod_groups"], *first["gone"]])
    return Found(**first, counts=counts, workloads=workloads)


def matches(access: Access, text: str) -> dict[str, QuerySet[Any, str]]:
    """The keys of all that match, by the field of `Found`."""
    seen, text = access.only_seen, text.strip()
    name = text.rpartition("/")[2]
    of_jobs = Q(jobs__isnull=False) & ~Q(pod_names__icontains=name)  # those are listed as Jobs
    groups = PodGroup.objects.filter(named_in_part(text, "key")).exclude(of_jobs)
    runs = Run.objects.filter(named_in_part(text, "group"))
    gone = seen(runs.exclude(group__in=PodGroup.objects.values("key"))).values("group")
    found: dict[str, QuerySet[Any, str]] = {
        "queues": Queue.objects.filter(name__icontains=text).values_list("name", flat=True),
        "jobs": seen(Job.objects.filter(key__icontains=text)).values_list("key", flat=True),
        "workflows": seen(Workflow.objects.filter(key__icontains=text)).values_list(
            "key", flat=True
        ),
        "pod_groups": seen(groups).values_list("key", flat=True),
        "gone": gone.annotate(last=Max("gone"))
        .order_by("-last", "group")
        .values_list("group", flat=True),
    }
    return found if text else {kind: keys.none() for kind, keys in found.items()}


def group_named(access: Access, namespace: str, name: str) -> str:
    """The key of the group with this name, or that of its workload or a pod. It may have gone.

    Of several, one that waits comes first, and then the youngest. Empty if there is none.
    """
    key, prefix = f"{namespace}/{name}", f"{namespace}/"
    named = Q(workload__endswith=f"/{name}") | Q(pod_names__regex=rf"(^| ){re.escape(name)}( |$)")
    groups = access.only_seen(PodGroup.objects.filter(namespace=namespace))
    runs = access.only_seen(Run.objects.filter(group__startswith=prefix)).order_by("-created")
    candidates = (
        groups.filter(key=key).values_list("key", flat=True),
        runs.filter(group=key).values_list("group", flat=True),
        groups.filter(named).order_by("-cause_code", "-created").values_list("key", flat=True),
        runs.filter(named).values_list("group", flat=True),
    )
    return next(filter(None, (each.first() for each in candidates)), "")
