"""What a group's timeline says of each change, in the light of what came before."""

from collections.abc import Iterator

from scheduler_core.objects.amounts import Numbers
from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.quantity import GPU, MEMORY
from scheduler_core.objects.topology import NetworkTopology
from scheduler_core.objects.units import in_reading_order
from scheduler_core.reporting.report import Cause, GroupReport
from vcweb.mirror.history import Run
from vcweb.mirror.rows import owner_of

MOST_MOMENTS = 200  # of causes, for one run
_MOST_POD_NAMES = 2000
_AT_FIRST = {
    Phase.PENDING: "Went back to wait for admission.",
    Phase.INQUEUE: "Admitted.",
    Phase.UNKNOWN: "Fell below its minimum.",
    Phase.COMPLETED: "Finished.",
    Phase.RUNNING: "Started.",
}


def size_of(numbers: Numbers) -> str:
    """Its scarcest resource, to the next power of two. Parts of a GPU are one size."""
    name = next(iter(in_reading_order(numbers)), MEMORY)
    if name == GPU and numbers[name] < 1:
        return f"{name} part"
    return f"{name} {max(round(numbers.get(name, 0)) - 1, 0).bit_length()}"


def new_run(group: GroupReport) -> Run:
    about = {"uid": group.uid, "group": group.key, "queue": group.queue, "created": group.created}
    return Run(**about, moments=0, owner="", workload="", pod_names="", noted=0)


def news_of(run: Run, group: GroupReport, now: float) -> list[tuple[float, str]]:
    """The moments since the run was brought up to date. None is dated before an earlier one."""
    moments = []
    for at, text in _news(run, group, now):
        run.noted = max(at, run.noted)
        moments.append((run.noted, text))
    return moments


def advance(run: Run, group: GroupReport, now: float) -> bool:
    """Bring the run up to date. True if something is new that no moment tells of."""
    before = run.workload, run.pod_names, run.admitted, run.parts is None
    run.queue, run.phase, run.workload = group.queue, group.phase.value, group.workload
    run.size = size_of(group.min_resources or group.pending or group.allocated)
    if run.started is None:
        run.started = group.started
    if run.started and run.parts is None and group.parts:
        run.parts, run.priority, run.run_time = group.parts, group.priority, group.run_time
        run.owner = owner_of("", group.labels)
        if group.topology:
            run.topology = NetworkTopology(group.topology.highest_tier).to_json()
    run.ended = (run.ended or now) if group.phase is Phase.COMPLETED else None
    is_admitted = group.phase is not Phase.PENDING and not group.lapsed
    run.admitted = (run.admitted or min(now, group.started or now)) if is_admitted else None
    names = dict.fromkeys([*run.pod_names.split(), *group.pod_names])
    run.pod_names = " ".join(list(names)[-_MOST_POD_NAMES:])
    return before != (run.workload, run.pod_names, run.admitted, run.parts is None)


def _news(run: Run, group: GroupReport, now: float) -> Iterator[tuple[float, str]]:
    has_run = run.started is not None
    if not run.phase:
        yield group.created, f"Submitted to queue {group.queue}."
    if group.phase != (run.phase or Phase.PENDING):
        first_start = group.phase is Phase.RUNNING and not has_run
        yield (first_start and group.started) or now, _of_phase(run, group)
    if (cause := group.cause) and cause.condition != run.cause:
        run.cause = cause.condition
        if run.moments < MOST_MOMENTS:
            run.moments += 1
            yield now, _of_cause(cause, group, has_run=has_run or group.started is not None)


def _of_phase(run: Run, group: GroupReport) -> str:
    if run.started is not None and group.phase is Phase.INQUEUE:
        return "Needs more pods placed to go on." if group.placed else "Was admitted again."
    if run.started is not None and group.phase is Phase.RUNNING:
        return "Has its minimum running again."
    return _AT_FIRST[group.phase]


def _of_cause(cause: Cause, group: GroupReport, *, has_run: bool) -> str:
    if not has_run:
        return cause.condition
    return f"{'Some of its pods wait' if group.placed else 'It waits again'}. {cause.brief}"
