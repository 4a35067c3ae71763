"""Kubernetes' hard placement rules. Resources, pod slots and cordons are checked without it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import ne
from typing import Self

from scheduler_core.objects.rules import Rules, Unsupported
from scheduler_core.plugins.arguments import Arguments
from scheduler_core.state.columns import Columns, Mask

_SWITCHES = {
    Unsupported.POD_AFFINITY: "predicate.PodAffinityEnable",
    Unsupported.TOPOLOGY_SPREAD: "predicate.PodTopologySpreadEnable",
    Unsupported.HOST_PORTS: "predicate.NodePortsEnable",
    Unsupported.VOLUME_CLAIMS: "predicate.VolumeBindingEnable",
}
_HARD_EFFECTS = ("NoSchedule", "NoExecute")


@dataclass(frozen=True)
class Predicates:
    taints: bool
    node_affinity: bool
    switched_off: frozenset[Unsupported]

    @classmethod
    def configured(cls, arguments: Arguments) -> Self:
        is_on = partial(arguments.boolean, default=True)
        return cls(
            taints=is_on("predicate.TaintTolerationEnable"),
            node_affinity=is_on("predicate.NodeAffinityEnable"),
            switched_off=frozenset(rule for rule, name in _SWITCHES.items() if not is_on(name)),
        )

    def cannot_judge(self, rules: Rules) -> list[Unsupported]:
        return [rule for rule in rules.unsupported if rule not in self.switched_off]

    def reject(self, rules: Rules, nodes: Columns) -> Iterator[tuple[str, Mask]]:
        if self.node_affinity:
            for key, value in rules.selector:
                yield f"without the label {key}={value}", nodes.label(key).where(partial(ne, value))
            if rules.required is not None:
                outside = nodes.everywhere()
                for term in rules.required:
                    outside &= ~nodes.matching(term)
                yield "outside its node affinity", outside
        if self.taints:
            for taint in dict.fromkeys(t for taints in nodes.taints.distinct for t in taints):
                if taint.effect in _HARD_EFFECTS and not rules.tolerates(taint):
                    yield f"with the taint {taint}", nodes.with_taint(taint)
