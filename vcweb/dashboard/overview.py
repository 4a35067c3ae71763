"""The landing page: a person's waiting work, what needs attention, the totals and the queues."""

from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.quantity import in_total
from vcweb.answers.resources import gpu_models_of, resources_in_total
from vcweb.dashboard import charts, meters, tree
from vcweb.dashboard.page import QUEUES_A_PAGE, ROWS_IN_A_CARD, evictions, page, paged, resource_of
from vcweb.dashboard.problems import problems
from vcweb.dashboard.standing import bullets_of, standings
from vcweb.mirror.filters import JobFilter
from vcweb.mirror.models import OBSTRUCTED, ClusterStatus, Job, PodGroup
from vcweb.queues.access import Access, access_of

_EVICTIONS_AT_A_GLANCE = 5


def overview(request: HttpRequest) -> HttpResponse:
    if not (status := ClusterStatus.objects.first()):
        return page(request, "starting.html", None)
    access, resource = access_of(request), resource_of(request, status)
    queues, search = standings(resource), request.GET.get("search", "").strip().lower()
    many, rows = len(queues) > QUEUES_A_PAGE, [q for q in queues if search in q.queue.name]
    folded = tree.Folded(rows, 0)
    if many and not search:
        folded = tree.fold(
            queues, request.GET.getlist("open"), access.own, idle="idle" in request.GET
        )
    shown = paged(request, folded.rows, QUEUES_A_PAGE)
    bullets = bullets_of(shown, resource, status)
    return page(
        request,
        "overview.html",
        status,
        resource=resource,
        meters=meters.usage_meters(status, resources_in_total(status)),
        models=meters.usage_meters(status, gpu_models_of(status)),
        admission=[m for m in meters.admission_meters(status) if m.resource == in_total(resource)],
        problems=problems(status, queues, access),
        moves=_moves(status) if status.mode == "observe" and access.sees_all else None,
        shown_findings=":" if "findings" in request.GET else f":{ROWS_IN_A_CARD}",
        queues=shown,
        searchable=bool(search) or many,
        idle=folded.idle,
        extremes=tree.extremes(queues, resource) if many and status.divides else [],
        rows=list(zip(shown, bullets, strict=True)),
        chart=charts.shared_axis(bullets),
        waiting=_waiting(access, only_own="mine" in request.GET),
        evictions=evictions(request, Q(), _EVICTIONS_AT_A_GLANCE),
        running=sum(q.queue.figures.pod_groups.get(Phase.RUNNING, 0) for q in queues),
    )


def _waiting(access: Access, *, only_own: bool) -> dict[str, object]:
    """The work that waits in a person's queues: their own first, and then the oldest."""
    name = access.owner_label
    jobs = Job.objects.filter(OBSTRUCTED)
    groups = PodGroup.objects.filter(cause_code__gt="").exclude(jobs__in=jobs)
    if access.own:
        jobs, groups = jobs.filter(queue__in=access.mine), groups.filter(queue__in=access.mine)
    else:
        jobs, groups = access.only_seen(jobs), access.only_seen(groups)
    own_jobs, own_groups = JobFilter({"owner": name}, jobs).qs, groups.filter(owner=name)
    if only_own:
        jobs, groups = own_jobs, own_groups
    found: dict[Job | PodGroup, None] = {}
    for rows in (own_jobs, own_groups, jobs, groups):
        found |= dict.fromkeys(rows.order_by("created", "key")[:ROWS_IN_A_CARD])
    return {
        "rows": list(found)[:ROWS_IN_A_CARD],
        "groups": groups.count(),
        "jobs": jobs.count(),
        "owner": name if only_own else "",
    }


def _moves(status: ClusterStatus) -> list[dict[str, object]]:
    """An observer's findings, for each direction."""
    moves: list[dict[str, object]] = []
    for move, title in (("to-vcweb", "Moving to vcweb"), ("back", "Moving back to Volcano")):
        findings = [each for each in status.findings if each["move"] == move]
        blockers = sum(each["blocks"] for each in findings)
        if findings or move == "to-vcweb":
            moves.append({"title": title, "findings": findings, "blockers": blockers})
    return moves
