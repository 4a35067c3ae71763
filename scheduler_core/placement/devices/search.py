"""The backtracking search for one pod's devices on one node.

It knows only numbers, so that all the nodes that are alike share its answers. A *candidate* is
something that may be picked, such as a device, or a card for one container. It is known by its
position.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from scheduler_core.objects.device_requests import MOST_DEVICES

MOST_STEPS = 5_000
NO_VALUE = -1
ANY_NUMBER = 2**31
_ANSWERS_KEPT = 2**14


class Option(NamedTuple):
    """One way to meet a request: so many of these candidates."""

    number: int
    candidates: tuple[int, ...]
    constraints: tuple[int, ...] = ()  # those of the problem that cover it


class Request(NamedTuple):
    """Something that the pod needs, with the ways to meet it, best first."""

    claim: int
    options: tuple[Option, ...]


class Problem(msgspec.Struct, frozen=True, cache_hash=True):
    """All that a pod asks of a node's devices."""

    parts: tuple[str, ...]
    needs: tuple[tuple[tuple[int, int], ...], ...]  # by candidate: each part's index, and an amount
    requests: tuple[Request, ...]
    # By constraint and candidate: a code for the attribute, which all that it covers must share.
    values: tuple[tuple[int, ...], ...] = ()


class Pick(NamedTuple):
    """How one request is met."""

    option: int
    candidates: tuple[int, ...]


Free = tuple[int, ...]  # of each of a problem's parts
Solution = tuple[Pick, ...]  # by request


@lru_cache(maxsize=_ANSWERS_KEPT)
def interned(problem: Problem) -> Problem:
    """The one copy of equal problems, which the caches then compare at a glance."""
    return problem


@lru_cache(maxsize=_ANSWERS_KEPT)
def solve(problem: Problem, free: Free, ranks: tuple[int, ...] = ()) -> Solution | None:
    """The first picks that fit, trying candidates of lower rank first. None if none are found."""
    search = _Search(problem, list(free), ranks)
    return tuple(search.picks) if search.meet(0) else None


@lru_cache(maxsize=_ANSWERS_KEPT)
def count_pods(first: Problem, others: Problem, free: Free) -> int:
    """How many pods fit, one after another. Both problems must have the same parts."""
    left, problem, pods = list(free), first, 0
    while (solution := solve(problem, tuple(left))) is not None:
        if not any(pick.candidates for pick in solution):
            return ANY_NUMBER
        for candidate in (each for pick in solution for each in pick.candidates):
            for part, amount in problem.needs[candidate]:
                left[part] -= amount
        problem, pods = others, pods + 1
    return pods


def is_free(problem: Problem, candidate: int, free: Sequence[int]) -> bool:
    """Whether this candidate alone could be picked."""
    return all([free[part] >= amount for part, amount in problem.needs[candidate]])


class _Search:
    """Depth first, request by request. On success, `picks` has the answer."""

    def __init__(self, problem: Problem, free: list[int], ranks: tuple[int, ...]) -> None:
        self.picks: list[Pick] = []
        self._problem = problem
        self._free = free
        self._ranks = ranks
        self._agreed = [NO_VALUE] * len(problem.values)
        self._steps_left = MOST_STEPS

    def meet(self, position: int) -> bool:
        """Meet the requests from this one on."""
        requests = self._problem.requests
        if position == len(requests):
            return True
        claim, options = requests[position]
        earlier = zip(requests, self.picks, strict=False)
        had = sum(len(pick.candidates) for request, pick in earlier if request.claim == claim)
        for index, option in enumerate(options):
            candidates = self._open(option, option.candidates)
            if self._ranks:
                candidates.sort(key=self._ranks.__getitem__)
            if had + option.number <= MOST_DEVICES and self._pick(position, index, candidates, ()):
                return True
        return False

    def _pick(self, position: int, index: int, left: list[int], picked: tuple[int, ...]) -> bool:
        option = self._problem.requests[position].options[index]
        if len(picked) == option.number:
            self.picks.append(Pick(index, picked))
            if self.meet(position + 1):
                return True
            self.picks.pop()
            return False
        lacking = option.number - len(picked)
        if not self._could_finish(position, lacking, left):
            return False
        for at, candidate in enumerate(left[: len(left) - lacking + 1]):
            if self._steps_left <= 0:
                return False
            self._steps_left -= 1
            agreed = list(self._agreed)
            self._take(candidate, 1)
            for each in option.constraints:
                self._agreed[each] = self._problem.values[each][candidate]
            rest = self._open(option, left[at + 1 :]) if lacking > 1 else []
            if self._pick(position, index, rest, (*picked, candidate)):
                return True
            self._take(candidate, -1)
            self._agreed = agreed
        return False

    def _could_finish(self, position: int, lacking: int, left: list[int]) -> bool:
        """A count of candidates, which spares trying every combination where there are too few."""
        if len(left) < lacking:
            return False
        together = set(left)
        for request in self._problem.requests[position + 1 :]:
            found = [(each.number, self._open(each, each.candidates)) for each in request.options]
            if not (possible := [(number, some) for number, some in found if len(some) >= number]):
                return False
            lacking += min(number for number, _ in possible)
            together.update(*(some for _, some in possible))
        return len(together) >= lacking

    def _open(self, option: Option, candidates: Sequence[int]) -> list[int]:
        """Those that could be picked next."""
        found = [each for each in candidates if is_free(self._problem, each, self._free)]
        for constraint in option.constraints:
            values, agreed = self._problem.values[constraint], self._agreed[constraint]
            found = [e for e in found if values[e] != NO_VALUE and agreed in (NO_VALUE, values[e])]
        return found

    def _take(self, candidate: int, times: int) -> None:
        for part, amount in self._problem.needs[candidate]:
            self._free[part] -= amount * times
