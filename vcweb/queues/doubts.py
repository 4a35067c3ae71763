"""Amounts that a queue may have, and that no one is likely to mean."""

import re
from collections.abc import Iterator

from scheduler_core.admission.queues import RESOURCE_FIELDS, Problem
from scheduler_core.errors import InputError
from scheduler_core.objects.quantity import (
    DEVICE_CLASS,
    PODS,
    VGPU_CORES,
    VGPU_MEMORY,
    VGPU_NUMBER,
    is_bytes,
    is_device_key,
    parse_amount,
    to_number,
)
from scheduler_core.objects.units import nearest_resource, phrase
from scheduler_core.objects.wire import Json, dig
from vcweb.mirror.models import ClusterStatus, Node

_LARGE_SUFFIX = re.compile(r"([0-9.]+)[MGTPE]")


def doubts_about(edit: Json) -> list[Problem]:
    """Judged against all the nodes, usable or not."""
    status = ClusterStatus.objects.first()
    usable, unusable = (status.totals.allocatable, status.totals.unusable) if status else ({}, {})
    has = {name: usable.get(name, 0) + unusable.get(name, 0) for name in usable | unusable}
    maps = {field: edit.get(field) for field in (*RESOURCE_FIELDS, "owner_capability")}
    maps["budget"] = dict.fromkeys(dig(edit, "budget", "hours") or (), 0)  # only names are judged
    if any(is_device_key(name) for amounts in maps.values() for name in amounts or ()):
        has |= _of_cards()
    return [
        (f"{field}.{resource}", doubt)
        for field, amounts in maps.items()
        for resource, text in (amounts or {}).items()
        if text is not None
        for doubt in _doubts(field, resource, str(text), has)
    ]


def _of_cards() -> dict[str, float]:
    """The totals leave these out, unless a queue's share names them."""
    nodes = list(
        Node.objects.filter(allocatable__has_key=VGPU_NUMBER).values_list("allocatable", flat=True)
    )
    names = (VGPU_NUMBER, VGPU_MEMORY, VGPU_CORES) if nodes else ()
    return {name: sum(each.get(name, 0) for each in nodes) for name in names}


def _doubts(field: str, resource: str, text: str, has: dict[str, float]) -> Iterator[str]:
    try:
        number = to_number(resource, parse_amount(resource, text))
    except InputError:
        return
    if not is_bytes(resource) and (found := _LARGE_SUFFIX.fullmatch(text)):
        yield f"{text} means {phrase(resource, number)}; did you mean {found[1]}?"
    elif resource == PODS or not has or resource.startswith(DEVICE_CLASS):
        return  # only the scheduler knows the classes, and it warns of one that is missing
    elif resource not in has:
        meant = nearest_resource(resource, has, cutoff=0.8)
        yield f"no node has {resource}" + (f"; did you mean {meant}?" if meant else "")
    elif not field.endswith("capability") and number > has[resource]:
        asked, whole = (phrase(resource, each) for each in (number, has[resource]))
        yield f"a {field} of {asked} is more than the {whole} that the cluster has"
