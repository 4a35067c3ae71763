"""`vcweb doctor`: what a move between Volcano and vcweb would break or change. It only reads."""

import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from scheduler_core.doctor import blocker, examine, warning
from scheduler_core.errors import (
    ClusterError,
    InputError,
    NotFoundError,
    RefusedError,
    UnavailableError,
)
from scheduler_core.framework.policy import Policy
from scheduler_core.objects.changes import Listed
from scheduler_core.objects.kinds import WATCHED, Kind
from scheduler_core.objects.units import count
from scheduler_core.reporting.report import Finding
from scheduler_core.scheduler import Scheduler
from scheduler_core.state.cluster import ClusterState
from vcweb.cli.joining import WorkerSetup
from vcweb.cli.terminal import print_json
from vcweb.cluster.kubernetes.connection import Connection
from vcweb.cluster.kubernetes.lists import list_records
from vcweb.cluster.kubernetes.permissions import (
    NODE_LOCK,
    SCHEDULING,
    Permission,
    by_effect,
    lock_warnings,
    missing,
)
from vcweb.cluster.kubernetes.preflight import unreachable
from vcweb.cluster.kubernetes.survey import survey_kinds
from vcweb.config.environment import lease_namespace
from vcweb.engine.lease import SCHEDULERS_LEASE

_MOVES = {"to-vcweb": "the move to vcweb", "back": "the move back to Volcano"}
_BIND = Permission("create", Kind.POD, "binding")
# Whoever has neither is an observer, and was never meant to schedule.
_SCHEDULERS_ONLY = {_BIND, Permission("patch", Kind.POD, "status")}


def run(options: Namespace) -> None:
    findings = _findings(options)
    move = "back" if options.back else "to-vcweb"
    blockers = sum(each.blocks and each.move == move for each in findings)
    if options.output == "json":
        result = {"move": move, "blockers": blockers, "findings": findings}
        print_json(result)
    else:
        from vcweb.cli.tables import print_findings

        for each, title in _MOVES.items():
            print_findings(title, [finding for finding in findings if finding.move == each])
    if blockers:
        raise InputError(f"{_MOVES[move]} has {count(blockers, 'blocker')}")


def _findings(options: Namespace) -> list[Finding]:
    joining = WorkerSetup(options)
    connection, is_named = joining.connect(), bool(options.scheduler_configmap)
    try:
        findings = survey_kinds(connection)
        policy = joining.configuration(must_exist=is_named).policy
        findings += [
            *_of_permissions(connection, options.service_account, policy),
            *_of_objects(connection, policy),
        ]
    except UnavailableError as error:
        raise unreachable(error) from None
    except (ClusterError, msgspec.DecodeError) as error:
        raise InputError(
            f"cannot examine {connection.host} ({error}); check the kubeconfig and its permissions"
        ) from None
    return sorted(findings, key=lambda finding: finding.order)


def _of_objects(connection: Connection, policy: Policy) -> list[Finding]:
    scheduler, now = Scheduler(policy, lambda _: None, ClusterState(observing=True)), time.time()
    for kind in WATCHED:
        with suppress(NotFoundError, RefusedError):  # the survey has said so
            scheduler.apply([Listed(kind, list_records(connection, kind)[0])], now)
    scheduler.state.reconcile(now)
    return examine(scheduler)


def _of_permissions(
    connection: Connection, service_account: str | None, policy: Policy
) -> Iterator[Finding]:
    lease = f"{lease_namespace()}/{SCHEDULERS_LEASE}"
    lacking = missing(connection, SCHEDULING, lease, service_account)
    subject = f"ServiceAccount {service_account}" if service_account else "These credentials"
    if not service_account and _SCHEDULERS_ONLY.issubset(lacking):
        message = (
            f"They are not a scheduler's: they lack {count(len(lacking), 'permission')}, such as "
            f"to {_BIND}. deploy/schedule grants those; check its account with --service-account."
        )
        yield warning("MissingPermission", subject, message)
        return
    for effect, sentence in by_effect(lacking).items():
        report = warning if effect else blocker
        yield report("MissingPermission", subject, f"{sentence} Apply deploy/scheduler-role.yaml.")
    if policy.card_sharing and policy.card_sharing[0].locks_nodes:
        for sentence in lock_warnings(missing(connection, NODE_LOCK, lease, service_account)):
            yield warning("MissingPermission", subject, sentence)
