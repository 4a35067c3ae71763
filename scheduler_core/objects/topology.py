"""What a group asks of the network: a limit on how far apart its pods are, and its sub-groups."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec

from scheduler_core.objects.labels import Labels, LabelSelector, Requirements, meets
from scheduler_core.objects.wire import LONGEST_NAME, Json, Wire

MODE_KEY = "volcano.sh/network-topology-mode"
TIER_KEY = "volcano.sh/network-topology-highest-tier"
PARTITION_KEY = "volcano.sh/partition-id"
MOST_POLICIES = 1000

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Name = Annotated[str, msgspec.Meta(max_length=LONGEST_NAME)]


class NetworkTopology(msgspec.Struct, frozen=True, cache_hash=True):
    """How close a group's or a sub-group's pods must be. With no limit it is soft."""

    tier: int | None = None  # the highest that is allowed
    tier_name: str = ""  # the same, by name
    problem: str = ""  # why its limit cannot be read

    @property
    def is_hard(self) -> bool:
        """Whether its pods must wait for one domain within the limit."""
        return self.tier is not None or bool(self.tier_name or self.problem)

    def to_json(self) -> Json:
        """As the field `networkTopology`, which cannot hold a limit that is unreadable."""
        limit = {"highestTierAllowed": self.tier, "highestTierName": self.tier_name or None}
        given = {name: value for name, value in limit.items() if value is not None}
        return {"mode": "hard" if self.is_hard else "soft", **given}


SOFT = NetworkTopology()


class SubGroup(NamedTuple):
    """Names one sub-group of a group."""

    policy: int  # its place among the group's policies
    values: tuple[str, ...]  # of the policy's `keys`

    @property
    def order(self) -> tuple[object, ...]:
        """By policy, and then by index, so that 10 comes after 9."""
        return self.policy, [(len(value), value) for value in self.values]


class SubGroupPolicy(NamedTuple):
    """Divides some of a group's pods into sub-groups, each of which starts whole or not at all."""

    name: str
    selector: Requirements
    keys: tuple[str, ...]  # pods that agree in these labels form one sub-group
    size: int
    least: int  # how many sub-groups the group's minimum includes
    topology: NetworkTopology | None


def sub_group_of(policies: Sequence[SubGroupPolicy], labels: Labels) -> SubGroup | None:
    """The sub-group of a pod with these labels, under the first policy that selects it."""
    for position, policy in enumerate(policies):
        if meets(labels, policy.selector) and all(key in labels for key in policy.keys):
            return SubGroup(position, tuple([labels[key] for key in policy.keys]))
    return None


class TopologyField(Wire, frozen=True):
    """The field `networkTopology`."""

    mode: Literal["hard", "soft", ""] = "hard"
    highest_tier_allowed: Count | None = None
    highest_tier_name: Name = ""

    def read(self) -> NetworkTopology:
        """What it asks for."""
        if self.mode == "soft":
            return SOFT
        if self.highest_tier_allowed is not None and self.highest_tier_name:
            return NetworkTopology(problem="it gives both highestTierAllowed and highestTierName")
        return NetworkTopology(self.highest_tier_allowed, self.highest_tier_name)


class PolicyField(Wire, frozen=True):
    """One entry of the field `subGroupPolicy`."""

    name: Name = ""
    label_selector: LabelSelector = LabelSelector()
    match_label_keys: Annotated[tuple[str, ...], msgspec.Meta(max_length=64)] = ()
    sub_group_size: Count = 1
    min_sub_groups: Count = 0
    network_topology: TopologyField | None = None

    def read(self) -> SubGroupPolicy:
        """What it asks for."""
        return SubGroupPolicy(
            self.name,
            self.label_selector.requirements,
            self.match_label_keys,
            max(self.sub_group_size, 1),
            self.min_sub_groups,
            self.network_topology.read() if self.network_topology else None,
        )


def annotated_topology(annotations: Mapping[str, str]) -> NetworkTopology | None:
    """The topology that the two annotations give. Either one is enough, and it is then hard."""
    mode, tier = annotations.get(MODE_KEY), annotations.get(TIER_KEY)
    if mode is None and tier is None:
        return None
    mode, tier = (mode or "").strip().lower(), (tier or "").strip()
    if mode not in ("", "hard", "soft"):
        return NetworkTopology(problem=f"{MODE_KEY} is {mode[:40]!r}, and not hard or soft")
    if mode == "soft" or not tier:
        return SOFT
    if not re.fullmatch("[0-9]{1,9}", tier):
        return NetworkTopology(problem=f"{TIER_KEY} is {tier[:40]!r}, and not a tier's number")
    return NetworkTopology(int(tier))
