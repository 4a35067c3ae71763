"""Where a configuration makes large GPU jobs wait for longer than the recommended one would."""

import math
from collections.abc import Iterable

from scheduler_core.framework.policy import Policy
from scheduler_core.objects.constraints import Constraints
from scheduler_core.objects.quantity import CPU, MEMORY, PODS, unit_of
from scheduler_core.objects.shape import shape_of

_SPREADS = "Small GPU jobs are spread over the nodes, so few whole nodes stay free for large ones."
_HOLDS_NOTHING = (
    "No nodes are held for a large gang against other queues, so their small jobs can keep it "
    "waiting for weeks."
)


def advice_on(policy: Policy, resources: Iterable[str]) -> list[str]:
    """A sentence for each such weakness, on a cluster that has these resources."""
    if not (gpus := [name for name in resources if name.endswith("/gpu")]):
        return []
    advice = []
    if any(not _packs(policy, gpu) for gpu in gpus):
        advice.append(_SPREADS)
    against_all = min(policy.gather_multi_node_after, policy.gather_against_all_after)
    if not policy.gathers or against_all == math.inf:
        advice.append(_HOLDS_NOTHING)
    return advice


def _packs(policy: Policy, gpu: str) -> bool:
    """Whether a pod of one GPU scores higher on a half-full node of eight than on an empty one."""
    shape = shape_of({gpu: unit_of(gpu), CPU: 1, MEMORY: 1, PODS: 1}, Constraints())

    def score(pods: int) -> float:
        # GPU pods seldom take their full part of a node's cpu and memory.
        fill = {gpu: pods / 8, CPU: pods / 12, MEMORY: pods / 12, PODS: pods / 110}
        return round(sum(float(each.score(shape, fill)) for each in policy.fill_scorers), 6)

    return score(5) > score(1)
