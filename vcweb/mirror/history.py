"""What exists only in the database. Queues and groups are named, so the mirror can be rebuilt.

Times that are summed or bucketed are seconds since 1970.
"""

from django.db import models


class Change(models.Model):
    """An edit of a queue. `before` is null for its creation, and `after` for its deletion."""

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
