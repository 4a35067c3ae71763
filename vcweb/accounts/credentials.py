"""Secrets are random, shown once, and stored only as hashes."""

import hashlib
import secrets

from django.contrib.auth.models import User

from vcweb.accounts.models import ApiToken

FIRST_USER = "admin"


def create_first_user(password: str = "") -> str | None:
    """The new password, or None if this is not the first start."""
    if User.objects.exists():
        return None
    password = password or secrets.token_hex(12)
    User.objects.create_superuser(FIRST_USER, password=password)
    return password


def issue_token(user: User, name: str = "") -> str:
    token = f"vcw_{secrets.token_urlsafe(32)}"
    ApiToken.objects.create(user=user, name=name, digest=_digest(token))
    return token


def stored_token(token: str) -> ApiToken:
    return ApiToken.objects.get(digest=_digest(token))


def owner_of(token: str) -> User | None:
    return User.objects.filter(api_tokens__digest=_digest(token), is_active=True).first()


def _digest(token: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would buy nothing.
    return hashlib.sha256(token.encode()).hexdigest()
