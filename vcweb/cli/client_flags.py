"""The flags of the commands that use the REST API."""

import os
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

from vcweb.cli.values import DATA_DIR_HELP, key, url

JOB_ACTIONS = {
    "hold": "Keep a job that waits from starting.",
    "release": "Let a held job take its turn again.",
    "priority": "Give a job another PriorityClass.",
    "cancel": "Terminate a Volcano Job.",
}


def add_client_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    explain = _reading(command("explain", "Say why a job waits, or what became of it."))
    explain.add_argument("key", type=key, metavar="NAMESPACE/NAME", help="a workload, or a pod")

    queues = _reading(command("queues", "List the queues, with their shares and what they hold."))
    queues.add_argument("--resource", help="default: the cluster's first device, or else cpu")
    queues.add_argument("--parent", metavar="QUEUE", help="only its children")
    queues.add_argument("--state", type=str.capitalize, choices=["Open", "Closing", "Closed"])
    queues.add_argument("--search", metavar="TEXT", help="part of the name")

    jobs = _reading(command("jobs", "List the work that waits or runs."))
    jobs.add_argument("-q", "--queue", help="with the queues below it")
    jobs.add_argument("-n", "--namespace")
    jobs.add_argument("--owner")
    phases = ["Pending", "Inqueue", "Running", "Unknown", "Completed"]
    jobs.add_argument("--phase", type=str.capitalize, choices=phases)
    jobs.add_argument("--waiting", action="store_true", help="only what has a cause")
    jobs.add_argument("--search", metavar="TEXT", help="part of its name, or of a pod's")

    usage = _reading(command("usage", "List the hours allocated, by queue and owner."))
    usage.add_argument("--resource", help="default: the most contended")
    usage.add_argument("-q", "--queue", help="with the queues below it")
    usage.add_argument("--owner")
    usage.add_argument("--since", metavar="YYYY-MM-DD", help="default: 29 days before --until")
    usage.add_argument("--until", metavar="YYYY-MM-DD", help="default: today, in UTC")

    for name, summary in JOB_ACTIONS.items():
        action = command(name, summary)
        action.add_argument("key", type=key, metavar="NAMESPACE/NAME")
        if name == "priority":
            action.add_argument("priority_class", metavar="CLASS")
        action.add_argument("--reason", default="", help="for the change log")
        _add_server(action, "the vcweb to ask, with the token in VCWEB_TOKEN", required=True)


def _reading(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help=DATA_DIR_HELP)
    purpose = "ask this vcweb, with the token in VCWEB_TOKEN, in place of reading a data folder"
    _add_server(parser, purpose, required=False)
    parser.add_argument("-o", "--output", choices=["table", "json"], default="table")
    return parser


def _add_server(parser: ArgumentParser, purpose: str, *, required: bool) -> None:
    default = os.environ.get("VCWEB_SERVER") or None
    parser.add_argument(
        "--server",
        type=url,
        metavar="URL",
        default=default,
        required=required and not default,
        help=f"{purpose} (default: VCWEB_SERVER)",
    )
