"""Signing in through an OpenID Connect provider, whose groups become roles each time."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.signals import user_logged_in
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.providers.openid_connect import views
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.db import transaction
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.urls import path
from requests import RequestException

from vcweb.accounts.models import Role
from vcweb.accounts.views import refusal

log = logging.getLogger(__name__)


class Accounts(DefaultAccountAdapter):  # type: ignore[misc]
    def respond_user_inactive(self, request: HttpRequest, user: User) -> HttpResponse:
        return refusal(request, "Your account here has been turned off. Ask an operator.", 403)

    def add_message(self, *args: Any, **kwargs: Any) -> None:
        """That one is signed in is plain to see."""


class Identities(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """A person is the provider's `sub`, and never an account with the same name or address."""
        sociallogin.email_addresses = []
        if not sociallogin.is_existing:
            sociallogin.user.email = ""

    def on_authentication_error(self, request: HttpRequest, provider: Any, **about: Any) -> None:
        log.warning(
            "A sign-in through the provider failed: %r",
            about.get("exception") or about.get("error"),
        )
        reason = f"Signing in with {settings.OIDC_NAME} did not succeed. Try again."
        raise ImmediateHttpResponse(refusal(request, reason, 401))


@receiver(user_logged_in)
def _follow_groups(user: User, sociallogin: Any = None, **_: object) -> None:
    if sociallogin:
        data = sociallogin.account.extra_data
        claims = data.get("id_token", {}) | data.get("userinfo", {})
        groups = claims.get(settings.OIDC_GROUPS_CLAIM) or []
        grant_roles(user, groups if isinstance(groups, list) else [groups])


@transaction.atomic
def grant_roles(user: User, groups: Iterable[object]) -> None:
    """Roles that were given by hand stay."""
    Role.objects.filter(user=user, from_provider=True).delete()
    for group, kind, queue in settings.OIDC_ROLES:
        if group in groups:
            Role.objects.get_or_create(
                user=user, kind=kind, queue=queue, defaults={"from_provider": True}
            )


def _guarded(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @login_not_required
    def guarded(request: HttpRequest, provider_id: str) -> HttpResponse:
        try:
            return view(request, provider_id)
        except RequestException as error:
            log.warning("Could not reach the sign-in provider: %s", error)
            return refusal(request, f"{settings.OIDC_NAME} does not answer.", 503)

    return guarded


urlpatterns = [
    path("<provider_id>/login/", _guarded(views.login), name="openid_connect_login"),
    path("<provider_id>/callback/", _guarded(views.callback), name="openid_connect_callback"),
]
