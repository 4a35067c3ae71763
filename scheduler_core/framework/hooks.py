"""The hooks: the questions that a session asks plugins, and how several answers combine.

Plugins read, and never write. docs/plugins.md is the guide to writing one.
"""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

from scheduler_core.framework.request import GangRequest, Minimum
from scheduler_core.objects.amounts import Amounts
from scheduler_core.objects.constraints import Constraints, TermKind
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.columns import Column, Columns, Mask, Room, Scores
from scheduler_core.state.demand import Demand
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Limits, Shortage
from scheduler_core.state.pod_templates import PodSet
from scheduler_core.state.queues import QueueInfo
from scheduler_core.state.related import RelatedObjects

Deserved = Mapping[str, int | Fraction]
Ratios = Mapping[QueueInfo, Mapping[str, float]]  # by resource
# How full a node would be, from 0 to 1: a column of all nodes, or one node's number. Scorers use
# only arithmetic that means the same for both, so one node can be rescored without array overhead.
Fill = Any
PerNode = Any  # a whole number, or an array of them


def share_of(usage: Amounts, deserved: Deserved) -> float:
    """A queue's share: its usage over its deserved, in the resource where that is highest."""
    share = 0.0
    for name, amount in deserved.items():
        if amount:
            ratio = usage.get(name, 0) * amount.denominator / amount.numerator
            if ratio > share:
                share = ratio
    return share


# Order.


class GroupOrder(Protocol):
    """Orders the waiting groups of a queue."""

    def rank_group(self, group: Group, total: Amounts) -> float:
        """The group's rank, where lower goes first.

        The first plugin to tell two groups apart decides; then age, then name.
        """


class PodOrder(Protocol):
    """Orders the waiting pods of a group."""

    def rank_pod_set(self, pod_set: PodSet) -> float:
        """The rank of these pods, where lower goes first. Ties go by the pod's index."""


class QueueOrder(Protocol):
    """Orders sibling queues."""

    def rank_queue(
        self, priority: int, usage: Amounts, deserved: Deserved, recent_usage: float
    ) -> tuple[float, ...]:
        """The queue's rank, where lower goes first. Ties go by age, then name."""


# Shares and admission.


class FairShare(Protocol):
    """Divides the cluster between queues. Only the first such plugin is asked."""

    @property
    def share_field(self) -> str:
        """The field of a Queue that sets its share, or "" if none does."""

    @property
    def levels(self) -> int:
        """How many of a queue's ancestors are tested in reclaim, besides the queue itself."""

    @property
    def half_life(self) -> float:
        """The half-life of recent usage, in seconds. With 0, past usage does not count."""

    @property
    def gpu_model_label(self) -> str:
        """The label that gives a node's GPU model. With "", GPUs count only in total."""

    def entitlements(self, limits: Limits) -> Ratios:
        """The amounts that each queue's recent usage is measured against."""

    def divide(
        self, limits: Limits, recent_usage: Ratios, demand: Demand | None
    ) -> dict[QueueInfo, Deserved]:
        """What every queue of the tree deserves.

        `recent_usage` is a multiple of the entitlement. With no `demand`, every queue is taken to
        ask for everything.
        """

    def judged(self, deserved: Deserved, asked: Iterable[str]) -> Iterable[str]:
        """The resources, of those asked for, in which a queue is held to its deserved."""


class AdmissionTest(Protocol):
    """Limits what `enqueue` admits. Any one refusal stands."""

    def refuse(
        self, queue: QueueInfo, owed: Amounts, excused: Amounts, limits: Limits
    ) -> Shortage | None:
        """Why the queue cannot reserve `owed`, with `excused` left out of what is inqueue."""


class QuotaTest(Protocol):
    """Keeps out groups whose pods the cluster would not create, however long they wait."""

    def refuse_quota(self, group: Group, state: ClusterState) -> Shortage | None:
        """The quota that the group's pods would exceed, if any."""


class Deadline(Protocol):
    """Says when a group has waited too long. The earliest answer stands."""

    def deadline(self, group: Group) -> float:
        """The moment from which the group is overdue."""


# Placement.


class Readiness(Protocol):
    """Says which pods must be placed together. Only the first such plugin is asked."""

    def minimum(self, group: Group) -> Minimum:
        """What the group's next placement must cover."""


class DomainProvider(Protocol):
    """Keeps a gang within one set of nodes, such as a rack. The first to have sets decides."""

    def domains(self, request: GangRequest, nodes: Columns, room: Room) -> Iterable[Mask] | None:
        """The sets of nodes to try, best first, or None if the gang may go anywhere.

        `room` may set their order, but not which sets there are.
        """


class NodeAmounts(Protocol):
    """The resources of one node, as numbers, or of several, as arrays."""

    def allocatable(self, name: str) -> PerNode:
        """How much of a resource the nodes have in all."""

    def free(self, name: str) -> PerNode:
        """How much of it is free for the pod in question."""


