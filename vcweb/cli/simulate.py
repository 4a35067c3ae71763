"""`vcweb simulate`."""

import gc
import time
from argparse import Namespace

from scheduler_core.framework.policy import Policy
from scheduler_core.objects.times import to_timestamp
from scheduler_core.objects.wire import Json
from scheduler_core.reporting.report import Report
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.loading import load, moment_of
from scheduler_core.simulation.simulation import Simulation
from vcweb.cli.inputs import load_configuration, load_manifests, note
from vcweb.cli.terminal import print_json
from vcweb.config.collector import collect_rarely
from vcweb.config.environment import owner_label


def run(options: Namespace) -> None:
    policy = load_configuration(options.scheduler_conf).policy
    simulation, notes, timing = first_session(options.files, policy)
    report = simulation.settle()

    for text in (*notes, *report.warnings, *report.private_warnings):
        note(text)
    pods = {key: pod.node or None for key, pod in sorted(simulation.scheduler.state.pods.items())}
    if options.output == "json":
        result = {"pods": pods, **_to_json(report), "timing": timing}
        print_json(result)
    else:
        from vcweb.cli.tables import print_report

        print_report(report, simulation.scheduler.state)


def first_session(
    files: list[str], policy: Policy
) -> tuple[Simulation, list[str], dict[str, float]]:
    began = time.perf_counter()
    gc.disable()  # loading makes millions of objects and no garbage; collecting doubles its time
    try:
        manifests = load_manifests(files)
        cluster = SimulatedCluster(moment_of(manifests, time.time()))
        notes = load(cluster, manifests)
        simulation = Simulation(cluster, policy, owner_label())
    finally:
        gc.enable()
    collect_rarely()
    loaded = time.perf_counter()
    simulation.session()
    timing = {"load_s": loaded - began, "first_session_s": time.perf_counter() - loaded}
    return simulation, notes, timing


def _to_json(report: Report) -> Json:
    figures = ("deserved", "allocated", "inqueue", "pending", "capability", "budget")
    about = ("rule", "group", "queue", "whole", "pods", "for_group", "for_queue")
    return {
        "evicted": sorted({pod for each in report.evictions.values() for pod in each.pods}),
        "evictions": [
            {field: getattr(each, field) for field in about} for each in report.evictions.values()
        ],
        "pod_groups": {
            key: {
                "phase": group.phase,
                "workload": group.workload,
                "cause": group.cause.to_json() if group.cause else None,
                "held_room": group.held_room,
                "topology": group.topology,
            }
            for key, group in sorted(report.groups.items())
            if group
        },
        "jobs": {
            key: {"phase": job.phase, "pod_group": job.pod_group or None, "message": job.message}
            for key, job in sorted(report.jobs.items())
            if job
        },
        "workflows": {
            key: {
                "state": workflow.state,
                "message": workflow.message,
                "next_run": workflow.next_run and to_timestamp(workflow.next_run),
                "steps": workflow.steps,
            }
            for key, workflow in sorted(report.workflows.items())
            if workflow
        },
        "queues": {
            name: {figure: getattr(queue.figures, figure) for figure in figures}
            for name, queue in report.queues.items()
        },
        "overcommit": report.overcommit,
        "warnings": report.warnings + report.private_warnings,
    }
