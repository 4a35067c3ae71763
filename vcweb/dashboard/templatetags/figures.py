"""Amounts and ages as people read them. Units are worked out here, never in the browser."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime

from django import template
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from scheduler_core.objects import units
from scheduler_core.objects.workload import AUTOMATIC_PREFIX

register = template.Library()
register.filter("label", units.label)
register.filter("duration", units.duration)
register.filter("span", units.span)
register.filter("plain", units.plain)
register.filter("noun", units.noun)

_UID = re.compile(r"-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")


@register.filter
def figure(number: float | None, resource: str) -> str:
    return "–" if number is None else units.figure(resource, number)


@register.filter
def phrase(number: float, resource: str) -> str:
    return units.phrase(resource, number)


@register.filter
def of(numbers: Mapping[str, float], resource: str) -> float:
    return numbers.get(resource, 0)


@register.filter
def paired(first: Iterable[object], second: Iterable[object]) -> list[tuple[object, object]]:
    return list(zip(first, second, strict=True))


@register.filter
def listed(numbers: Mapping[str, float]) -> str:
    names = units.in_reading_order(numbers)
    return ", ".join(units.phrase(name, numbers[name]) for name in names) or "–"


@register.filter
def without_uid(name: str) -> str:
    """A Job's PodGroup is named after the Job and its UID. In a list, the first is enough."""
    return name if name.rpartition("/")[2].startswith(AUTOMATIC_PREFIX) else _UID.sub("", name)


@register.filter
def kind_and_name(workflow_key: str) -> str:
    kind, *_, name = workflow_key.split("/")
    return f"{kind} {name}"


@register.filter
def age(moment: datetime) -> str:
    return units.duration((timezone.now() - moment).total_seconds())


@register.filter
def url_of(key: str, route: str) -> str:
    return reverse(route, args=key.split("/"))


@register.simple_tag
def toggle_link(request: HttpRequest, name: str) -> str:
    """The same page, with a parent queue opened or closed."""
    query = request.GET.copy()
    query.setlist("open", sorted(set(query.getlist("open")) ^ {name}))
    return f"?{query.urlencode()}"


@register.simple_tag
def sort_link(request: HttpRequest, field: str, title: str) -> SafeString:
    query, now = request.GET.copy(), request.GET.get("ordering")
    query["ordering"] = f"-{field}" if now == field else field
    query.pop("page", None)
    arrow = {field: " ↑", f"-{field}": " ↓"}.get(now or "", "")
    return format_html('<a href="?{}">{}{}</a>', query.urlencode(), title, arrow)
