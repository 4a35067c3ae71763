"""The `VCWEB_…` variables that have a syntax. A mistake is named, and no secret is repeated."""

import os
import re
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit

import environ

from scheduler_core.errors import InputError
from scheduler_core.objects.quotas import OWNER_LABEL

# redis-py's own patience is many times a session's period.
REDIS_TIMEOUTS = {"socket_connect_timeout": 1, "socket_timeout": 2}
_POSTGRESQL_OPTIONS = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 5}
_ROLE = r"=\s*(?:(operator)|(member|manager)\s*:\s*([a-z0-9.-]+))"


def postgresql() -> dict[str, Any] | None:
    if not (url := _url("DATABASE_URL", "postgres", "postgresql")):
        return None
    database: dict[str, Any] = environ.Env.db_url_config(url.geturl())
    return database | {
        "ENGINE": "vcweb.postgresql",
        "OPTIONS": _POSTGRESQL_OPTIONS | database.get("OPTIONS", {}),
        "CONN_MAX_AGE": 600,
        "CONN_HEALTH_CHECKS": True,
        # Such a cursor outlives its transaction, which behind a pooler the connection does not.
        "DISABLE_SERVER_SIDE_CURSORS": True,
    }


def redis_url() -> str:
    """With TLS, it says whether to verify, because Celery would otherwise not."""
    if not (url := _url("REDIS_URL", "redis", "rediss")):
        return ""
    options = dict(parse_qsl(url.query))
    if url.scheme == "redis":
        if any(name.startswith("ssl_") for name in options):
            raise InputError("VCWEB_REDIS_URL has TLS options; start it with rediss://")
        return url.geturl()
    # Celery takes a word that it does not know for "none".
    check = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if check not in ("required", "optional", "none"):
        raise InputError("VCWEB_REDIS_URL has an unknown ssl_cert_reqs; use required or none")
    for name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
        if name in options and not os.access(options[name], os.R_OK):
            raise InputError(f"VCWEB_REDIS_URL names a file in {name} that cannot be read")
    return url._replace(query=urlencode(options | {"ssl_cert_reqs": check})).geturl()


def public_url() -> SplitResult | None:
    url = _url("PUBLIC_URL", "https", "http")
    if url and url.path.strip("/"):
        raise InputError("VCWEB_PUBLIC_URL has a path; give vcweb a host name of its own")
    return url


def whole_number(name: str, default: int, least: int, most: int) -> int:
    text = _text(name) or str(default)
    if not (re.fullmatch("[0-9]{1,9}", text) and least <= int(text) <= most):
        raise InputError(f"VCWEB_{name} is {text!r}; use a whole number from {least} to {most}")
    return int(text)


def switch(name: str) -> bool:
    if (text := _text(name).lower() or "false") not in ("true", "false"):
        raise InputError(f"VCWEB_{name} is {text!r}; use true or false")
    return text == "true"


def lease_namespace() -> str:
    return _text("LEASE_NAMESPACE") or "kube-system"


def discovery_config_map() -> str:
    """The ConfigMap that says which node labels give network domains, as NAMESPACE/NAME."""
    key = _text("DISCOVERY_CONFIGMAP") or "volcano-system/volcano-controller-configmap"
    if not re.fullmatch("[a-z0-9-]{1,63}/[a-z0-9.-]{1,253}", key):
        raise InputError(f"VCWEB_DISCOVERY_CONFIGMAP is {key!r}; write NAMESPACE/NAME")
    return key


def owner_label() -> str:
    return _text("OWNER_LABEL") or OWNER_LABEL


def log_formatter() -> str:
    if (style := _text("LOG_FORMAT").lower() or "plain") not in ("plain", "json"):
        raise InputError(f"VCWEB_LOG_FORMAT is {style!r}; use plain or json")
    return f"vcweb.config.logs.{style.capitalize()}"


def oidc_provider() -> dict[str, Any] | None:
    if not (issuer := _url("OIDC_ISSUER", "https", "http")):
        return None
    if not _text("OIDC_CLIENT_ID"):
        raise InputError("VCWEB_OIDC_ISSUER is set; set VCWEB_OIDC_CLIENT_ID too")
    scopes = _text("OIDC_SCOPES").replace(",", " ").split() or ["profile"]
    return {
        "provider_id": "sso",
        "name": _text("OIDC_NAME") or "single sign-on",
        "client_id": _text("OIDC_CLIENT_ID"),
        "secret": _text("OIDC_CLIENT_SECRET"),
        "settings": {
            "server_url": issuer.geturl().rstrip("/"),
            "oauth_pkce_enabled": True,
            "scope": sorted({"openid", *scopes}),
        },
    }


def oidc_roles(text: str) -> list[tuple[str, str, str]]:
    """Group, kind and queue. Commas do not separate rules, since an LDAP group's name has them."""
    roles = []
    for rule in filter(None, map(str.strip, re.split(r"[;\n]", text))):
        found = re.fullmatch(rf"(.+?)\s*{_ROLE}", rule, re.IGNORECASE)
        if not found or re.search(rf"{_ROLE}[,\s]", found[1], re.IGNORECASE):
            raise InputError(
                f"VCWEB_OIDC_ROLES cannot be read at {rule!r}; write GROUP=operator, "
                "GROUP=member:QUEUE or GROUP=manager:QUEUE, with semicolons between"
            )
        roles.append((found[1], (found[2] or found[3]).lower(), found[4] or ""))
    return roles


def _text(name: str) -> str:
    return os.environ.get(f"VCWEB_{name}", "").strip()


def _url(name: str, *schemes: str) -> SplitResult | None:
    if not (text := _text(name)):
        return None
    try:
        url = urlsplit(text)
        # A database may be on a Unix socket, and so have no host.
        if url.scheme in schemes and url.port != 0 and (url.hostname or name == "DATABASE_URL"):
            return url
    except ValueError:
        pass
    raise InputError(
        f"VCWEB_{name} is no address; start it with {schemes[0]}://, "
        "and percent-encode signs such as / and # in a password"
    )
