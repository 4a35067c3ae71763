from django.conf import settings
from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import include, path

from vcweb.accounts.views import SignIn
from vcweb.api.metrics import Metrics
from vcweb.http import errors, health

handler500 = errors.server_error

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
