"""A namespace, and the limits that are set in one: ResourceQuotas and disruption budgets."""

import msgspec

from scheduler_core.objects.amounts import Amounts, read_quota
from scheduler_core.objects.labels import Labels, LabelSelector, Requirements
from scheduler_core.objects.wire import (
    LONGEST_NAME,
    Json,
    Metadata,
    Quantities,
    Source,
    Wire,
    decode,
)
from scheduler_core.objects.workload import QUEUE_KEY


class _Document(Wire, frozen=True):
    metadata: Metadata


class Namespace(msgspec.Struct, frozen=True):
    key: str
    labels: Labels = {}
    queue: str = ""  # for its workloads that name none, or the default one
    problem: str = ""


def read_namespace(source: Source) -> Namespace:
    meta = decode(source, _Document).metadata
    queue = meta.annotations.get(QUEUE_KEY, "").strip()[: LONGEST_NAME + 1]
    return Namespace(meta.name, meta.labels, queue)


class _Quota(Wire, frozen=True):
    hard: Quantities = {}
    used: Quantities = {}
    scopes: tuple[str, ...] = ()
    scope_selector: Json | None = None


class _QuotaDocument(_Document, frozen=True):
    spec: _Quota = msgspec.field(default_factory=_Quota)
    status: _Quota = msgspec.field(default_factory=_Quota)


class ResourceQuota(msgspec.Struct, frozen=True):
    key: str
    hard: Amounts = {}
    used: Amounts = {}
    problem: str = ""


def read_resource_quota(source: Source) -> ResourceQuota:
    quota = decode(source, _QuotaDocument)
    if quota.spec.scopes or quota.spec.scope_selector:
        return ResourceQuota(
            quota.metadata.key
        )  # which pods it covers is not known before they exist
    return ResourceQuota(
        quota.metadata.key,
        read_quota(quota.spec.hard or quota.status.hard, "spec.hard"),
        read_quota(quota.status.used, "status.used"),
    )


class _BudgetSpec(Wire, frozen=True):
    selector: LabelSelector | None = None


class _BudgetStatus(Wire, frozen=True):
    observed_generation: int | None = None
    disruptions_allowed: int = 0


class _BudgetDocument(_Document, frozen=True):
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


class DisruptionBudget(msgspec.Struct, frozen=True):
    """One that cannot be read covers its whole namespace, and allows nothing."""

    key: str
    selector: Requirements | None = ()
    allowed: int = 0
    problem: str = ""


def read_disruption_budget(source: Source) -> DisruptionBudget:
    budget = decode(source, _BudgetDocument)
    selector, seen = budget.spec.selector, budget.status.observed_generation
    stale = seen is not None and seen < budget.metadata.generation
    return DisruptionBudget(
        budget.metadata.key,
        selector.requirements if selector else None,
        0 if stale else budget.status.disruptions_allowed,
    )
