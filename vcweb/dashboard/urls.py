from django.urls import path

from vcweb.dashboard import assets, editing, views

urlpatterns = [
    path("", views.overview, name="overview"),
    path("capacity/", views.capacity, name="capacity"),
    path("new-queue/", editing.edit_queue, name="new-queue"),
    path("queues/<name>/", views.queue, name="queue"),
    path("queues/<name>/edit/", editing.edit_queue, name="edit-queue"),
    path("queues/<name>/open/", editing.change_queue, {"verb": "open"}, name="open-queue"),
    path("queues/<name>/close/", editing.change_queue, {"verb": "close"}, name="close-queue"),
    path("queues/<name>/delete/", editing.change_queue, {"verb": "delete"}, name="delete-queue"),
    path("jobs/", views.jobs, name="jobs"),
    path("jobs/<namespace>/<name>/", views.job, name="job"),
    path("pod-groups/", views.pod_groups, name="pod-groups"),
    path("pod-groups/<namespace>/<name>/", views.pod_group, name="pod-group"),
    path("nodes/", views.nodes, name="nodes"),
    path(f"assets/plotly-{assets.PLOTLY_VERSION}.js", assets.plotly_script, name="plotly"),
]
