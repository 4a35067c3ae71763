"""Signing in with a password."""

import unicodedata
from typing import Any

from django.conf import settings
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse

from vcweb.accounts.limits import Limit

# The first is by address too, so that a stranger's guesses do not at once lock a person out.
_FROM_ONE_PLACE = Limit("sign-in-from", 5, 300)
_FOR_ONE_NAME = Limit("sign-in-as", 50, 300)
_FOR_ANY_NAME = Limit("sign-ins", 100, 60)


class SignIn(LoginView):
    template_name = "login.html"

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(**context, provider=settings.OIDC_NAME)

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        name = unicodedata.normalize("NFKC", request.POST.get("username", "").strip())
        address = request.META.get("REMOTE_ADDR")
        limits = (
            (_FOR_ANY_NAME, [address]),
            (_FROM_ONE_PLACE, [name, address]),
            (_FOR_ONE_NAME, [name]),
        )
        if not all(limit.allows(*who) for limit, who in limits):
            return refusal(request, "Too many attempts. Try again in five minutes.", 429)
        reply = super().post(request, *args, **kwargs)
        for limit, who in limits[1:] if reply.status_code == 302 else ():
            limit.forgive(*who)
        return reply


def refusal(request: HttpRequest, reason: str, status: int) -> HttpResponse:
    """The form again, with nothing checked."""
    view = SignIn()
    view.setup(request)
    context = view.get_context_data(form=view.get_form_class()(request), refusal=reason)
    return view.render_to_response(context, status=status)
