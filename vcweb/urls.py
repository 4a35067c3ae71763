from django.conf import settings
from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import include, path

from vcweb import failures, health
from vcweb.accounts.views import SignIn
from vcweb.api.metrics import Metrics

handler500 = failures.server_error

urlpatterns = [
    path("", include("vcweb.dashboard.urls")),
    path("api/", include("vcweb.api.urls")),
    path("admin/", admin.site.urls),
    path("login/", SignIn.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("metrics", Metrics.as_view()),
    path("healthz", health.healthz),
    path("readyz", health.readyz),
]
if settings.OIDC_NAME:
    urlpatterns.append(path("oidc/", include("vcweb.accounts.oidc")))
