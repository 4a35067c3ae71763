"""Checks a request for a replay, stores it, and sends its task."""

from collections.abc import Iterator, Mapping

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from kombu.exceptions import OperationalError
from redis import RedisError

from scheduler_core.admission.queues import Problem, check_edit
from scheduler_core.configuration import read_policy
from scheduler_core.errors import ConflictError, InputError, UnavailableError
from scheduler_core.objects.kinds import Kind, read_any_queue
from scheduler_core.objects.quantity import CPU
from scheduler_core.objects.units import in_reading_order
from scheduler_core.objects.wire import Json, key_of
from vcweb.cluster import current_cluster
from vcweb.mirror.changes import lock_queues
from vcweb.mirror.history import DAY_S, Replay
from vcweb.mirror.models import ClusterStatus
from vcweb.mirror.storing import storable
from vcweb.mirror.upkeep import TIMELINES_KEPT_S
from vcweb.queues.access import Access
from vcweb.queues.service import InvalidEditError
from vcweb.replays.running import edited, runs_within
from vcweb.replays.tasks import run_replay

MOST_DAYS = TIMELINES_KEPT_S // DAY_S
MOST_JOBS = 500_000
KEPT = 20


def replays_for(access: Access) -> QuerySet[Replay]:
    if not access.is_operator:
        raise PermissionDenied("Only operators may replay the cluster's history.")
    return Replay.objects.all()


def measure_of(status: ClusterStatus) -> str:
    """The resource that sizes and hours are in."""
    devices = (
        name for name in in_reading_order(status.totals.allocatable) if name.endswith("/gpu")
    )
    return next(devices, CPU)


def ask(access: Access, days: int, edits: Mapping[str, Json], configuration: str) -> Replay:
    replays, status = replays_for(access), ClusterStatus.objects.first()
    if not status or not status.configuration:
        raise UnavailableError("no session has run yet")
    queues = current_cluster().items(Kind.QUEUE)
    problems = list(_queue_problems(edits, {key_of(each): each for each in queues}))
    try:
        source = read_policy(configuration.encode()).source if configuration.strip() else ""
    except InputError as error:
        problems.append(("configuration", str(error)))
    if runs_within(days).count() > MOST_JOBS:
        problems.append(("days", f"that is more than {MOST_JOBS:,} jobs; take fewer days"))
    if problems:
        raise InvalidEditError(problems)
    asked = Replay(
        created=(now := timezone.now()),
        heard=now,
        actor=access.user.get_username(),
        days=days,
        resource=measure_of(status),
        queues=queues,
        edits=dict(edits),
        baseline=status.configuration,
        configuration=source if source != status.configuration else "",
    )
    with transaction.atomic():
        lock_queues()
        if any(each.state == "running" for each in replays.filter(progress__lt=1).defer("queues")):
            raise ConflictError("another replay is running; wait for it, or cancel it")
        replays.filter(pk__in=list(replays.values_list("pk", flat=True)[KEPT - 1 :])).delete()
        storable(asked).save()
    try:
        run_replay.delay(asked.pk)
    except (OperationalError, RedisError):
        asked.delete()
        raise UnavailableError("Redis does not answer") from None
    return asked


def _queue_problems(edits: Mapping[str, Json], documents: dict[str, Json]) -> Iterator[Problem]:
    """Each edit is judged with the others made."""
    after = {name: edited(each, edits.get(name, {})) for name, each in documents.items()}
    for name, edit in edits.items():
        if name not in documents:
            yield f"queues.{name}", "there is no such queue"
            continue
        for field, message in check_edit(
            name, edit, after | {name: read_any_queue(documents[name])}
        ):
            yield f"queues.{name}/{field}", message
