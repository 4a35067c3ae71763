from importlib.metadata import version

from django.conf import settings
from django.urls import path, re_path
from django.views.decorators.cache import cache_control
from django.views.decorators.gzip import gzip_page
from django.views.static import serve

from vcweb.dashboard import (
    account,
    capacity,
    changes,
    editing,
    job_actions,
    nodes,
    overview,
    queues,
    replays,
    usage,
    work,
    workflows,
)
from vcweb.mirror.models import Job, PodGroup
from vcweb.queues.job_actions import Action

_NUMBER = "(?P<number>[0-9]{1,18})"

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("capacity/", capacity.capacity, name="capacity"),
    path("new-queue/", editing.edit_queue, name="new-queue"),
    path("queues/<name>/", queues.queue, name="queue"),
    path("queues/<name>/edit/", editing.edit_queue, name="edit-queue"),
    path("queues/<name>/open/", editing.change_queue, {"verb": "open"}, name="open-queue"),
    path("queues/<name>/close/", editing.change_queue, {"verb": "close"}, name="close-queue"),
    path("queues/<name>/delete/", editing.change_queue, {"verb": "delete"}, name="delete-queue"),
    path("jobs/", work.jobs, name="jobs"),
    path("jobs/<namespace>/<name>/", work.job, name="job"),
    path("workflows/", workflows.workflows, name="workflows"),
    path("workflows/<kind>/<namespace>/<name>/", workflows.workflow, name="workflow"),
    path("pod-groups/", work.pod_groups, name="pod-groups"),
    path("pod-groups/<namespace>/<name>/", work.pod_group, name="pod-group"),
    *(
        path(
            f"{kind}s/<namespace>/<name>/{verb}/",
            job_actions.act,
            {"model": model, "verb": verb},
            name=f"{verb}-{kind}",
        )
        for kind, model in (("job", Job), ("pod-group", PodGroup))
        for verb in Action
    ),
    path("fit/", work.fit, name="fit"),
    path("search/", work.find, name="search"),
    path("nodes/", nodes.nodes, name="nodes"),
    path("nodes/<name>/", nodes.node, name="node"),
    path("usage/", usage.usage, name="usage"),
    path("changes/", changes.changes, name="changes"),
    re_path(f"^changes/{_NUMBER}/revert/$", changes.revert, name="revert"),
    path("replays/", replays.replays, name="replays"),
    re_path(f"^replays/{_NUMBER}/$", replays.replay, name="replay"),
    re_path(f"^replays/{_NUMBER}/delete/$", replays.delete, name="delete-replay"),
    path("tokens/", account.tokens, name="tokens"),
    re_path(f"^tokens/{_NUMBER}/revoke/$", account.revoke, name="revoke"),
    path("password/", account.password, name="password"),
    path(
        f"assets/plotly-{version('plotly')}.js",
        # Not through WhiteNoise, which would need a build step to compress these 5 MB.
        cache_control(private=True, max_age=365 * 86400, immutable=True)(gzip_page(serve)),
        {"document_root": settings.PLOTLY_SCRIPT.parent, "path": settings.PLOTLY_SCRIPT.name},
        name="plotly",
    ),
]
