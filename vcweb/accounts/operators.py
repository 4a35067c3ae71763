"""Lets operators into the Django admin: to queues, users and roles, and to nothing else."""

from typing import Any, cast

from django.contrib import admin
from django.contrib.auth.backends import BaseBackend
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.utils.decorators import method_decorator

from vcweb.accounts.models import Role
from vcweb.accounts.views import SignIn

_EVERYTHING = ("view", "add", "change", "delete")
_PERMISSIONS = {
    *(f"mirror.{verb}_queue" for verb in _EVERYTHING),
    *(f"accounts.{verb}_role" for verb in _EVERYTHING),
    *(f"auth.{verb}_user" for verb in ("view", "add", "change")),
}


class OperatorPermissions(BaseBackend):
    """A backend that signs no one in."""

    def get_user_permissions(self, user_obj: Any, obj: Any = None) -> set[str]:
        return _PERMISSIONS if _is_operator(user_obj) else set()

    def has_module_perms(self, user_obj: Any, app_label: str) -> bool:
        return any(each.startswith(f"{app_label}.") for each in self.get_user_permissions(user_obj))


class AdminSite(admin.AdminSite):
    site_header = site_title = "vcweb admin"

    def has_permission(self, request: HttpRequest) -> bool:
        return super().has_permission(request) or _is_operator(request.user)

    @method_decorator(login_not_required)
    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """Django's own form has no limit on guesses, and is shown for ever to whom it refuses."""
        if request.user.is_authenticated and not self.has_permission(request):
            raise PermissionDenied("Only operators may use the admin.")
        return cast(HttpResponse, SignIn.as_view()(request))


def _is_operator(user: Any) -> bool:
    if not hasattr(user, "has_operator_role"):  # one page asks dozens of times
        roles = Role.objects.filter(user_id=user.pk, kind=Role.Kind.OPERATOR)
        user.has_operator_role = user.is_active and roles.exists()
    return bool(user.has_operator_role)
