"""The commands' flags."""

import os
from argparse import ArgumentParser
from importlib.metadata import version
from pathlib import Path

from vcweb.cli import values
from vcweb.cli.client_flags import JOB_ACTIONS, add_client_commands

COMMANDS = (
    *("demo", "serve", "web", "worker", "webhook", "migrate", "token"),
    *("doctor", "replay", "simulate", "validate"),
    *("explain", "queues", "jobs", "usage", *JOB_ACTIONS),
)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "vcweb",
        description="A batch scheduler for Kubernetes that shows its reasoning.",
        epilog="Django's commands work too, such as changepassword and createsuperuser; "
        "they use VCWEB_DATABASE_URL, or else the folder in VCWEB_DATA_DIR.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"vcweb {version('vcweb')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    demo = command("demo", "Run the dashboard on a simulated cluster.")
    _add_server_flags(
        demo, "keep users and the cluster here (default: keep nothing)", "the recommended one"
    )
    _add_files(demo, "objects to hold in place of the demo's own workload", required=False)

    serve = command("serve", "Observe or schedule a real cluster, and run the dashboard.")
    _add_server_flags(serve, values.DATA_DIR_HELP)
    _add_cluster_flags(serve)

    command("migrate", "Bring PostgreSQL up to date, and create admin the first time.")

    web = command("web", "Serve the dashboard and the API, on PostgreSQL and Redis.")
    _add_address(web)
    _add_kubeconfig(web)

    worker = command("worker", "Observe or schedule, or stand by, on PostgreSQL and Redis.")
    _add_configuration(worker)
    _add_cluster_flags(worker)
    _add_host(worker)
    worker.add_argument(
        "--health-port",
        type=values.port,
        metavar="PORT",
        default=os.environ.get("VCWEB_HEALTH_PORT") or None,
        help="serve /healthz and /readyz here (default: listen nowhere)",
    )

    _add_webhook_flags(command("webhook", "Refuse mistakes as they are submitted to the cluster."))

    _add_doctor_flags(command("doctor", "List what a move from Volcano, or back, would break."))

    add_client_commands(command)

    simulate = command("simulate", "Show what would run, given some nodes, queues and pods.")
    _add_files(simulate, "objects to schedule", required=True)
    _add_configuration(simulate)
    simulate.add_argument("-o", "--output", choices=["table", "json"], default="table")

    _add_replay_flags(command("replay", "Run a trace of jobs through the scheduler, and compare."))

    validate = command("validate", "Check manifests or a scheduler configuration.")
    validate.add_argument("files", nargs="+", metavar="FILE", help="a file, a folder of them, or -")

    token = command("token", "Print a new API token.")
    token.add_argument("user", metavar="USER")
    token.add_argument("--data-dir", type=Path, metavar="DIR", help=values.DATA_DIR_HELP)
    return parser


def _add_server_flags(parser: ArgumentParser, data_dir: str, *default_configuration: str) -> None:
    _add_address(parser)
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help=data_dir)
    _add_configuration(parser, *default_configuration)


def _add_webhook_flags(parser: ArgumentParser) -> None:
    _add_address(parser, "8443")
    _add_kubeconfig(parser)
    for flag, what in (("--tls-cert", "the serving certificate"), ("--tls-key", "its key")):
        parser.add_argument(
            flag, type=Path, metavar="FILE", required=True, help=f"{what}, read again if it changes"
        )
    parser.add_argument(
        "--own-user",
        dest="own_users",
        action="append",
        metavar="NAME",
        help="an account of vcweb's, whose writes pass untouched (may be repeated; default: the "
        "service accounts worker and web of the namespace vcweb)",
    )
    parser.add_argument(
        "--set-owner",
        action="store_true",
        help="set the owner label to the user who submits (default: take owners on trust)",
    )
    parser.add_argument(
        "--controller",
        dest="controllers",
        action="append",
        metavar="GLOB",
        help="with --set-owner, a user whose objects keep their parent's owner (may be repeated; "
        "default: every service account, and kube-controller-manager)",
    )


