"""Why a job waits, and what became of it."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from statistics import median, quantiles
from typing import Any

import msgspec
from django.db.models import F, Q

from scheduler_core.objects.pod_group import Phase
from scheduler_core.objects.quantity import PODS
from scheduler_core.objects.units import count, duration, figure, phrase
from scheduler_core.objects.wire import Json
from scheduler_core.reporting.gates import Gate, Passage, passages
from scheduler_core.reporting.report import Code, DomainFigures, Estimate, Sums, Verdict
from vcweb.answers.holders import Holder, holders_in
from vcweb.mirror.history import Moment, Run
from vcweb.mirror.models import ClusterStatus, Job, PodGroup
from vcweb.mirror.timelines import size_of
from vcweb.mirror.tree import subtree
from vcweb.mirror.upkeep import TIMELINES_KEPT_S
from vcweb.mirror.workloads import full_name, workloads_of
from vcweb.queues.access import Access

_MOST_HOLDERS = 8
_MOST_WAITS = 500
_MOST_MOMENTS = 300
_CLUSTER_WIDE = (Code.OVERCOMMIT, Code.NODE_FIT, Code.NO_DOMAIN)


class Waits(msgspec.Struct):
    """From submission to start, of the queue's latest groups of about the same size."""

    jobs: int
    median_s: float
    p90_s: float


class Ending(msgspec.Struct):
    group: str  # empty if it is hidden, or another scheduler's
    queue: str
    at: datetime


class Start(msgspec.Struct):
    """An estimate: when the room that is held for it is free, if the pods there end as stated."""

    at: datetime
    nodes: int
    pods: int
    last_to_end: list[Ending]


class Explanation(msgspec.Struct):
    text: str
    verdict: Verdict | None = None
    message: str = ""
    code: str = ""
    resource: str | None = None
    sums: Sums | None = None
    gates: dict[Gate, Passage] = {}
    rejections: dict[str, int] = {}
    in_the_way: list[str] = []
    holders: list[Holder] = []
    place_in_line: int | None = None
    past_waits: Waits | None = None
    estimated_start: Start | None = None
    is_estimate: bool = False
    volcano_says: str = ""
    held_by: str = ""
    workload: str = ""  # KIND/NAME
    workloads: dict[str, str] = {}  # of the other groups that are named here
    domains: DomainFigures | None = None


class Line(msgspec.Struct):
    at: datetime
    text: str


def in_the_way(access: Access, cause: Json) -> list[str]:
    """With its queue in the place of a group that the person may not see."""
    queues = cause.get("queues_of", {})
    names = (
        n if "/" not in n or access.sees(queues.get(n, "")) else queues.get(n)
        for n in cause["in_the_way"]
    )
    return list(dict.fromkeys(filter(None, names)))


def explain(access: Access, subject: Job | PodGroup) -> Explanation:
    cause: Any = subject.cause
    name = full_name(subject.key, subject.workload)
    if not cause:
        text = f"{name} is {subject.phase}, and waits for nothing."
        return Explanation(text, workload=subject.workload)
    group = subject.pod_group if isinstance(subject, Job) else subject
    observing = ClusterStatus.objects.filter(mode="observe").exists()
    admitted = group is not None and group.phase != Phase.PENDING
    own, owner = (group.key, group.owner) if group else ("", subject.owner)
    answer = about(access, cause, owner, admitted=admitted, own=own)
    answer.is_estimate, answer.workload = observing, subject.workload
    answer.held_by = group.held_by if group else ""
    if group and observing:
        answer.volcano_says = group.condition
    if group and answer.verdict is Verdict.WAIT and group.placed < max(group.min_member, 1):
        answer.place_in_line, answer.past_waits = _place(group), _past_waits(group)
        answer.estimated_start = _start(access, group) if group.estimate else None
    if start := answer.estimated_start:
        answer.workloads |= workloads_of(each.group for each in start.last_to_end)
    first, *rest = _lines(answer)
    answer.text = "\n".join([first, f"This is about {name}, in queue {subject.queue}.", *rest])
    return answer


def about(access: Access, cause: Json, owner: str, *, admitted: bool, own: str = "") -> Explanation:
    """Explain a cause of this owner's group, whose key is `own` if it exists."""
    code, resource, obstacles = Code(cause["code"]), cause["resource"], in_the_way(access, cause)
    sums = msgspec.convert(cause.get("sums"), Sums | None)
    holders = []
    if resource and code in _CLUSTER_WIDE and resource != PODS:
        holders = holders_in(access, None, resource, _MOST_HOLDERS, but=own)
    elif resource and sums and obstacles and code is not Code.NODE_GROUP_LIMIT:
        queues = subtree([sums.queue] if sums.queue else obstacles)
        only = owner if code is Code.OWNER_CAPABILITY else None
        holders = holders_in(access, queues, resource, _MOST_HOLDERS, but=own, owner=only)
    answer = Explanation(
        "",
        Verdict(cause.get("verdict", Verdict.WAIT)),
        cause["message"],
        code.value,
        resource,
        sums,
        passages(code, admitted=admitted),
        cause.get("rejections", {}),
        obstacles,
        holders,
        workloads=workloads_of(obstacles),
        domains=msgspec.convert(cause.get("domains"), DomainFigures | None),
    )
    answer.text = "\n".join(_lines(answer))
    return answer


