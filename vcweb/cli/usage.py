"""`vcweb usage`: hours allocated, by queue and owner."""

from argparse import Namespace

from scheduler_core.objects.units import label, plain
from vcweb.cli.client import api_at
from vcweb.cli.inputs import note
from vcweb.cli.terminal import print_columns, print_json

_HOURS = ("hours", "within_deserved", "borrowed")


def run(options: Namespace) -> None:
    filters = {name: getattr(options, name) for name in ("resource", "queue", "since", "until")}
    with api_at(options) as api:
        uses = [
            use for use in api.rows("usage/", **filters) if options.owner in (None, use["owner"])
        ]
    if options.output == "json":
        print_json(uses)
        return
    first = options.since or "30 days"
    note(f"Hours allocated, {first} up to {options.until or 'today'} (UTC).")
    rows = (
        [
            use["queue"],
            use["owner"] or "-",
            label(use["resource"]),
            *(plain(use[h]) for h in _HOURS),
        ]
        for use in uses
    )
    print_columns(["Queue", "Owner", "Resource", *_HOURS], rows)
