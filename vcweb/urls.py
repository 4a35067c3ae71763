from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path

from vcweb import health
from vcweb.api.metrics import Metrics

admin.site.site_header = admin.site.site_title = "vcweb admin"

urlpatterns = [
    path("", include("vcweb.dashboard.urls")),
    path("api/", include("vcweb.api.urls")),
    path("admin/", admin.site.urls),
    path("login/", LoginView.as_view(template_name="login.html"), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("metrics", Metrics.as_view()),
    path("healthz", health.healthz),
    path("readyz", health.readyz),
]
