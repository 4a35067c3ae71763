"""The pages that hold, release, reprioritise and cancel a job."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect

from scheduler_core.errors import ClusterError
from scheduler_core.objects.units import plain
from vcweb.answers.editing import outcome_of
from vcweb.dashboard.page import page
from vcweb.mirror.models import ClusterStatus, Job, PodGroup
from vcweb.mirror.workloads import full_name
from vcweb.queues import job_actions
from vcweb.queues.access import Access, access_of
from vcweb.queues.forms import ReasonForm
from vcweb.queues.job_actions import Action, Work
from vcweb.queues.service import InvalidEditError

# For each action: its button, its participle, and what it means.
_WORDS = {
    Action.HOLD: ("Hold", "held", "It keeps its place, and does not start until it is released."),
    Action.RELEASE: ("Release", "released", "It takes its turn again."),
    Action.PRIORITY: (
        "Change priority",
        "given that priority",
        "Its queue serves a higher priority first.",
    ),
    Action.CANCEL: ("Cancel job", "cancelled", "Its pods are deleted, and it cannot be resumed."),
}


class PriorityForm(ReasonForm):
    priority_class = forms.ChoiceField()
    field_order = ["priority_class", "reason"]

    def __init__(self, data: QueryDict | None, current: str) -> None:
        super().__init__(data, initial={"priority_class": current}, label_suffix="")
        field: Any = self.fields["priority_class"]
        classes = job_actions.priority_classes()
        named = [(each.key, f"{each.key} ({plain(each.value)})") for each in classes]
        field.choices = [("", "Choose one"), *named]
        field.help_text = "" if classes else "This cluster has no PriorityClass for jobs."


def buttons(access: Access, work: Work) -> list[tuple[str, str]]:
    """The title and the address of each action that a job's page offers."""
    url = work.get_absolute_url()
    return [(_WORDS[each][0], f"{url}{each}/") for each in job_actions.offered(access, work)]


def act(
    request: HttpRequest, model: type[Job | PodGroup], namespace: str, name: str, verb: Action
) -> HttpResponse:
    """Asks for a reason, and then acts."""
    access = access_of(request)
    seen: Any = access.only_seen(model.objects.all())
    work = job_actions.subject_of(get_object_or_404(seen, key=f"{namespace}/{name}"))
    job_actions.require_actor(access, work)
    title, (button, done, meaning) = full_name(work.key, work.workload), _WORDS[verb]
    data = request.POST if request.method == "POST" else None
    form = ReasonForm(data, label_suffix="")
    try:
        if verb is Action.PRIORITY:
            form = PriorityForm(data, work.priority_class)
        if form.is_valid():
            job_actions.act(access, work, verb, **form.cleaned_data)
            messages.success(request, f"{title} was {done}.")
            return redirect(work)
    except (ClusterError, InvalidEditError, PermissionDenied) as error:
        refusal = f"{outcome_of(error, done)}: {str(error).rstrip('.')}."
    else:
        refusal = ""
    by_hand = verb is Action.CANCEL and not job_actions.can_be_cancelled(work)
    return page(
        request,
        "confirm.html",
        ClusterStatus.objects.first(),
        question=f"{button}: {title}",
        meaning=meaning,
        button=button,
        is_dangerous=verb is Action.CANCEL,
        command=work.kubectl_delete if by_hand else "",
        refusal=refusal,
        form=form,
        back=work.get_absolute_url(),
    )
