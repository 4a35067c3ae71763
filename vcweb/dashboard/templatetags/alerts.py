"""The cluster's alerts, for pages that are not the dashboard's own."""

from django import template

from vcweb.mirror.models import ClusterStatus

register = template.Library()


@register.simple_tag
def cluster_alerts() -> list[str]:
    alerts = ClusterStatus.objects.values_list("alerts", flat=True).first() or {}
    return list(alerts.values())
