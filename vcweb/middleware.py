"""What Django 5.2 does not do for every request by itself."""

from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port

Handler = Callable[[HttpRequest], HttpResponse]

# Plotly injects style elements, so inline styles are allowed. Inline scripts are not.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_MONITORED = ("/metrics", "/healthz", "/readyz")


def monitored_by_address(get_response: Handler) -> Handler:
    """Lets scrapes and probes past `ALLOWED_HOSTS` when they ask for an IP address.

    No one can list a pod's address beforehand. The list guards against DNS rebinding, which needs a
    name, and against false links, of which these routes make none.
    """

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path_info in _MONITORED:
            host, _ = split_domain_port(request.META.get("HTTP_HOST", ""))
            with suppress(ValueError):
                ip_address(host.strip("[]"))
                request.META["HTTP_HOST"] = "localhost"
        return get_response(request)

    return middleware


def content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers["Content-Security-Policy"] = _POLICY
        return response

    return middleware


def without_nul(get_response: Handler) -> Handler:
    """No name holds one, and PostgreSQL cannot even be asked about it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        request.path_info = request.path_info.replace("\0", "\ufffd")
        query = request.META.get("QUERY_STRING", "")
        request.META["QUERY_STRING"] = query.replace("%00", "%EF%BF%BD")
        return get_response(request)

    return middleware
