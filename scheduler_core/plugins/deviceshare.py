"""Volcano's vGPU: pods share cards, each with a slice of their memory and cores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import CardOutlook, CardScorer, CardSharing
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.quantity import ONE_GPU
from scheduler_core.plugins.fragmentation import least_fragmenting
from scheduler_core.state.columns import Scores

_POLICIES = ("", "binpack", "spread")


@dataclass(frozen=True)
class DeviceShare(Plugin):
    """Turns vGPU on, and says which of a node's cards a slice takes."""

    name = "deviceshare"
    hooks = (CardSharing, CardScorer)
    replaces_fill = False

    shares_cards: bool
    locks_nodes: bool
    policy: str
    card_weight: int

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        """Read the four arguments that are about vGPU."""
        given = arguments.raw("deviceshare.SchedulePolicy", None) or ""
        if (policy := str(given).strip().lower()) not in _POLICIES:
            raise arguments.wrong("deviceshare.SchedulePolicy", given, "binpack or spread")
        return cls(
            shares_cards=arguments.boolean("deviceshare.VGPUEnable", default=False),
            locks_nodes=arguments.boolean("deviceshare.NodeLockEnable", default=False),
            policy=policy,
            card_weight=max(arguments.integer("deviceshare.ScheduleWeight", 0), 0),
        )

    @property
    def card_precedence(self) -> int:
        """A policy that someone has chosen goes before the plugin `fragmentation`."""
        return 2 if self.policy else 0

    def score_cards(self, cards: CardOutlook) -> Scores:
        """The fullest card, the one with the fewest slices, or the one that fragments least."""
        if self.policy == "binpack":
            return 100 * (1 - cards.free / ONE_GPU)
        if self.policy == "spread":
            return np.asarray(100 / (1 + cards.slices.clip(min=0)))
        return least_fragmenting(cards)
