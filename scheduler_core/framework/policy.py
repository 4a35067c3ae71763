"""The scheduler's configuration as sessions use it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from scheduler_core.framework import hooks
from scheduler_core.framework.request import ONE_POD, GangRequest, GroupField, Minimum, PodSets
from scheduler_core.framework.units import units_of
from scheduler_core.objects.constraints import TermKind
from scheduler_core.objects.pod import Standing
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.state.groups import Group

GATHER_AFTER_S = 12 * 3600.0  # docs/replay.md has the evidence
MOST_DOMAINS = 8


@dataclass(frozen=True)
class Policy:
    """The configured actions, and the plugins behind each hook in the order of their tiers."""

    actions: tuple[str, ...]
    gather_after: float = GATHER_AFTER_S
    gathers: bool = True
    gather_against_all_after: float = math.inf
    gather_multi_node_after: float = math.inf
    topology_patience: float = 0.0
    most_domains: Mapping[EvictionRule, int] = field(
        default_factory=dict
    )  # whose plans are compared
    cluster_can_grow: bool = False
    size_bounds_admission: bool = True  # through a queue's ceiling, or the overcommit budget
    ceiling_bounds_admission: bool = True  # if not, only capabilities do
    group_orders: list[hooks.GroupOrder] = field(default_factory=list)
    pod_orders: list[hooks.PodOrder] = field(default_factory=list)
    queue_orders: list[hooks.QueueOrder] = field(default_factory=list)
    readiness: list[hooks.Readiness] = field(default_factory=list)
    fair_shares: list[hooks.FairShare] = field(default_factory=list)
    admission_tests: list[hooks.AdmissionTest] = field(default_factory=list)
    domain_providers: list[hooks.DomainProvider] = field(default_factory=list)
    node_resources: list[hooks.NodeResource] = field(default_factory=list)
    node_filters: list[hooks.NodeFilter] = field(default_factory=list)
    node_preferences: list[hooks.NodePreference] = field(default_factory=list)
    fill_scorers: list[hooks.FillScorer] = field(default_factory=list)
    card_sharing: list[hooks.CardSharing] = field(default_factory=list)
    card_scorers: list[hooks.CardScorer] = field(default_factory=list)
    quota_tests: list[hooks.QuotaTest] = field(default_factory=list)
    admission_deadlines: list[hooks.Deadline] = field(default_factory=list)
    gathering_deadlines: list[hooks.Deadline] = field(default_factory=list)
    inter_pod_filters: list[hooks.InterPodFilter] = field(default_factory=list)
    enforcers: list[hooks.Enforcer] = field(default_factory=list)
    inter_pod_scorers: list[hooks.InterPodScorer] = field(default_factory=list)
    domain_scorers: list[hooks.DomainScorer] = field(default_factory=list)
    preempt_protections: list[hooks.EvictionGuard] = field(default_factory=list)
    reclaim_protections: list[hooks.EvictionGuard] = field(default_factory=list)
    preempt_budgets: list[hooks.DisruptionBudgetLookup] = field(default_factory=list)
    reclaim_budgets: list[hooks.DisruptionBudgetLookup] = field(default_factory=list)
    preempt_orders: list[hooks.PreemptOrder] = field(default_factory=list)
    victim_orders: list[hooks.VictimOrder] = field(default_factory=list)
    starving: list[hooks.Starving] = field(default_factory=list)
    group_fields: tuple[GroupField, ...] = ()  # what plugins read of a waiting group
    breaks_gangs: frozenset[EvictionRule] = frozenset(EvictionRule)  # these may evict a whole gang
    warnings: tuple[str, ...] = ()
    source: str = ""  # as YAML
    refusal: str = ""  # why a newer configuration is not in force

    def minimum(self, group: Group) -> Minimum:
        """What the group's next placement must cover. Without `gang`, that is one pod."""
        return self.readiness[0].minimum(group) if self.readiness else ONE_POD

    def request(self, group: Group, pod_sets: PodSets, minimum: Minimum) -> GangRequest:
        """The request to place these pods of a group."""
        units = units_of(group, pod_sets) if group.topology or group.sub_group_policies else None
        if not self.domain_providers:
            return GangRequest(pod_sets, minimum, units=units)
        holding = (pod for pod in group.pods.values() if pod.standing is Standing.HOLDING)
        placed_on = frozenset(pod.node for pod in holding)
        fields = tuple((read, read(group)) for read in self.group_fields)
        return GangRequest(pod_sets, minimum, placed_on, fields, units=units)

    def enforces(self, kind: TermKind) -> bool:
        """Whether any plugin checks terms of this kind."""
        return any(each.enforces(kind) for each in self.enforcers)

    @cached_property
    def eviction_rules(self) -> list[EvictionRule]:
        """Which of `preempt` and `reclaim` are configured."""
        return [rule for rule in EvictionRule if rule in self.actions]

    @cached_property
    def half_life(self) -> float:
        """The half-life of recent usage, in seconds, or 0 if past usage does not count."""
        return self.fair_shares[0].half_life if self.fair_shares else 0.0

    @property
    def gpu_model_label(self) -> str:
        """The label that gives a node's GPU model, or "" if GPUs count only in total."""
        return self.fair_shares[0].gpu_model_label if self.fair_shares else ""

    @property
    def shares_cards(self) -> bool:
        """Whether pods may be given slices of vGPU cards."""
        return bool(self.card_sharing) and self.card_sharing[0].shares_cards

    @property
    def card_scorer(self) -> hooks.CardScorer | None:
        """The plugin that chooses among cards, if any are shared."""
        scorers = self.card_scorers if self.shares_cards else []
        return max(scorers, key=lambda each: each.card_precedence, default=None)

    @property
    def binds_volumes(self) -> bool:
        """Whether vcweb finds volumes for claims that wait for their first consumer."""
        return self.enforces(TermKind.SHARED_VOLUME)

    def guards(
        self, rule: EvictionRule
    ) -> tuple[list[hooks.EvictionGuard], list[hooks.DisruptionBudgetLookup]]:
        """The plugins that protect pods from eviction under this rule."""
        if rule is EvictionRule.PREEMPT:
            return self.preempt_protections, self.preempt_budgets
        return self.reclaim_protections, self.reclaim_budgets

    @property
    def unread_queue_fields(self) -> list[str]:
        """The fields of a Queue that people can edit, and that this policy ignores."""
        shares_by = self.fair_shares[0].share_field if self.fair_shares else ""
        reclaims = EvictionRule.RECLAIM in self.actions and self.fair_shares
        read = {shares_by: True, "priority": self.queue_orders or reclaims, "reclaimable": reclaims}
        return [f for f in ("weight", "deserved", "priority", "reclaimable") if not read.get(f)]

    def gathers_from(self, group: Group) -> float:
        """When the group's node reservation starts to bind its own queue."""
        moment = group.created + self.gather_after
        for each in self.gathering_deadlines:
            moment = min(moment, each.deadline(group))
        return moment if self.gathers else math.inf

    def skips_the_budget_from(self, group: Group) -> float:
        """When the group may be admitted past the overcommit budget."""
        deadlines = self.admission_deadlines
        return min(each.deadline(group) for each in deadlines) if deadlines else math.inf

    def turning_points(self, group: Group) -> tuple[float, ...]:
        """The moments at which waiting alone changes what the group may do."""
        created = group.created
        moments: tuple[float, ...]
        moments = created + self.gather_after, created + self.gather_against_all_after
        if len(group.pods) > 1 or group.templates:
            moments += (created + self.gather_multi_node_after,)
        if group.patient_until:
            moments += (group.patient_until,)
        if self.gathering_deadlines or self.admission_deadlines:
            return *moments, self.gathers_from(group), self.skips_the_budget_from(group)
        return moments
