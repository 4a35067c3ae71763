"""A person's own tokens and password."""

import secrets
from typing import Any

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from vcweb.accounts.credentials import issue_token
from vcweb.accounts.forms import TokenForm
from vcweb.accounts.limits import Limit
from vcweb.accounts.models import ApiToken
from vcweb.dashboard.page import page
from vcweb.mirror.models import ClusterStatus

_USED_FORMS = "used-token-forms"
_MOST_REMEMBERED = 20
_GUESSES = Limit("password-changes", 10, 300)


@never_cache
def tokens(request: HttpRequest) -> HttpResponse:
    user: Any = request.user
    form, secret = TokenForm(request.POST if request.method == "POST" else None), None
    if form.is_valid():
        # The reply shows the secret, so it cannot be a redirect, and a reload sends the form again.
        nonce, used = form.cleaned_data["nonce"], request.session.get(_USED_FORMS, [])
        if nonce and nonce in used:
            messages.info(request, "That token has been made already, and is not shown again.")
            return redirect("tokens")
        request.session[_USED_FORMS] = [*used, nonce][-_MOST_REMEMBERED:]
        secret = issue_token(user, form.cleaned_data["name"])
    if not form.errors:
        form = TokenForm(initial={"nonce": secrets.token_hex(8)})
    own = ApiToken.objects.filter(user=user).order_by("-id")
    return page(
        request, "tokens.html", ClusterStatus.objects.first(), form=form, secret=secret, tokens=own
    )


@require_POST
def revoke(request: HttpRequest, number: int) -> HttpResponse:
    get_object_or_404(ApiToken, pk=number, user=request.user).delete()
    messages.success(request, "The token was revoked.")
    return redirect("tokens")


@sensitive_post_parameters()
def password(request: HttpRequest) -> HttpResponse:
    user: Any = request.user
    data = request.POST if request.method == "POST" else None
    if data is not None and not _GUESSES.allows(user.pk):
        messages.error(request, "Too many attempts. Try again in five minutes.")
        data = None
    form = PasswordChangeForm(user, data, label_suffix="")
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        messages.success(request, "Your password was changed. Your API tokens still work.")
        return redirect("password")
    return page(request, "password.html", ClusterStatus.objects.first(), form=form)
