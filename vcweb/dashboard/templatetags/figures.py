"""Amounts and ages as people read them. Units are worked out here, never in the browser."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from django import template
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from scheduler_core.objects import units
from scheduler_core.objects.quantity import in_total
from vcweb.mirror.workloads import full_name, guessed

register = template.Library()
register.filter("label", units.label)
register.filter("duration", units.duration)
register.filter("span", units.span)
register.filter("plain", units.plain)
register.filter("noun", units.noun)
register.filter("in_total", in_total)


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
def at(mapping: Mapping[str, object], key: str) -> object:
    return mapping.get(key, "")


@register.filter
def paired(first: Iterable[object], second: Iterable[object]) -> list[tuple[object, object]]:
    return list(zip(first, second, strict=True))


@register.filter
def listed(numbers: Mapping[str, float]) -> str:
    return units.listing(numbers) or "–"


@register.filter
def hours_of(number: float, resource: str) -> str:
    return units.hours_of(resource, number)


@register.filter
def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


@register.filter
def named(key: str, workload: str) -> str:
    return full_name(key, workload)


@register.simple_tag
def workload_link(key: str, workload: str, url: str = "") -> SafeString:
    """A link to a group, under the name of what was submitted, with its kind and namespace."""
    kind, _, name = (workload or guessed(key)).partition("/")
    return format_html(
        '<a href="{}">{}</a> <span class="muted small">{} in {}</span>',
        url or url_of(key, "pod-group"),
        name,
        kind,
        key.partition("/")[0],
    )


@register.filter
def kind_and_name(workflow_key: str) -> str:
    kind, *_, name = workflow_key.split("/")
    return f"{kind} {name}"


@register.filter
def age(then: datetime) -> str:
    return units.duration(seconds_ago(then))


@register.filter
def seconds_ago(then: datetime) -> int:
    return int((timezone.now() - then).total_seconds())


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