def timeline(access: Access, key: str) -> list[Line]:
    """The latest first."""
    if not key:  # which is also how a hidden victim reads
        return []
    moments = access.only_seen(Moment.objects.filter(group=key)).order_by("-at", "-id")
    lines = [Line(datetime.fromtimestamp(m.at, UTC), m.text) for m in moments[:_MOST_MOMENTS]]
    for each in access.evictions().filter(victim=key).values()[:_MOST_MOMENTS]:
        winner = full_name(each["winner"], each["for_workload"]) if each["winner"] else "a job"
        cause = (
            f"for {winner} in queue {each['for_queue']}"
            if each["for_queue"]
            else "for a job not known"
        )
        what = "Evicted whole" if each["whole"] else f"Lost {count(len(each['pods']), 'pod')}"
        lines.append(Line(each["at"], f"{what}, by {each['rule']}, {cause}."))
    return sorted(lines, key=lambda line: line.at, reverse=True)


def _start(access: Access, group: PodGroup) -> Start:
    at, nodes, pods, last = msgspec.structs.astuple(msgspec.convert(group.estimate, Estimate))
    endings = [
        Ending(
            each.group * access.sees(each.queue), each.queue, datetime.fromtimestamp(each.at, UTC)
        )
        for each in last
    ]
    return Start(datetime.fromtimestamp(at, UTC), nodes, pods, endings)


def _place(group: PodGroup) -> int:
    older = Q(created__lt=group.created) | Q(created=group.created, key__lt=group.key)
    ahead = Q(rank__lt=group.rank) | (Q(rank=group.rank) & older)
    waiting = PodGroup.objects.filter(queue=group.queue, cause__verdict=Verdict.WAIT.value)
    return waiting.filter(ahead, placed__lt=F("min_member")).count() + 1


def _past_waits(group: PodGroup) -> Waits | None:
    size, since = size_of(group.min_resources or group.pending), time.time() - TIMELINES_KEPT_S
    runs = Run.objects.filter(queue=group.queue, size=size, started__gte=since).order_by("-started")
    waits = [
        max(w, 0) for w in runs.values_list(F("started") - F("created"), flat=True)[:_MOST_WAITS]
    ]
    if not waits:
        return None
    p90 = quantiles(waits, n=10, method="inclusive")[-1] if waits[1:] else waits[0]
    return Waits(len(waits), median(waits), p90)


def _lines(answer: Explanation) -> Iterator[str]:
    estimate = " (vcweb's estimate)" * answer.is_estimate
    yield f"{(answer.verdict or '').capitalize()}{estimate}: {answer.message}"
    if answer.held_by:
        yield f"Held by: {answer.held_by}."
    if answer.volcano_says:
        yield f"Volcano says: {answer.volcano_says}"
    yield f"Gates: {'; '.join(f'{gate} {passage}' for gate, passage in answer.gates.items())}."
    if answer.in_the_way:
        names = (full_name(n, answer.workloads[n]) if "/" in n else n for n in answer.in_the_way)
        yield f"In the way: {', '.join(names)}."
    for each in answer.holders:
        who = "other schedulers' pods" if each.other_schedulers else "other jobs"
        who = f"jobs in queue {each.queue}" if each.queue else who
        who = full_name(each.group, each.workload or "") if each.group else who
        resource = answer.resource or ""
        reserved = f" ({figure(resource, each.inqueue)} only reserved)" if each.inqueue else ""
        yield f"  {phrase(resource, each.allocated + each.inqueue)}{reserved}: {who}"
    if start := answer.estimated_start:
        basis = f"{count(start.pods, 'pod')} on {count(start.nodes, 'node')}"
        moment = f"{start.at:%Y-%m-%d %H:%M} UTC"
        yield f"Estimated start: {moment}, going by the stated run times of {basis}."
    if answer.place_in_line:
        yield f"It is about number {answer.place_in_line} in its queue; a smaller job may pass it."
    if waits := answer.past_waits:
        spans = f"{duration(waits.median_s)} at the median, and {duration(waits.p90_s)} at the 90th"
        yield f"Lately, {count(waits.jobs, 'job')} of its size waited {spans} percentile."
