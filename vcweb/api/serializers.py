"""The API's shapes. They check types only: the rules are the write path's."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from msgspec import to_builtins
from rest_framework import serializers

from scheduler_core.objects.budget import OnceSpent, Period
from scheduler_core.objects.queue import DEQUEUE_STRATEGIES
from scheduler_core.reporting.report import (
    BudgetFigures,
    DomainFigures,
    DomainName,
    Finding,
    StepReport,
    Steps,
    TopologyReport,
    Verdict,
)
from vcweb.answers import nodes
from vcweb.answers.configuration import advice
from vcweb.answers.waiting import in_the_way
from vcweb.api.schema import described
from vcweb.mirror.history import Change
from vcweb.mirror.models import ClusterStatus, Eviction, Job, Node, PodGroup, Queue, Workflow
from vcweb.mirror.workloads import guessed
from vcweb.queues.access import access_of
from vcweb.queues.doubts import doubts_about
from vcweb.queues.forms import LONGEST_REASON


@extend_schema_field({"type": "object", "additionalProperties": {"type": "number"}})
class Numbers(serializers.ReadOnlyField):
    """Cores, bytes and devices, by resource."""


def _quantities(help_text: str) -> serializers.DictField:
    child = serializers.CharField(allow_null=True, allow_blank=True)
    return serializers.DictField(child=child, required=False, allow_null=True, help_text=help_text)


def _text() -> serializers.CharField:
    return serializers.CharField(allow_null=True, allow_blank=True, trim_whitespace=False)


class _Extra(serializers.DictField):
    """One of a queue's `extras`. A PUT that omits it keeps it."""

    def __init__(self, help_text: str, **options: Any) -> None:
        super().__init__(required=False, allow_null=True, help_text=help_text, **options)

    def get_attribute(self, queue: Any) -> Any:
        return (queue.extras or {}).get(self.field_name, {})


class BudgetSerializer(serializers.Serializer[Any]):
    hours = serializers.DictField(
        child=serializers.FloatField(allow_null=True),
        required=False,
        help_text="Of cores, GiB or devices, by resource.",
    )
    period = serializers.ChoiceField([each.value for each in Period], required=False)
    then = serializers.ChoiceField([each.value for each in OnceSpent], required=False)

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, dict) and (unknown := data.keys() - self.fields.keys()):
            advice = "there is no such field; use hours, period, then"
            raise serializers.ValidationError(dict.fromkeys(unknown, advice))
        return super().to_internal_value(data)


class QueueStatusSerializer(serializers.Serializer[Queue]):
    state = serializers.CharField()
    deserved = Numbers(source="figures.deserved")
    allocated = Numbers(source="figures.allocated")
    inqueue = Numbers(source="figures.inqueue")
    pending = Numbers(source="figures.pending")
    capability = Numbers(source="figures.capability", help_text="No key where it is unlimited.")
    guarantee = Numbers(source="figures.guarantee")
    ceiling = Numbers(source="figures.ceiling")
    pod_groups = Numbers(source="figures.pod_groups", help_text="Counted by phase.")
    problem = serializers.CharField(allow_blank=True)
    steps = serializers.SerializerMethodField(help_text="From weight to deserved, by resource.")
    volcano_deserved = serializers.DictField(allow_null=True, help_text="From Volcano's metrics.")
    budget = serializers.SerializerMethodField(help_text="Null without one, or while observing.")

    @extend_schema_field(described(BudgetFigures | None))
    def get_budget(self, queue: Queue) -> object:
        return queue.reported.get("budget")

    @extend_schema_field(described(dict[str, Steps]))
    def get_steps(self, queue: Queue) -> object:
        return queue.reported.get("steps", {})


class QueueSerializer(serializers.Serializer[Queue]):
    name = serializers.CharField(max_length=253)
    weight = serializers.IntegerField(required=False, allow_null=True)
    # The name is the API's; the attribute of that name is DRF's, and is set after this is read.
    parent = serializers.CharField(required=False, allow_null=True, allow_blank=True)  # type: ignore[assignment]
    priority = serializers.IntegerField(required=False, allow_null=True)
    reclaimable = serializers.BooleanField(required=False, allow_null=True)
    dequeue_strategy = serializers.ChoiceField(DEQUEUE_STRATEGIES, required=False, allow_null=True)
    capability = _quantities("The most that it may hold. A missing resource is unlimited.")
    guarantee = _quantities("Kept free for it, even while it is idle.")
    deserved = _quantities("Its share under the plugin capacity.")
    namespaces = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        allow_null=True,
        help_text="Names and globs of those that may use it. Null lets all in.",
    )
    owner_capability = _quantities("The most that one owner may hold in it and below it.")
    budget = BudgetSerializer(required=False, allow_null=True)
    affinity = _Extra("As in the Queue's spec: the node groups that it may use.")
    labels = _Extra("Its labels.", child=_text())
    annotations = _Extra("Those that people write.", child=_text())
    other_spec = _Extra("The fields of its spec that vcweb does not read.")
    version = serializers.CharField(
        required=False, allow_null=True, help_text="Opaque. A write with a stale one is refused."
    )
    managed_by = serializers.CharField(read_only=True, help_text="A tool that may undo an edit.")
    reason = serializers.CharField(
        write_only=True, required=False, allow_blank=True, max_length=LONGEST_REASON
    )
    status = QueueStatusSerializer(source="*", read_only=True)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        # A client may send back what a write answered.
        if unknown := self.initial_data.keys() - self.fields.keys() - {"warnings"}:
            known = ", ".join(
                name for name in self.fields.fields if not self.fields[name].read_only
            )
            raise serializers.ValidationError(
                dict.fromkeys(unknown, f"there is no such field; use {known}")
            )
        if attrs.get("parent") == "":
            attrs["parent"] = None
        return attrs


