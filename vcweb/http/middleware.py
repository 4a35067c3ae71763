"""What Django 5.2 does not do for every request by itself."""

from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, JsonResponse
from django.http.request import split_domain_port

Handler = Callable[[HttpRequest], HttpResponse]

# Plotly injects style elements, so inline styles are allowed. Inline scripts are not.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
LONGEST_SEARCH = 1000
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


def short_searches(get_response: Handler) -> Handler:
    """No name is as long, and a database refuses a far longer pattern."""

    def middleware(request: HttpRequest) -> HttpResponse:
        for field in ("q", "search"):
            if len(request.GET.get(field, "")) > LONGEST_SEARCH:
                message = f"search for {LONGEST_SEARCH:,} characters at most"
                if request.path_info.startswith("/api/"):
                    return JsonResponse({field: [message]}, status=400)
                return HttpResponseBadRequest(f"{message.capitalize()}.", content_type="text/plain")
        return get_response(request)

    return middleware


def without_nul(get_response: Handler) -> Handler:
    """No name holds one, and PostgreSQL cannot even be asked about it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        request.path_info = request.path_info.replace("\0", "\ufffd")
        query = request.META.get("QUERY_STRING", "")
        request.META["QUERY_STRING"] = query.replace("%00", "%EF%BF%BD")
        return get_response(request)

    return middleware
