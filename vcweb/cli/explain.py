"""`vcweb explain`: asks a server, or reads a data folder as an operator."""

import os
from argparse import Namespace
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import msgspec

from scheduler_core.errors import InputError
from vcweb.cli.database import opened_database


class _Reply(msgspec.Struct):
    text: str


def run(options: Namespace) -> None:
    text = _ask(options.server, options.key) if options.server else _read(options.key)
    if text is None:
        raise InputError(
            f"there is no Job or PodGroup {options.key} that you may see; check its name"
        )
    print(text)


def _read(key: str) -> str | None:
    with opened_database():
        from django.contrib.auth.models import User

        from vcweb.answers.waiting import explain
        from vcweb.mirror.models import Job, PodGroup
        from vcweb.queues.access import Access

        subject = Job.objects.filter(key=key).first() or PodGroup.objects.filter(key=key).first()
        # Whoever can read the folder can make any token, so there is nothing to hide from them.
        return explain(Access(User(is_superuser=True)), subject).text if subject else None


def _ask(server: str, key: str) -> str | None:
    if not (token := os.environ.get("VCWEB_TOKEN", "").strip()):
        raise InputError("set VCWEB_TOKEN to an API token; make one under Tokens in the dashboard")
    for kind in ("jobs", "pod-groups"):
        try:
            request = Request(f"{server.rstrip('/')}/api/v1/{kind}/{quote(key)}/explanation/")
            request.add_unredirected_header("Authorization", f"Bearer {token}")
            with urlopen(request, timeout=30) as reply:
                return msgspec.json.decode(reply.read(), type=_Reply).text
        except HTTPError as error:
            if error.code != 404:
                raise InputError(f"{server} answered {error.code}; check VCWEB_TOKEN") from None
        except (OSError, HTTPException, ValueError, msgspec.DecodeError) as error:
            reason = getattr(error, "reason", type(error).__name__)
            raise InputError(f"cannot ask {server} ({reason}); check --server") from None
    return None