class SavedQueueSerializer(QueueSerializer):
    warnings = serializers.SerializerMethodField(help_text="Amounts that are unlikely to be meant.")

    def get_warnings(self, queue: Queue) -> list[str]:
        return [f"{field}: {doubt}" for field, doubt in doubts_about(self.context["edit"])]


class ReasonSerializer(serializers.Serializer[Any]):
    reason = serializers.CharField(
        default="", allow_blank=True, max_length=LONGEST_REASON, help_text="For the change log."
    )


class QueueReplacementSerializer(QueueSerializer):
    name = serializers.CharField(max_length=253, required=False)


class CauseSerializer(serializers.Serializer[Any]):
    code = serializers.CharField(help_text="An open set.")
    message = serializers.CharField()
    resource = serializers.CharField(allow_null=True)
    needed = serializers.FloatField(allow_null=True)
    available = serializers.FloatField(allow_null=True)
    in_the_way = serializers.SerializerMethodField()
    verdict = serializers.ChoiceField([each.value for each in Verdict], allow_null=True)
    sums = serializers.DictField(allow_null=True)
    rejections = serializers.DictField(child=serializers.IntegerField(), allow_null=True)
    domains = serializers.SerializerMethodField(help_text="For a wait for a network domain.")

    @extend_schema_field(described(DomainFigures | None))
    def get_domains(self, cause: dict[str, Any]) -> object:
        return cause.get("domains")

    def get_in_the_way(self, cause: dict[str, Any]) -> list[str]:
        return in_the_way(access_of(self.context["request"]), cause)


class RoleSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    placed = serializers.IntegerField()
    minimum = serializers.IntegerField()


class PodGroupSerializer(serializers.ModelSerializer[PodGroup]):
    min_resources = Numbers()
    roles = RoleSerializer(many=True)
    allocated = Numbers()
    inqueue = Numbers()
    pending = Numbers()
    held_room = serializers.DictField(child=Numbers(), help_text="What is kept for it, by node.")
    cause = CauseSerializer(allow_null=True)
    topology = serializers.SerializerMethodField(help_text="Null if it has no network topology.")

    class Meta:
        model = PodGroup
        fields = [
            *("namespace", "name", "queue", "phase", "priority", "created", "min_member"),
            *("min_resources", "pods", "placed", "roles", "allocated", "inqueue", "pending"),
            *("held_room", "cause", "owner", "workload", "priority_class", "held_by"),
            *("workload_api", "admitted", "lapsed", "topology"),
        ]

    @extend_schema_field(described(TopologyReport | None))
    def get_topology(self, group: PodGroup) -> object:
        return group.topology


class TaskSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    replicas = serializers.IntegerField()
    minimum = serializers.IntegerField(help_text="Its part of the Job's minimum.")
    placed = serializers.IntegerField()
    running = serializers.IntegerField()
    succeeded = serializers.IntegerField()
    failed = serializers.IntegerField()
    depends_on = serializers.ListField(child=serializers.CharField())


class JobSerializer(serializers.ModelSerializer[Job]):
    minimum = serializers.IntegerField()
    placed = serializers.IntegerField()
    tasks = TaskSerializer(many=True)
    owner = serializers.CharField()
    pod_group = serializers.CharField(source="pod_group_id", allow_null=True)
    cause = CauseSerializer(allow_null=True)
    warnings = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Job
        fields = [
            *("namespace", "name", "queue", "phase", "reason", "message", "created", "retries"),
            *("minimum", "placed", "tasks", "pod_group", "cause", "warnings", "workflow"),
            *("owner", "priority_class", "held_by"),
        ]


class WorkflowSerializer(serializers.ModelSerializer[Workflow]):
    steps = serializers.SerializerMethodField(help_text="A JobFlow's steps, or else its Jobs.")
    warnings = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Workflow
        fields = [
            *("kind", "namespace", "name", "queue", "state", "message", "created"),
            *("schedule", "last_run", "next_run", "steps", "warnings"),
        ]

    @extend_schema_field(described(list[StepReport]))
    def get_steps(self, workflow: Workflow) -> object:
        return access_of(self.context["request"]).steps(workflow)


