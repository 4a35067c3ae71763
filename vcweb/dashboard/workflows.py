"""The pages about CronJobs, JobFlows and JobTemplates, for those who may see them."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from scheduler_core.objects.kinds import WORKFLOWS
from vcweb.dashboard.page import ROWS_A_PAGE, page, paged
from vcweb.mirror.filters import WorkflowFilter
from vcweb.mirror.models import ClusterStatus, Job, Queue, Workflow
from vcweb.queues.access import access_of


def workflows(request: HttpRequest) -> HttpResponse:
    found = WorkflowFilter(request.GET, access_of(request).only_seen(Workflow.objects.all()))
    return page(
        request,
        "workflows.html",
        ClusterStatus.objects.first(),
        workflows=paged(request, found.qs, ROWS_A_PAGE),
        errors=found.errors,
        queue_names=Queue.objects.values_list("name", flat=True),
        kinds=sorted(kind.title for kind in WORKFLOWS),
    )


def workflow(request: HttpRequest, kind: str, namespace: str, name: str) -> HttpResponse:
    access = access_of(request)
    seen = access.only_seen(Workflow.objects.all())
    row = get_object_or_404(seen, key=f"{kind}/{namespace}/{name}")
    steps = paged(request, access.steps(row), ROWS_A_PAGE)
    jobs = access.only_seen(Job.objects.select_related("pod_group"))
    by_key = jobs.in_bulk([step["job"] for step in steps])
    return page(
        request,
        "workflow.html",
        ClusterStatus.objects.first(),
        workflow=row,
        steps=steps,
        rows=[(step, by_key.get(step["job"])) for step in steps],
    )
