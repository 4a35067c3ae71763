from django.urls import path, re_path

from vcweb.dashboard import assets, editing, records, replays, views, work, workflows

_NUMBER = "(?P<number>[0-9]{1,18})"

urlpatterns = [
    path("", views.overview, name="overview"),
    path("capacity/", views.capacity, name="capacity"),
    path("new-queue/", editing.edit_queue, name="new-queue"),
    path("queues/<name>/", views.queue, name="queue"),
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
    path("fit/", work.fit, name="fit"),
    path("search/", work.find, name="search"),
    path("nodes/", views.nodes, name="nodes"),
    path("usage/", records.usage, name="usage"),
    path("changes/", records.changes, name="changes"),
    re_path(f"^changes/{_NUMBER}/revert/$", records.revert, name="revert"),
    path("replays/", replays.replays, name="replays"),
    re_path(f"^replays/{_NUMBER}/$", replays.replay, name="replay"),
    re_path(f"^replays/{_NUMBER}/delete/$", replays.delete, name="delete-replay"),
    path("tokens/", records.tokens, name="tokens"),
    re_path(f"^tokens/{_NUMBER}/revoke/$", records.revoke, name="revoke"),
    path(f"assets/plotly-{assets.PLOTLY_VERSION}.js", assets.plotly_script, name="plotly"),
]
