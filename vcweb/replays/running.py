"""Turns recorded runs into jobs, and plays them twice."""

import os
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial

import msgspec
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from scheduler_core.admission.queues import explicit, to_patch
from scheduler_core.configuration import read_policy
from scheduler_core.objects.amounts import (
    Numbers,
    from_whole_gpus,
    only_models,
    read_amounts,
    without_device_keys,
    without_models,
)
from scheduler_core.objects.hyper_node import HyperNode
from scheduler_core.objects.kinds import read_any_queue
from scheduler_core.objects.node import Node
from scheduler_core.objects.quantity import GPU_MODEL, is_device_key
from scheduler_core.objects.queue import ROOT, Queue
from scheduler_core.objects.shape import Shape
from scheduler_core.objects.topology import TopologyField
from scheduler_core.objects.units import count
from scheduler_core.objects.wire import Json, decode, key_of, merge_patch
from scheduler_core.replay.replayer import replay
from scheduler_core.replay.results import spread_of
from scheduler_core.replay.scenario import Job, scenario_of, shape_for
from scheduler_core.reporting.report import DomainName
from vcweb.mirror import models
from vcweb.mirror.history import Replay, Run
from vcweb.mirror.storing import plain

BEFORE, AFTER = "As it is", "With the edits"
_TELL_EVERY_S = 1.0


class CancelledError(Exception):
    pass


def runs_within(days: int) -> QuerySet[Run]:
    """Those that were there at some time in the span."""
    since = (timezone.now() - timedelta(days=days)).timestamp()
    return Run.objects.exclude(Q(gone__lt=since) | Q(ended__lt=since))


def edited(document: Json, edit: Json) -> Queue:
    patch = to_patch(explicit(read_any_queue(document), edit, replace=False))
    return read_any_queue(merge_patch(document, patch))


def carry_out(number: int) -> None:
    with suppress(CancelledError, Replay.DoesNotExist):
        _Runner(Replay.objects.get(pk=number)).run()


class _Runner:
    def __init__(self, asked: Replay) -> None:
        self._asked = asked
        self._model_label = read_policy(asked.baseline.encode()).gpu_model_label
        self._parent, self._next_word = os.getppid(), 0.0

    def run(self) -> None:
        asked, results = self._asked, {}
        self._tell(0, 0)
        (jobs, notes), nodes, network = self._jobs(), _nodes(), _network()
        if not jobs:
            self._store(error="No job on record ran in that time.")
            return
        before = list(map(read_any_queue, asked.queues))
        after = [edited(each, asked.edits.get(key_of(each), {})) for each in asked.queues]
        sides = (BEFORE, before, asked.baseline), (AFTER, after, asked.configuration)
        for side, (name, queues, configuration) in enumerate(sides):
            scenario = scenario_of(nodes, queues, jobs, asked.resource, notes, self._model_label)
            scenario = scenario._replace(network=network)
            policy = read_policy((configuration or asked.baseline).encode())
            results[name] = replay(scenario, policy, partial(self._tell, side))
        # As text, since PostgreSQL keeps no order of keys.
        outcome = msgspec.json.encode(results).decode()
        notes = plain([*scenario.notes, *policy.warnings])
        self._store(progress=1, outcome=outcome, notes=notes, recorded=self._recorded_waits())

    def _jobs(self) -> tuple[list[Job], list[str]]:
        jobs, now, unfinished, with_devices = [], time.time(), 0, 0
        runs = runs_within(self._asked.days)
        for run in (
            runs.filter(parts__isnull=False).order_by("created", "started", "uid").iterator()
        ):
            parts = tuple((self._shape(requests), pods) for requests, pods in run.parts or ())
            duration = max((run.ended or run.gone or now) - (run.started or now), 0)
            about = run.run_time, run.priority, run.group.partition("/")[0], run.owner
            topology = decode(run.topology, TopologyField).read() if run.topology else None
            jobs.append(Job(run.created, duration, run.queue, parts, *about, topology))
            self._tell(0, 0)
            unfinished += not (run.ended or run.gone)
            with_devices += any(is_device_key(name) for each, _ in run.parts or () for name in each)
        notes = [
            "It uses today's usable nodes. Of each job it knows the size, but no placement rule."
        ]
        if any(shape.constraints.required for job in jobs for shape, _ in job.parts):
            notes.append("Each job keeps to the GPU model that it ran on.")
        if any(job.topology for job in jobs):
            notes.append("Each job keeps its network topology, and has no sub-groups.")
        if with_devices:
            notes.append(
                f"Slices of cards and claimed devices, which {count(with_devices, 'job')} had, "
                "count only as GPUs. A node's cards are one pool, so parts fit more easily than "
                "they did, and limits on vGPU resources and device classes do not apply."
            )
        if unfinished:
            notes.append(f"Still running, and taken to end now: {count(unfinished, 'job')}.")
        if unknown := runs.filter(parts__isnull=True).count():
            notes.append(f"Left out, since no start is on record: {count(unknown, 'job')}.")
        return jobs, notes

    def _shape(self, stored: Numbers) -> Shape:
        requests = {name: round(amount) for name, amount in from_whole_gpus(stored).items()}
        models = [name.removeprefix(GPU_MODEL) for name in only_models(requests)]
        return shape_for(without_device_keys(without_models(requests)), self._model_label, models)

    def _recorded_waits(self) -> Json:
        """From submission to first start, by queue. Root has them all."""
        waits: dict[str, list[float]] = {}
        runs = runs_within(self._asked.days).filter(parts__isnull=False)
        for queue, wait in runs.values_list("queue", F("started") - F("created")).iterator():
            for name in {queue, ROOT}:
                waits.setdefault(name, []).append(max(wait, 0))
        return {name: msgspec.to_builtins(spread_of(each)) for name, each in waits.items()}

    def _tell(self, side: int, part: float) -> None:
        if time.monotonic() >= self._next_word:
            self._next_word = time.monotonic() + _TELL_EVERY_S
            self._store(progress=min((side + part) / 2, 0.99))  # 1 says that it is done

    def _store(self, **fields: object) -> None:
        """It stops once its row has been deleted, or its worker has gone."""
        row = Replay.objects.filter(pk=self._asked.pk)
        if os.getppid() != self._parent or not row.update(heard=timezone.now(), **fields):
            raise CancelledError


def _nodes() -> list[Node]:
    return [
        Node(row.name, read_amounts(row.allocatable, "allocatable"), row.labels, ready=True)
        for row in models.Node.objects.filter(state=models.Node.State.READY)
    ]


def _network() -> list[HyperNode]:
    nodes: dict[DomainName, list[str]] = {}
    for name, domains in models.Node.objects.exclude(domains={}).values_list("name", "domains"):
        for domain in models.path_of(domains):
            nodes.setdefault(domain, []).append(name)
    return [HyperNode(d.name, "", d.tier, d.kind, tuple(names)) for d, names in nodes.items()]