class EvictionSerializer(serializers.ModelSerializer[Eviction]):
    whole = serializers.BooleanField(help_text="The whole gang went, and not only its surplus.")
    group = serializers.CharField(source="victim", help_text="Empty if it may not be seen.")
    for_group = serializers.CharField(source="winner", help_text="Empty if it may not be seen.")
    pods = serializers.SerializerMethodField(help_text="Each with its node.")
    workload = serializers.SerializerMethodField(help_text="KIND/NAME, as `group` is shown.")
    for_workload = serializers.SerializerMethodField()

    class Meta:
        model = Eviction
        fields = [
            "at",
            "rule",
            "group",
            "queue",
            "whole",
            "pods",
            "for_group",
            "for_queue",
            "workload",
            "for_workload",
        ]

    def get_workload(self, eviction: Any) -> str:
        return str(eviction.workload or guessed(eviction.victim)) if eviction.victim else ""

    def get_for_workload(self, eviction: Any) -> str:
        return str(eviction.for_workload or guessed(eviction.winner)) if eviction.winner else ""

    def get_pods(self, eviction: Any) -> dict[str, str]:
        return eviction.pods if eviction.victim else {}


class ChangeSerializer(serializers.ModelSerializer[Change]):
    before = serializers.DictField(allow_null=True, help_text="Null if it created the queue.")
    after = serializers.DictField(allow_null=True, help_text="Null if it deleted the queue.")

    class Meta:
        model = Change
        fields = [
            "id",
            "at",
            "queue",
            "actor",
            "source",
            "reason",
            "before",
            "after",
            "confirmed",
            "kind",
            "job",
        ]


class NodeSerializer(serializers.ModelSerializer[Node]):
    labels = serializers.DictField(child=serializers.CharField(allow_blank=True))
    taints = serializers.ListField(child=serializers.CharField())
    allocatable = Numbers()
    used = Numbers()
    free = Numbers()
    domains = serializers.SerializerMethodField(help_text="Of the network, the widest first.")

    class Meta:
        model = Node
        fields = [
            *("name", "state", "pool", "labels", "taints", "allocatable", "used", "free"),
            *("problem", "domains"),
        ]

    @extend_schema_field(described(list[DomainName]))
    def get_domains(self, node: Node) -> object:
        return to_builtins(node.path)


class NodeWithDevicesSerializer(NodeSerializer):
    devices = serializers.SerializerMethodField(help_text="Its cards and DRA devices.")

    class Meta(NodeSerializer.Meta):
        fields = [*NodeSerializer.Meta.fields, "devices"]

    @extend_schema_field(described(list[nodes.Device]))
    def get_devices(self, node: Node) -> object:
        return to_builtins(nodes.devices(access_of(self.context["request"]), node))


class OvercommitSerializer(serializers.Serializer[Any]):
    factor = serializers.FloatField(
        allow_null=True, help_text="Null without the plugin, or if the cluster can grow."
    )
    budget = Numbers(help_text="The factor times allocatable.")
    used = Numbers()
    inqueue = Numbers()


class ClusterSerializer(serializers.Serializer[ClusterStatus]):
    mode = serializers.CharField(help_text="demo, schedule or observe. An open set.")
    as_of = serializers.DateTimeField()
    allocatable = Numbers(source="totals.allocatable", help_text="On usable nodes.")
    unusable = Numbers(source="totals.unusable", help_text="On cordoned and unready nodes.")
    total = Numbers(source="totals.total", help_text="What the queues share.")
    allocated = Numbers(source="totals.allocated")
    other_schedulers = Numbers(source="totals.other_schedulers")
    free = Numbers(source="totals.free")
    overcommit = OvercommitSerializer()
    actions = serializers.ListField(child=serializers.CharField())
    unread_queue_fields = serializers.ListField(
        child=serializers.CharField(), help_text="Those that the configuration gives no effect."
    )
    idle = serializers.DictField(child=Numbers(), help_text="By resource, then by reason.")
    warnings = serializers.SerializerMethodField()
    advice = serializers.SerializerMethodField(
        help_text="Where the configuration does worse than the recommended one."
    )
    alerts = serializers.DictField(child=serializers.CharField(), help_text="An open set.")
    findings = serializers.SerializerMethodField(help_text="While observing: `vcweb doctor`'s.")

    @extend_schema_field(described(list[Finding]))
    def get_findings(self, status: ClusterStatus) -> object:
        return status.findings if access_of(self.context["request"]).sees_all else []

    def get_advice(self, status: ClusterStatus) -> list[str]:
        return advice(status)

    def get_warnings(self, status: ClusterStatus) -> list[str]:
        sees_all = access_of(self.context["request"]).sees_all
        return [*status.warnings, *(status.private_warnings if sees_all else ())]


class ErrorSerializer(serializers.Serializer[Any]):
    detail = serializers.CharField()
