import shlex
from collections.abc import Mapping
from functools import cached_property

import msgspec
from django.db import models
from django.urls import reverse

from scheduler_core.objects.amounts import Numbers
from scheduler_core.objects.job import ACTIVE, JobPhase
from scheduler_core.objects.kinds import WORKFLOWS
from scheduler_core.objects.pod_group import EvictionRule, Phase
from scheduler_core.objects.queue import TRAVERSE
from scheduler_core.objects.wire import Json
from scheduler_core.reporting.report import (
    OBSTACLES,
    Budget,
    Cause,
    Code,
    DomainName,
    QueueFigures,
    Totals,
)
from vcweb.mirror import history  # noqa: F401  (so that Django finds those models)

JOB_PHASES = [(phase.value, phase.value) for phase in JobPhase]
OBSTRUCTED = models.Q(reason__in=OBSTACLES, phase__in=ACTIVE)  # Jobs whose pods cannot be made


class Queue(models.Model):
    """Changed only through `vcweb.queues.service` and the recorder, never saved directly."""

    name = models.CharField(primary_key=True, max_length=253)
    version = models.TextField()
    created = models.DateTimeField()
    weight = models.IntegerField()
    priority = models.IntegerField()
    parent = models.TextField(blank=True)
    reclaimable = models.BooleanField()
    dequeue_strategy = models.CharField(max_length=16, default=TRAVERSE)
    # These three hold quantities as they are written in the cluster.
    capability = models.JSONField(default=dict)
    guarantee = models.JSONField(default=dict)
    deserved = models.JSONField(default=dict)
    state = models.CharField(max_length=16)
    problem = models.TextField(blank=True)
    managed_by = models.TextField(blank=True, default="")
    reported = models.JSONField(default=dict)
    reported_version = models.TextField(
        default=""
    )  # the one that those figures were worked out for
    volcano_deserved = models.JSONField(null=True)
    # Its affinity, labels, annotations, quotas and other fields. Null in a row of release 0.1.
    extras = models.JSONField(null=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("queue", args=[self.name])

    @property
    def namespaces(self) -> list[str] | None:
        return (self.extras or {}).get("namespaces")

    @property
    def owner_capability(self) -> dict[str, str]:
        return dict((self.extras or {}).get("owner_capability", {}))

    @property
    def budget(self) -> Json | None:
        return (self.extras or {}).get("budget")

    @property
    def budget_hours(self) -> dict[str, float]:
        return dict(self.budget["hours"]) if self.budget else {}

    @cached_property
    def figures(self) -> QueueFigures:
        return msgspec.convert(self.reported, QueueFigures)


class Work(models.Model):
    """What a PodGroup and a Job both have, for acting on them."""

    uid = models.TextField(db_default="")
    labelled_owner = models.TextField(db_default="")  # empty if it has no owner label
    held_by = models.TextField(db_default="")
    priority_class = models.TextField(db_default="")

    class Meta:
        abstract = True


class PodGroup(Work):
    key = models.CharField(primary_key=True, max_length=320)
    namespace = models.TextField()
    name = models.TextField()
    queue = models.CharField(max_length=253)  # no foreign key: the queue may not exist
    phase = models.CharField(max_length=16, choices=[(p.value, p.value) for p in Phase])
    priority = models.IntegerField()
    created = models.DateTimeField()
    min_member = models.IntegerField()
    min_resources = models.JSONField(default=dict)
    pods = models.IntegerField()
    placed = models.IntegerField()
    roles = models.JSONField(default=list)
    allocated = models.JSONField(default=dict)
    inqueue = models.JSONField(default=dict)
    pending = models.JSONField(default=dict)
    held_room = models.JSONField(default=dict)
    cause_code = models.CharField(max_length=32, blank=True)
    cause = models.JSONField(null=True)
    condition = models.TextField(blank=True, default="")
    owner = models.TextField(default="")
    pod_names = models.TextField(default="")
    rank = models.TextField(default="")  # sorts as the scheduler does
    exposed_from = models.FloatField(null=True)
    estimate = models.JSONField(null=True)
    workload = models.TextField(db_default="")  # KIND/NAME of what a person submitted
    workload_api = models.TextField(db_default="")
    nodes = models.JSONField(db_default={})
    admitted = models.DateTimeField(null=True)
    lapsed = models.BooleanField(db_default=False)
    topology = models.JSONField(null=True)

    class Meta:
        ordering = ["-created", "key"]
        indexes = [
            models.Index(fields=["queue", "cause_code"]),
            models.Index(fields=["created"]),
            models.Index(fields=["cause_code"]),
        ]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        return reverse("pod-group", args=[self.namespace, self.name])

    @property
    def size(self) -> int:
        """Its pods, or its minimum while it has none."""
        return self.pods or self.min_member

    @property
    def kubectl_delete(self) -> str:
        """The command that deletes what was submitted."""
        kind, _, name = (self.workload or f"PodGroup/{self.name}").partition("/")
        group = self.workload_api.rpartition("/")[0]
        resource = f"{kind.lower()}.{group}".rstrip(".")
        return shlex.join(["kubectl", "delete", "-n", self.namespace, resource, name])


class Job(Work):
    key = models.CharField(primary_key=True, max_length=320)
    namespace = models.TextField()
    name = models.TextField()
    queue = models.CharField(max_length=253)
    phase = models.CharField(max_length=16, choices=JOB_PHASES)
    reason = models.TextField(blank=True)
    message = models.TextField(blank=True)
    created = models.DateTimeField()
    retries = models.IntegerField()
    tasks = models.JSONField(default=list)
    warnings = models.JSONField(default=list)
    workflow = models.TextField(blank=True, db_default="")  # the key of the one that made it
    # Unconstrained, because the two are recorded in separate batches.
    pod_group = models.ForeignKey(
        PodGroup, models.DO_NOTHING, "jobs", null=True, db_constraint=False
    )

    class Meta:
        ordering = ["-created", "key"]
        indexes = [models.Index(fields=["created"])]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.namespace, self.name])

    @property
    def workload(self) -> str:
        return f"Job/{self.name}"

    @property
    def owner(self) -> str:
        return self.labelled_owner or self.namespace

    @property
    def kubectl_delete(self) -> str:
        return f"kubectl delete -n {self.namespace} job.batch.volcano.sh {self.name}"

    @property
    def placed(self) -> int:
        return sum(task["placed"] for task in self.tasks)

    @property
    def size(self) -> int:
        return sum(task["replicas"] for task in self.tasks)

    @property
    def minimum(self) -> int:
        return sum(task["minimum"] for task in self.tasks)

    @property
    def cause(self) -> dict[str, object] | None:
        """What its controller found in the way, or else what keeps its group waiting."""
        if self.reason in OBSTACLES and self.phase in ACTIVE:
            return Cause(Code(self.reason), self.message).to_json()
        return self.pod_group.cause if self.pod_group else None


