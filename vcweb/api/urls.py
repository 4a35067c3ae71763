from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularAPIView
from rest_framework.routers import SimpleRouter

from vcweb.api import answers, job_actions, replays, tokens, views
from vcweb.queues.job_actions import Action

router = SimpleRouter()
router.register("queues", views.QueueViewSet, "api-queue")
router.register("nodes", views.NodeViewSet, "api-node")
router.register("changes", views.ChangeViewSet, "api-change")
router.register("replays", replays.ReplayViewSet, "api-replay")
router.register("tokens", tokens.TokenViewSet, "api-token")

urlpatterns = [
    path("v1/", include(router.urls)),
    path("v1/pod-groups/", views.PodGroupList.as_view()),
    path("v1/pod-groups/<str:namespace>/<str:name>/", views.PodGroupDetail.as_view()),
    path("v1/jobs/", views.JobList.as_view()),
    path("v1/jobs/<str:namespace>/<str:name>/", views.JobDetail.as_view()),
    path("v1/workflows/", views.WorkflowList.as_view()),
    path("v1/workflows/<str:kind>/<str:namespace>/<str:name>/", views.WorkflowDetail.as_view()),
    path("v1/evictions/", views.EvictionList.as_view()),
    path("v1/jobs/<str:namespace>/<str:name>/explanation/", answers.JobExplanation.as_view()),
    path(
        "v1/pod-groups/<str:namespace>/<str:name>/explanation/", answers.GroupExplanation.as_view()
    ),
    path("v1/pod-groups/<str:namespace>/<str:name>/timeline/", answers.Timeline.as_view()),
    *(
        path(f"v1/{kind}/<str:namespace>/<str:name>/{verb}/", view.as_view(verb=verb))
        for kind, view in (("jobs", job_actions.JobAction), ("pod-groups", job_actions.GroupAction))
        for verb in Action
    ),
    path("v1/queues/<str:name>/holders/", answers.Holders.as_view()),
    path("v1/queues/<str:name>/history/", answers.History.as_view()),
    path("v1/fit/", answers.Fit.as_view()),
    path("v1/reservations/", answers.Reservations.as_view()),
    path("v1/fragmentation/", answers.Fragmentation.as_view()),
    path("v1/map/", answers.Map.as_view()),
    path("v1/usage/", answers.Usage.as_view()),
    path("v1/usage/csv/", answers.UsageCsv.as_view(), name="usage-csv"),
    path("v1/waits/", answers.Waits.as_view()),
    path("v1/search/", answers.Search.as_view()),
    path("v1/cluster/", views.ClusterDetail.as_view()),
    re_path("^v1/", views.NoSuchRoute.as_view()),
    path("schema/", SpectacularAPIView.as_view(), name="schema"),
    path("docs/", views.Docs.as_view(), name="api-docs"),
]
