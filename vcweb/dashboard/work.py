"""The pages about jobs and pod groups, for those who may see them."""

from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from scheduler_core.errors import ClusterError
from scheduler_core.objects.job import JobPhase
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.units import in_reading_order
from scheduler_core.reporting.report import OBSTACLES, Code
from vcweb.answers import previews
from vcweb.answers.questions import SizeForm
from vcweb.answers.search import matches, search
from vcweb.answers.waiting import explain, timeline
from vcweb.dashboard.job_actions import buttons
from vcweb.dashboard.page import ROWS_A_PAGE, evictions, page, paged, resource_of
from vcweb.mirror.filters import JobFilter, PodGroupFilter
from vcweb.mirror.history import Run
from vcweb.mirror.models import ClusterStatus, Job, PodGroup, Queue
from vcweb.mirror.workloads import full_name, guessed, workloads_of
from vcweb.queues.access import access_of

_NEVER_A_GROUPS = {Code.NO_POD_GROUP, *OBSTACLES} - {Code.INVALID}
_FOUND_TITLES = {
    "queues": "Queues",
    "jobs": "Volcano Jobs",
    "workflows": "Workflows",
    "pod_groups": "Workloads, by their name or a pod's",
    "gone": "Gone from the cluster",
}


def jobs(request: HttpRequest) -> HttpResponse:
    seen = access_of(request).only_seen(Job.objects.prefetch_related("pod_group"))
    found = JobFilter(request.GET, seen)
    return page(
        request,
        "jobs.html",
        ClusterStatus.objects.first(),
        jobs=paged(request, found.qs, ROWS_A_PAGE),
        errors=found.errors,
        queue_names=Queue.objects.values_list("name", flat=True),
        phases=list(JobPhase),
    )


def job(request: HttpRequest, namespace: str, name: str) -> HttpResponse:
    access, key = access_of(request), f"{namespace}/{name}"
    row = access.only_seen(Job.objects.select_related("pod_group")).filter(key=key).first()
    group = (row and row.pod_group_id) or _last_group_of(request, key)
    if not row:
        if not group:
            raise Http404
        return redirect("pod-group", *group.split("/"))
    return page(
        request,
        "job.html",
        ClusterStatus.objects.first(),
        job=row,
        actions=buttons(access, row),
        why=explain(access, row),
        has_queue=Queue.objects.filter(name=row.queue).exists(),
        timeline=timeline(access, group),
        evictions=evictions(request, Q(victim=group) | Q(winner=group)) if group else None,
    )


def pod_groups(request: HttpRequest) -> HttpResponse:
    status = ClusterStatus.objects.first()
    found = PodGroupFilter(request.GET, access_of(request).only_seen(PodGroup.objects.all()))
    return page(
        request,
        "pod_groups.html",
        status,
        resource=resource_of(request, status),
        groups=paged(request, found.qs, ROWS_A_PAGE),
        errors=found.errors,
        queue_names=Queue.objects.values_list("name", flat=True),
        phases=list(Phase),
        codes=[code for code in Code if code not in _NEVER_A_GROUPS],
    )


def pod_group(request: HttpRequest, namespace: str, name: str) -> HttpResponse:
    access, key, status = access_of(request), f"{namespace}/{name}", ClusterStatus.objects.first()
    past = {
        "timeline": timeline(access, key),
        "evictions": evictions(request, Q(victim=key) | Q(winner=key)),
    }
    if not (group := access.only_seen(PodGroup.objects.filter(key=key)).first()):
        if not past["timeline"]:
            raise Http404
        run = access.only_seen(Run.objects.filter(group=key)).order_by("created").last()
        title = full_name(key, run.workload if run else "")
        pods = run.pod_names.split()[:ROWS_A_PAGE] if run else []
        return page(request, "gone.html", status, title=title, pods=pods, **past)
    return page(
        request,
        "pod_group.html",
        status,
        group=group,
        actions=buttons(access, group),
        why=explain(access, group),
        names=in_reading_order({*group.min_resources, *group.allocated, *group.pending}),
        has_queue=Queue.objects.filter(name=group.queue).exists(),
        **past,
    )


def fit(request: HttpRequest) -> HttpResponse:
    access, found = access_of(request), None
    queue = request.GET.get("queue") or min(access.own, default="default")
    form = SizeForm(
        request.GET if "pods" in request.GET else None, initial={"queue": queue}, label_suffix=""
    )
    if form.is_valid():
        try:
            found = previews.fit(access, form.size)
        except ClusterError as error:
            form.add_error(None, f"There is no answer: {error}.")
    names = Queue.objects.values_list("name", flat=True)
    return page(
        request, "fit.html", ClusterStatus.objects.first(), form=form, fit=found, queue_names=names
    )


def find(request: HttpRequest) -> HttpResponse:
    """The first few of each kind, or with `kind` in the address, all of that one."""
    access, text = access_of(request), request.GET.get("q", "")
    found, kind, rows = search(access, text), request.GET.get("kind", ""), None
    sections = {each: getattr(found, each) for each in _FOUND_TITLES}
    if kind in sections:
        rows = paged(request, matches(access, text)[kind], ROWS_A_PAGE)
        sections, found.workloads = {kind: list(rows)}, workloads_of(rows)
    return page(
        request,
        "search.html",
        ClusterStatus.objects.first(),
        found=found,
        sections=[(each, _FOUND_TITLES[each], keys) for each, keys in sections.items() if keys],
        rows=rows,
    )


def _last_group_of(request: HttpRequest, job_key: str) -> str:
    """A Job's PodGroup is named after it, with its UID after that."""
    runs = Run.objects.filter(group__range=(f"{job_key}-", f"{job_key}-g")).order_by("-created")
    known = access_of(request).only_seen(runs).values_list("group", "workload")
    wanted = f"Job/{job_key.partition('/')[2]}"
    return next((key for key, workload in known if (workload or guessed(key)) == wanted), "")