class Workflow(models.Model):
    """A CronJob, a JobFlow or a JobTemplate."""

    key = models.CharField(primary_key=True, max_length=340)  # KIND/NAMESPACE/NAME
    kind = models.CharField(max_length=16, choices=[(kind.title,) * 2 for kind in WORKFLOWS])
    namespace = models.TextField()
    name = models.TextField()
    queue = models.CharField(max_length=253, blank=True)
    state = models.CharField(max_length=16)
    message = models.TextField(blank=True)
    created = models.DateTimeField()
    schedule = models.TextField(blank=True)
    last_run = models.DateTimeField(null=True)
    next_run = models.DateTimeField(null=True)
    steps = models.JSONField(default=list)
    warnings = models.JSONField(default=list)

    class Meta:
        ordering = ["key"]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        return reverse("workflow", args=[self.kind, self.namespace, self.name])


class Eviction(models.Model):
    """What one group lost to one plan. Unlike the other rows, it cannot be rebuilt."""

    key = models.CharField(primary_key=True, max_length=320)
    at = models.DateTimeField(db_index=True)
    rule = models.CharField(
        max_length=16, choices=[(rule.value, rule.value) for rule in EvictionRule]
    )
    group = models.CharField(max_length=320, db_index=True)
    queue = models.CharField(max_length=253, db_index=True)
    whole = models.BooleanField()
    pods = models.JSONField()
    for_group = models.CharField(max_length=320, db_index=True)
    for_queue = models.CharField(max_length=253, db_index=True)
    lost_hours = models.JSONField(default=dict)
    workload = models.TextField(db_default="")
    for_workload = models.TextField(db_default="")

    class Meta:
        ordering = ["-at", "key"]

    def __str__(self) -> str:
        return f"{self.group} by {self.rule}"


def path_of(domains: Mapping[str, tuple[int, str]]) -> list[DomainName]:
    """A node's `domains`, the widest first."""
    named = (DomainName(name, tier, kind) for name, (tier, kind) in domains.items())
    return sorted(named, key=lambda domain: -domain.tier)


class Node(models.Model):
    class State(models.TextChoices):
        READY = "Ready", "Ready"
        CORDONED = "Cordoned", "Cordoned"
        NOT_READY = "NotReady", "Not ready"

    name = models.CharField(primary_key=True, max_length=253)
    state = models.CharField(max_length=16, choices=State.choices)
    pool = models.TextField(blank=True)
    labels = models.JSONField(default=dict)
    taints = models.JSONField(default=list)
    allocatable = models.JSONField(default=dict)
    used = models.JSONField(default=dict)
    other_schedulers = models.JSONField(db_default={})
    domains = models.JSONField(db_default={})  # of the network: by name, the tier and the kind
    problem = models.TextField(blank=True)
    free_cards = models.IntegerField(null=True)  # those with no slice. Null if it shares none
    # It is large, so lists defer it. It names teams' pods, so show it through `answers.nodes`.
    devices = models.JSONField(db_default=[])

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("node", args=[self.name])

    @property
    def path(self) -> list[DomainName]:
        return path_of(self.domains)

    @property
    def free(self) -> Numbers:
        return {n: max(round(a - self.used.get(n, 0), 3), 0) for n, a in self.allocatable.items()}


class ClusterStatus(models.Model):
    """One row: what the latest report says about the cluster as a whole."""

    mode = models.CharField(max_length=16)
    leader = models.TextField(default="")
    ledger_repairs = models.IntegerField(default=0)
    as_of = models.DateTimeField()
    from_this_run = models.BooleanField()
    divides = models.BooleanField()
    reported_totals = models.JSONField()
    reported_overcommit = models.JSONField()
    warnings = models.JSONField(default=list)
    private_warnings = models.JSONField(default=list)
    idle = models.JSONField(default=dict)
    session_times = models.JSONField(default=dict)
    actions = models.JSONField(default=list)
    configuration = models.TextField(default="")
    unread_queue_fields = models.JSONField(default=list)
    # With defaults in the database, so that a worker of the last release can still write the row.
    alerts = models.JSONField(db_default={})
    missing_permissions = models.JSONField(db_default=[])
    findings = models.JSONField(db_default=[])
    set_aside = models.IntegerField(db_default=0)
    slow_namespaces = models.JSONField(db_default={})

    def __str__(self) -> str:
        return f"{self.mode} as of {self.as_of}"

    @cached_property
    def totals(self) -> Totals:
        return msgspec.convert(self.reported_totals, Totals)

    @cached_property
    def overcommit(self) -> Budget:
        return msgspec.convert(self.reported_overcommit, Budget)
