from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularAPIView
from rest_framework.routers import SimpleRouter

from vcweb.api import views

router = SimpleRouter()
router.register("queues", views.QueueViewSet, "api-queue")
router.register("nodes", views.NodeViewSet, "api-node")

urlpatterns = [
    path("v1/", include(router.urls)),
    path("v1/pod-groups/", views.PodGroupList.as_view()),
    path("v1/pod-groups/<str:namespace>/<str:name>/", views.PodGroupDetail.as_view()),
    path("v1/jobs/", views.JobList.as_view()),
    path("v1/jobs/<str:namespace>/<str:name>/", views.JobDetail.as_view()),
    path("v1/evictions/", views.EvictionList.as_view()),
    path("v1/cluster/", views.ClusterDetail.as_view()),
    re_path("^v1/", views.NoSuchRoute.as_view()),
    path("schema/", SpectacularAPIView.as_view(), name="schema"),
    path("docs/", views.Docs.as_view(), name="api-docs"),
]