def _add_doctor_flags(parser: ArgumentParser) -> None:
    parser.set_defaults(schedule=False)
    _add_kubeconfig(parser)
    _add_configuration(parser, "the one in Volcano's ConfigMap")
    _add_config_map(parser)
    parser.add_argument(
        "--service-account",
        type=values.key,
        metavar="NAMESPACE/NAME",
        help="check this account's permissions (default: those of the kubeconfig)",
    )
    parser.add_argument(
        "--back",
        action="store_true",
        help="exit with 1 if the move back to Volcano is blocked (default: the move to vcweb)",
    )
    parser.add_argument("-o", "--output", choices=["table", "json"], default="table")


def _add_replay_flags(parser: ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help="a CSV, `sacct --parsable2` output, or -")
    _add_files(parser, "nodes, queues and network domains", required=True)
    parser.add_argument(
        "--columns",
        type=values.columns,
        default={},
        metavar="submit=A,duration=B,gpus=C,queue=D",
        help="the trace's headings; also estimate, model, owner, and start and end for duration",
    )
    parser.add_argument(
        "--scheduler-conf",
        dest="scheduler_confs",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="may be repeated, to compare several (default: the one that Volcano installs)",
    )
    parser.add_argument(
        "--estimates",
        type=values.factor,
        metavar="FACTOR",
        help="have each job state this many times its true run time (default: none is stated)",
    )
    parser.add_argument(
        "--topology",
        choices=["soft", "hard"],
        default="",
        help="give every job this network topology, limited to its ideal tier (default: none)",
    )
    parser.add_argument(
        "--submit-as-seconds",
        action="store_true",
        help="read submit times as seconds, even if they look like a spreadsheet's day numbers",
    )
    parser.add_argument("--skip-bad-rows", action="store_true", help="name them, and go on")
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML page")
    parser.add_argument("-o", "--output", choices=["table", "json"], default="table")


def _add_host(parser: ArgumentParser) -> None:
    host = os.environ.get("VCWEB_HTTP_HOST")
    parser.add_argument("--host", default=host or "127.0.0.1", help="default: %(default)s")


def _add_address(parser: ArgumentParser, default_port: str = "8000") -> None:
    _add_host(parser)
    # Not VCWEB_PORT: Kubernetes sets that for a Service named vcweb.
    port = os.environ.get("VCWEB_HTTP_PORT")
    parser.add_argument(
        "--port", type=values.port, default=port or default_port, help="default: %(default)s"
    )


def _add_kubeconfig(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--kubeconfig",
        type=Path,
        metavar="FILE",
        default=os.environ.get("VCWEB_KUBECONFIG") or None,
        help="default: KUBECONFIG, the pod's service account, or ~/.kube/config",
    )


def _add_config_map(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler-configmap",
        type=values.key,
        metavar="NAMESPACE/NAME",
        default=os.environ.get("VCWEB_SCHEDULER_CONFIGMAP") or None,
        help="use this ConfigMap in the cluster, in place of --scheduler-conf",
    )


def _add_cluster_flags(parser: ArgumentParser) -> None:
    _add_kubeconfig(parser)
    _add_config_map(parser)
    parser.add_argument(
        "--schedule",
        action="store_true",
        help="be the cluster's scheduler, under the name volcano (default: observe beside Volcano)",
    )
    parser.add_argument(
        "--volcano-metrics",
        type=values.url,
        metavar="URL",
        default=os.environ.get("VCWEB_VOLCANO_METRICS") or None,
        help="while observing, show Volcano's own deserved from its scheduler's /metrics",
    )


def _add_configuration(parser: ArgumentParser, default: str = "the one it installs") -> None:
    parser.add_argument(
        "--scheduler-conf",
        type=Path,
        metavar="FILE",
        default=os.environ.get("VCWEB_SCHEDULER_CONF") or None,
        help=f"Volcano's configuration, bare or in its ConfigMap (default: {default})",
    )


def _add_files(parser: ArgumentParser, purpose: str, *, required: bool) -> None:
    parser.add_argument(
        "-f",
        "--filename",
        dest="files",
        action="append",
        required=required,
        metavar="FILE",
        help=f"{purpose}: a YAML or JSON file, a folder of them, or - (may be repeated)",
    )