class NodeResource(Protocol):
    """A rule of fit beyond each request being free, such as devices that overlap.

    It can only refuse more than that plain rule. Its two answers must agree: a node has a
    shortfall exactly when it has no slot.
    """

    @property
    def name(self) -> str:
        """The plugin's name, for the cause of a pod that its rule keeps waiting."""

    def slots(self, shape: Shape, nodes: NodeAmounts) -> PerNode | None:
        """How many such pods the nodes could take, or None if the rule is not about them."""

    def shortfall(self, shape: Shape, nodes: NodeAmounts) -> Mapping[str, PerNode]:
        """What other pods must give up, by resource, for one such pod to fit. 0 or less is none."""


class NodeFilter(Protocol):
    """Rules nodes out, whatever runs on them. Any one rejection stands."""

    def reject(self, constraints: Constraints, nodes: Columns) -> Iterator[tuple[str, Mask]]:
        """The nodes that are ruled out, by reason."""


class InterPodFilter(Protocol):
    """Rules nodes out for the pods that run on or near them. Any one rejection stands."""

    def filter(self, shape: Shape, nodes: Columns, room: Room) -> Iterator[tuple[str, Mask]]:
        """The nodes that are ruled out, by reason. Asked only about a shape that has tags."""


class Enforcer(Protocol):
    """Says which kinds of terms between pods a plugin's filters check."""

    def enforces(self, kind: TermKind) -> bool:
        """Whether terms of this kind are checked. One plugin's yes is enough."""


class NodePreference(Protocol):
    """Scores nodes, whatever runs on them. All plugins' points are added."""

    def prefer(self, constraints: Constraints, nodes: Columns, eligible: Mask) -> Scores:
        """The points of each node."""


class InterPodScorer(Protocol):
    """Scores nodes for the pods that run on or near them. All plugins' points are added."""

    def score_nodes(
        self, shape: Shape, nodes: Columns, room: Room, feasible: Mask
    ) -> Scores | float:
        """The points of each node. Asked only about a shape that has tags."""


class DomainScorer(Protocol):
    """Scores nodes for what runs in their network domains. All plugins' points are added."""

    def score_domains(self, shape: Shape, nodes: Columns, room: Room) -> Scores:
        """The points of each node. Asked only where the network has domains."""


class FillScorer(Protocol):
    """Scores nodes for how full a pod would leave them. All plugins' points are added."""

    def score(self, shape: Shape, fill: Mapping[str, Fill]) -> Fill:
        """The points for this fill, which is given by resource."""


class CardSharing(Protocol):
    """Turns vGPU on. Only the first such plugin is asked."""

    @property
    def shares_cards(self) -> bool:
        """Whether pods may be given slices of cards."""

    @property
    def locks_nodes(self) -> bool:
        """Whether a node's vGPU lock is taken before each bind."""


class CardOutlook(NamedTuple):
    """The cards of some nodes, and what a pod would make of them.

    The arrays of cards have a row for each position on a node, and a column for each of `rows`.
    """

    nodes: Columns
    rows: PerNode
    number: int  # of cards that the pod's first container takes. 0 if it takes none
    fits: Mask  # by card
    free: Scores  # by card, the largest slice that it could take, in thousandths of it
    free_after: Scores  # the same, if the pod had a slice of that card
    slices: Column  # by card, the slots that are taken
    cpu: Column  # by node, what is free
    cpu_after: Column


class CardScorer(Protocol):
    """Chooses among a node's vGPU cards. Only the one of the highest `card_precedence` is asked."""

    @property
    def card_precedence(self) -> int:
        """Where it stands among such plugins."""

    @property
    def card_weight(self) -> int:
        """What a node's best card's points are multiplied by. With 0, they only choose the card."""

    @property
    def replaces_fill(self) -> bool:
        """Whether it judges every pod on a node with cards, in place of the `FillScorer`s."""

    def score_cards(self, cards: CardOutlook) -> Scores:
        """From 0 to 100 points for each card, if the pod had a slice of it."""


# Eviction.


class EvictionGuard(Protocol):
    """Protects pods from eviction. Any one protection stands, whatever its tier."""

    def safe_until(self, pod: Pod) -> float:
        """When the pod may first be evicted."""


class DisruptionBudgetLookup(Protocol):
    """Makes eviction plans respect PodDisruptionBudgets."""

    def budgets_over(self, pod: Pod, related: RelatedObjects) -> Iterable[str]:
        """The keys of the budgets that the pod's eviction would draw on."""


class PreemptOrder(Protocol):
    """Says who may preempt whom: a preemptor's rank must be above its victim's.

    Only the first such plugin is asked.
    """

    @property
    def binds_in_every_tier(self) -> bool:
        """Whether it counts as the first, wherever it is listed."""

    def preemptor_rank(self, group: Group, allocated: Amounts, total: Amounts) -> float:
        """The rank of a group that would hold `allocated` after preempting."""

    def victim_rank(self, group: Group, allocated: Amounts, total: Amounts) -> float:
        """The rank of a group that would hold `allocated` after being preempted."""


class VictimOrder(Protocol):
    """Orders the groups that may be evicted."""

    def rank_victim(self, group: Group) -> float:
        """The group's rank, where lower goes first. Ties go by `Candidates.rank`'s own order."""


class Starving(Protocol):
    """Says which groups need room badly enough to preempt. All plugins must agree."""

    def is_starving(self, group: Group) -> bool:
        """Whether the group may preempt for its next pods."""
