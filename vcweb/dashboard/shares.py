"""Why a queue deserves what it does, as a sum that a reader can check."""

from collections.abc import Iterable

from scheduler_core.objects.units import count, figure, phrase
from vcweb.mirror.models import Queue

_MOST_NAMED = 5
_NEVER_A_SUM = ("budget", "models", "total")
_WITHOUT_A_SUM = {
    "spec": "As its deserved says.",
    "unnamed": "Its deserved does not name this resource.",
    "children": "What the queues below it deserve, added up.",
    "drf": "Its part by dominant resource fairness, down the tree of its hierarchy annotations.",
    "guarantee": "Its guarantee, which is kept for it even when unused.",
    "capability": "Cut to its capability.",
    "total": "As much as its capability, guarantee or budget of GPUs in total makes it.",
    "budget": "Its budget is spent, so it deserves only its guarantee, and borrows the rest.",
    "models": "What it deserves of each GPU model, added up.",
    "demand": "All that it asks for.",
}


def reason_for_share(queue: Queue, siblings: Iterable[Queue], resource: str) -> str:
    steps = queue.figures.steps[resource]
    if steps.settled_by == "demand" and not steps.demand:
        return "It asks for none, so its share goes to the others until it does."
    if not steps.weights or steps.weight_kept is not None or steps.settled_by in _NEVER_A_SUM:
        pool = phrase(resource, steps.pool)
        by_use = f"Its part of {pool} among the queues that want it, by their weights"
        return _WITHOUT_A_SUM.get(steps.settled_by, f"{by_use} after recent use.")

    def say(number: float) -> str:
        return figure(resource, abs(number))

    part = f"{say(steps.pool)} × {steps.weight}/{steps.weights} = {say(steps.by_weight)} by weight"
    if not (more := _beyond_weight(queue, resource)):
        return f"{part}."
    if steps.settled_by == "guarantee" and more > 0:
        return f"{part}, plus {say(more)} to reach its guarantee."
    if more < 0 and steps.settled_by == "capability":
        return f"{part}, less {say(more)} that its capability does not allow."
    if more < 0 and steps.demand <= steps.deserved:
        return f"{part}, less {say(more)} that it does not ask for."
    # What one queue has above its weight's part, its siblings have below theirs.
    gaps = {each.name: _beyond_weight(each, resource) for each in siblings}
    opposite = {name: abs(gap) for name, gap in gaps.items() if gap * more < 0}
    names = _largest(opposite, resource)
    if more < 0:
        return f"{part}, less {say(more)} towards the guarantees of {names}."
    return f"{part}, plus {say(more)} of the {say(sum(opposite.values()))} left by {names}."


def _beyond_weight(queue: Queue, resource: str) -> float:
    steps = queue.figures.steps.get(resource)
    return round(steps.deserved - steps.by_weight, 3) if steps else 0


def _largest(amounts: dict[str, float], resource: str) -> str:
    ordered = sorted(amounts, key=lambda name: (-amounts[name], name))
    parts = [f"{name} ({figure(resource, amounts[name])})" for name in ordered[:_MOST_NAMED]]
    if rest := ordered[_MOST_NAMED:]:
        together = figure(resource, sum(amounts[name] for name in rest))
        parts.append(f"{count(len(rest), 'more queue')} ({together})")
    return ", ".join(parts) or "other queues"
