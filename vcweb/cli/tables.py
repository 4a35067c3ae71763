"""Reports, findings and replays as tables for a terminal."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from rich.table import Table

from scheduler_core.objects.quantity import is_device_key, is_gpu_model
from scheduler_core.objects.queue import ROOT
from scheduler_core.objects.times import to_timestamp
from scheduler_core.objects.units import count, figure, in_reading_order, label, plain, span
from scheduler_core.replay.results import Result, Summary, side_by_side
from scheduler_core.reporting.report import Finding, GroupReport, Report, WorkflowReport
from scheduler_core.state.cluster import ClusterState
from vcweb.cli.terminal import new_console, table_of

MOST_GROUPS = 100
_MOST_NODES = 4


def print_report(report: Report, state: ClusterState) -> None:
    console = new_console()
    groups = sorted(filter(None, report.groups.values()), key=lambda g: (not g.cause, g.key))
    console.print(_queues(report), _budget(report))
    if groups:
        console.print(_groups(groups[:MOST_GROUPS], state))
    if len(groups) > MOST_GROUPS:
        console.print(f"{count(len(groups) - MOST_GROUPS, 'more pod group')}; -o json lists all.")
    if workflows := [each for _, each in sorted(report.workflows.items()) if each]:
        console.print(_workflows(workflows[:MOST_GROUPS]))
    if evictions := list(report.evictions.values()):
        names = {group.key: _named(group) for group in groups}
        rows = (
            [
                names.get(e.group, e.group),
                e.rule,
                names.get(e.for_group, e.for_group),
                plain(len(e.pods)),
            ]
            for e in evictions[:MOST_GROUPS]
        )
        console.print(table_of("Evicted", ["Group", "Rule", "For"], ["Pods"], rows))
    placed = sum(bool(pod.node) for pod in state.pods.values())
    waiting = sum(bool(group.cause) for group in groups)
    console.print(
        f"{plain(placed)} of {count(len(state.pods), 'pod')} placed; "
        f"{plain(waiting)} of {count(len(groups), 'pod group')} waiting."
    )


def print_findings(move: str, findings: Sequence[Finding]) -> None:
    console = new_console()
    if not findings:
        console.print(f"Nothing stands in the way of {move}.")
        return
    rows = (["Blocker" if f.blocks else "Warning", f.subject, f.message] for f in findings)
    console.print(table_of(f"For {move}", ["", "What", "Why"], [], rows))


def print_waits(results: Mapping[str, Result]) -> None:
    """Several configurations stand side by side."""
    console, first = new_console(), next(iter(results.values()))
    rows = (
        [
            name,
            plain(r.overall.finished),
            f"{r.utilisation:.0%}",
            *_waits(r.overall),
            plain(r.evictions),
            plain(r.lost_hours),
        ]
        for name, r in results.items()
    )
    title = f"{count(first.overall.jobs, 'job')} on {count(first.capacity, 'GPU')}"
    waits = ["Mean wait", "Median", "99th", "Longest"]
    console.print(
        table_of(
            title,
            ["Configuration"],
            ["Finished", "Utilisation", *waits, "Evictions", "Lost GPU-hours"],
            rows,
        )
    )
    rows = (
        [
            name,
            plain(c.gangs),
            f"{c.in_ideal_tier:.1%}",
            f"{c.in_ideal_tier_by_hours:.1%}",
            f"{c.racks_per_gang:.2f}",
        ]
        for name, r in results.items()
        if (c := r.topology)
    )
    if any(each.topology for each in results.values()):
        figures = ["Gangs", "In their ideal tier", "By GPU-hours", "Racks for each"]
        console.print(table_of("", ["Configuration"], figures, rows))
    shown = slice(None, None, 3 if len(results) > 1 else 1)
    if len(results) > 1:
        waits = [f"{name}\n{wait}" for name in results for wait in waits[shown]]
    for heading, parts in (
        ("Queue", [each.by_queue for each in results.values()]),
        ("GPUs", [each.by_size for each in results.values()]),
        ("GPU model", [each.by_model for each in results.values()]),
    ):
        if not any(parts):
            continue
        rows = (
            [
                key,
                plain(summaries[0].jobs),
                plain(summaries[0].hours),
                *(wait for each in summaries for wait in _waits(each)[shown]),
            ]
            for key, summaries in side_by_side(parts).items()
        )
        console.print(table_of("", [heading], ["Jobs", "GPU-hours", *waits], rows))


def _waits(summary: Summary) -> list[str]:
    waits = summary.waited
    return [
        span(s) if summary.finished else "-" for s in (waits.mean, waits.p50, waits.p99, waits.max)
    ]


def _queues(report: Report) -> Table:
    rows = []
    for name, queue in report.queues.items():
        f = queue.figures
        parts = (f.deserved, f.allocated, f.inqueue, f.pending)
        counted = (r for part in parts for r in part if r in f.steps or not is_device_key(r))
        resources = in_reading_order({*counted, *f.capability})
        for position, r in enumerate(resources if name != ROOT else ()):
            capability = figure(r, f.capability[r]) if r in f.capability else "unlimited"
            figures = [figure(r, part.get(r, 0)) for part in parts]
            has_a_share = f.is_judged_by(r) and (r in f.steps or not is_device_key(r))
            figures[0] = figures[0] if report.divides and has_a_share else "-"
            rows.append(["" if position else name, label(r), *figures, capability])
    numbers = ["Deserved", "Allocated", "Inqueue", "Pending", "Capability"]
    return table_of("Queues", ["Queue", "Resource"], numbers, rows)


def _budget(report: Report) -> Table:
    overcommit, allocatable = report.overcommit, report.totals.allocatable
    rows = [
        [
            label(r),
            *(
                figure(r, part.get(r, 0))
                for part in (allocatable, overcommit.used, overcommit.inqueue)
            ),
            figure(r, overcommit.budget[r]) if overcommit.factor else "unlimited",
        ]
        for r in in_reading_order(allocatable)
        if not (is_gpu_model(r) or is_device_key(r))
    ]
    title = f"Cluster (overcommit factor {overcommit.factor:g})" if overcommit.factor else "Cluster"
    return table_of(title, ["Resource"], ["Allocatable", "Used", "Inqueue", "Budget"], rows)


def _groups(groups: Iterable[GroupReport], state: ClusterState) -> Table:
    rows = []
    for group in groups:
        nodes = sorted(
            Counter(p.node for p in state.groups[group.key].pods.values() if p.node).items()
        )
        where = [f"{node} x{n}" if n > 1 else node for node, n in nodes[:_MOST_NODES]]
        where += [f"and {len(nodes) - _MOST_NODES} more"] * (len(nodes) > _MOST_NODES)
        why = group.cause.message if group.cause else ""
        placed = f"{group.placed} of {group.pods} (min {group.min_member})"
        rows.append([_named(group), group.queue, group.phase, placed, ", ".join(where), why])
    return table_of(
        "Pod groups", ["Group", "Queue", "Phase", "Placed", "On", "Why it waits"], [], rows
    )


def _named(group: GroupReport) -> str:
    """As kubectl would name what was submitted, unless that is the PodGroup itself."""
    kind, _, name = group.workload.partition("/")
    return group.key if kind == "PodGroup" else f"{group.key.partition('/')[0]}/{name} ({kind})"


def _workflows(workflows: Iterable[WorkflowReport]) -> Table:
    rows = []
    for each in workflows:
        kind, _, name = each.key.partition("/")
        next_run = f"Its next run is at {to_timestamp(each.next_run)}." if each.next_run else ""
        rows.append([name, kind, each.state, f"{each.message} {next_run}".strip()])
    return table_of("Workflows", ["Workflow", "Kind", "State", "How it stands"], [], rows)
