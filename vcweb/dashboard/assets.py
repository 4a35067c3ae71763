"""Plotly's script, from its installed package: compressed once, and cached for good."""

import gzip
from functools import cache
from importlib.metadata import version
from importlib.resources import files

from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.vary import vary_on_headers

PLOTLY_VERSION = version("plotly")


@cache_control(private=True, max_age=365 * 86400, immutable=True)
@vary_on_headers("Accept-Encoding")
def plotly_script(request: HttpRequest) -> HttpResponse:
    content_type = "text/javascript; charset=utf-8"
    if "gzip" not in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(gzip.decompress(_compressed()), content_type)
    return HttpResponse(_compressed(), content_type, headers={"Content-Encoding": "gzip"})


def plotly_source() -> bytes:
    return (files("plotly") / "package_data/plotly.min.js").read_bytes()


@cache
def _compressed() -> bytes:
    return gzip.compress(plotly_source(), 6)
