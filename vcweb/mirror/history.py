"""What exists only in the database. Queues and groups are named, so the mirror can be rebuilt.

Times that are summed or bucketed are seconds since 1970.
"""

import msgspec
from django.db import models
from django.urls import reverse
from django.utils import timezone

from scheduler_core.replay.results import Result, Spread

DAY_S = 86400
REPLAY_SILENT_S = 120


class Change(models.Model):
    """An edit of a queue or of the configuration, or an action on a job.

    `before` is null for a queue's creation, and `after` for its deletion.
    """

    class Kind(models.TextChoices):
        QUEUE = "queue"
        JOB = "job"
        CONFIGURATION = "configuration"

    kind = models.CharField(max_length=16, choices=Kind.choices, db_default=Kind.QUEUE.value)
    job = models.TextField(db_default="")  # NAMESPACE/KIND/NAME
    at = models.DateTimeField(db_index=True)
    queue = models.CharField(max_length=253, db_index=True)
    actor = models.TextField(blank=True)  # empty if it was made outside vcweb
    source = models.TextField()
    reason = models.TextField(blank=True)
    before = models.JSONField(null=True)
    after = models.JSONField(null=True)
    confirmed = models.BooleanField(default=True)  # false: asked for, and never seen to happen

    class Meta:
        ordering = ["-at", "-id"]

    def __str__(self) -> str:
        return f"{self.queue} at {self.at}"


class Sample(models.Model):
    """A queue's figures from `at` until the next: by resource, allocated, deserved and demand."""

    key = models.CharField(primary_key=True, max_length=280)
    queue = models.CharField(max_length=253)
    at = models.BigIntegerField(db_index=True)
    figures = models.JSONField()

    class Meta:
        indexes = [models.Index(fields=["queue", "at"])]

    def __str__(self) -> str:
        return self.key


class Outage(models.Model):
    """A time for which there are no reports."""

    start = models.FloatField()
    end = models.FloatField(db_index=True)

    def __str__(self) -> str:
        return f"{self.start} to {self.end}"


class Run(models.Model):
    """One PodGroup, remembered after it has gone."""

    uid = models.CharField(primary_key=True, max_length=320)
    group = models.CharField(max_length=320, db_index=True)
    queue = models.CharField(max_length=253)
    size = models.TextField()  # equal for groups that are alike in size
    created = models.FloatField()
    started = models.FloatField(null=True, db_index=True)
    gone = models.FloatField(null=True, db_index=True)
    phase = models.CharField(max_length=16)
    cause = models.TextField(blank=True)
    moments = models.IntegerField()
    # For replays. `parts` is the pods that it started with: requests, and how many.
    parts = models.JSONField(null=True)
    priority = models.IntegerField(default=0)
    run_time = models.FloatField(default=0)
    owner = models.TextField(db_default="")  # empty if it has no owner label
    topology = models.JSONField(null=True)  # as the field `networkTopology`, with a tier's number
    ended = models.FloatField(null=True)
    workload = models.TextField(db_default="")
    pod_names = models.TextField(db_default="")  # of those that have gone too
    admitted = models.FloatField(null=True)  # most recently, and while that holds
    noted = models.FloatField(db_default=0)  # the time of its latest moment

    class Meta:
        indexes = [models.Index(fields=["queue", "started"])]

    def __str__(self) -> str:
        return self.group


class Moment(models.Model):
    """A line of a group's timeline."""

    group = models.CharField(max_length=320, db_index=True)
    queue = models.CharField(max_length=253)
    at = models.FloatField(db_index=True)
    text = models.TextField()

    def __str__(self) -> str:
        return self.text


class Stint(models.Model):
    """A pod's time on its node, kept until all of it is in `Usage`."""

    uid = models.CharField(primary_key=True, max_length=320)
    queue = models.CharField(max_length=253)
    owner = models.TextField()
    requests = models.TextField()  # JSON as text, so that the database can group by it
    start = models.FloatField()
    end = models.FloatField(null=True)

    def __str__(self) -> str:
        return self.uid


class Usage(models.Model):
    """Resource-hours of one UTC day."""

    day = models.DateField()
    queue = models.CharField(max_length=253)
    owner = models.TextField()
    resource = models.TextField()
    within = models.FloatField()
    borrowed = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["resource", "day", "queue", "owner"], name="one_usage")
        ]

    def __str__(self) -> str:
        return f"{self.queue} on {self.day}"


class Tally(models.Model):
    """One row. `Usage` holds all time before `until` and none after, so none is counted twice."""

    until = models.BigIntegerField()
    figures = models.JSONField(default=dict)  # each queue's sample at that moment

    def __str__(self) -> str:
        return f"counted until {self.until}"


class Replay(models.Model):
    """A request to replay the runs of the last days, and what came of it."""

    created = models.DateTimeField()
    actor = models.TextField()
    days = models.IntegerField()
    resource = models.TextField()
    queues = models.JSONField()  # the objects, as they were then
    baseline = models.TextField()  # the configuration then
    edits = models.JSONField()
    configuration = models.TextField(blank=True)  # empty if it is the same
    heard = models.DateTimeField()  # from its process, last
    progress = models.FloatField(default=0)
    error = models.TextField(blank=True)
    outcome = models.TextField(blank=True)
    notes = models.JSONField(default=list)
    recorded = models.JSONField(db_default={})  # the waits that the jobs really had, by queue

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"replay {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("replay", args=[self.pk])

    @property
    def state(self) -> str:
        return "done" if self.progress == 1 else "failed" if self.fault else "running"

    @property
    def fault(self) -> str:
        silent = (
            self.progress < 1 and (timezone.now() - self.heard).total_seconds() > REPLAY_SILENT_S
        )
        return self.error or "No worker is running it; one may have been restarted." * silent

    @property
    def results(self) -> dict[str, Result]:
        return msgspec.json.decode(self.outcome or "{}", type=dict[str, Result])

    @property
    def recorded_waits(self) -> dict[str, Spread]:
        """Root's are those of all the jobs."""
        return msgspec.convert(self.recorded, dict[str, Spread])
