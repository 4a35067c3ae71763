"""Fits a pod's claims to the DRA devices of nodes."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler_core.objects.amounts import Tally, add
from scheduler_core.objects.device_charges import charges_of_device
from scheduler_core.objects.device_requests import ALL, MOST_DEVICES, Alternative, WantedClaim
from scheduler_core.objects.device_slices import DeviceId
from scheduler_core.objects.device_use import ALL_THAT_IT_NEEDS
from scheduler_core.objects.node import OfferedDevice
from scheduler_core.objects.pod_devices import Given
from scheduler_core.placement.devices.amounts import Choice, OnNode, OnRows
from scheduler_core.placement.devices.search import (
    NO_VALUE,
    Free,
    Option,
    Problem,
    Request,
    count_pods,
    interned,
    is_free,
    solve,
)
from scheduler_core.state.columns import Column, Columns, Mask

Claims = tuple[WantedClaim, ...]
_CLAIMS_KEPT = 256


class Posed(NamedTuple):
    """Some claims, as a problem for one node."""

    problem: Problem
    for_the_next_pod: Problem  # without the claims that it would share with the first
    devices: tuple[OfferedDevice, ...]  # by candidate


class ClaimFit:
    """Answers for the nodes of one `Columns`."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._posed = lru_cache(_CLAIMS_KEPT)(lambda _: dict[int, Posed]())

    def posed(self, claims: Claims, row: int) -> Posed:
        """The problem of these claims on a node."""
        by_row = self._posed(claims)
        if row not in by_row:
            devices = self._columns.nodes[row].devices
            by_row[row] = _pose(claims, devices.offered if devices else ())
        return by_row[row]

    def states(self, claims: Claims, nodes: OnRows) -> Iterator[tuple[Posed, Free]]:
        """Each node's problem, and what is free of its parts."""
        tables: dict[tuple[str, ...], list[Free]] = {}
        for position, row in enumerate(nodes.rows.tolist()):
            parts = (posed := self.posed(claims, row)).problem.parts
            if parts not in tables:
                tables[parts] = nodes.by_row(parts)
            yield posed, tables[parts][position]

    def slots(self, claims: Claims, nodes: OnRows) -> Column:
        """How many pods with these claims each node could take."""
        counts = [count_pods(*posed[:2], free) for posed, free in self.states(claims, nodes)]
        return np.array(counts, dtype=np.int64)

    def gap(self, claims: Claims, nodes: OnRows) -> Column:
        """How far each node is from having the devices, in thousandths. 0 if it has them."""
        gaps = [_gap(posed.problem, free) for posed, free in self.states(claims, nodes)]
        return np.array(gaps, dtype=np.int64)

    def alternatives_passed(self, claims: Claims, nodes: OnRows) -> Column:
        """How many earlier alternatives each node would pass over."""
        solutions = (solve(posed.problem, free) for posed, free in self.states(claims, nodes))
        return np.array([sum(pick.option for pick in each or ()) for each in solutions], np.int64)

    def passed_on(self, claims: Claims, node: OnNode) -> int | None:
        """`alternatives_passed` for one node, or None if the claims do not fit it."""
        problem = self.posed(claims, node.row).problem
        solution = solve(problem, node.left(problem.parts))
        return None if solution is None else sum([pick.option for pick in solution])

    def like(self, claims: Claims, row: int) -> Mask:
        """The nodes whose devices for these claims are the same as this one's."""

        def kind(of: int) -> object:
            problem, _, devices = self.posed(claims, of)
            return problem, [each.device.gpus for each in devices]

        own = kind(row)
        return np.array([kind(each) == own for each in range(len(self._columns))])

    def choose(
        self, claims: Claims, node: OnNode, now: OnNode | None, *, is_frugal: bool
    ) -> Choice | None:
        """Devices that are free in `node`, and if possible `now` too."""
        if is_frugal:
            claims = tuple(map(_smallest_first, claims))
        problem, _, devices = self.posed(claims, node.row)
        ranks: tuple[int, ...] = ()
        if is_frugal:
            ranks = tuple([each.device.gpus for each in devices])
        elif now:
            free = now.left(problem.parts)
            ranks = tuple([not is_free(problem, each, free) for each in range(len(devices))])
        if (solution := solve(problem, node.left(problem.parts), ranks)) is None:
            return None
        parts: Tally = {}
        charges: Tally = {}
        results: dict[str, list[tuple[str, DeviceId]]] = {claim.name: [] for claim in claims}
        requests = ((claim.name, each) for claim in claims for each in claim.asks.requests)
        for (claim, alternatives), pick in zip(requests, solution, strict=True):
            chosen = alternatives[pick.option]
            for offered in (devices[each] for each in sorted(pick.candidates)):
                add(parts, dict(offered.takes))
                add(charges, charges_of_device(chosen.device_class, offered.device.gpus))
                results[claim].append((chosen.name, offered.device.id))
        return Choice(
            parts, charges, Given(claims=tuple((n, tuple(r)) for n, r in results.items()))
        )


def _smallest_first(claim: WantedClaim) -> WantedClaim:
    """The claim, with each request's alternatives in order of how many devices they take."""
    requests = (
        tuple(sorted(request, key=lambda each: each.count or MOST_DEVICES))
        for request in claim.asks.requests
    )
    return claim._replace(asks=replace(claim.asks, requests=tuple(requests)))


def _pose(claims: Claims, offered: Sequence[OfferedDevice]) -> Posed:
    positions: dict[int, int] = {}  # of the candidates, by their place in `offered`
    constraints = [(at, each) for at, claim in enumerate(claims) for each in claim.asks.constraints]

    def option(claim: int, alternative: Alternative) -> Option:
        selected = [i for i, each in enumerate(offered) if alternative.selects(each.device) is True]
        allowed = [
            i for i in selected if offered[i].is_usable and alternative.tolerates(offered[i].device)
        ]
        covering = (
            index
            for index, (of_claim, constraint) in enumerate(constraints)
            if of_claim == claim and alternative.is_among(constraint.requests)
        )
        return Option(
            max(len(selected), 1) if alternative.count == ALL else alternative.count,
            tuple(positions.setdefault(i, len(positions)) for i in allowed),
            tuple(covering),
        )

    requests = tuple(
        Request(at, tuple(option(at, alternative) for alternative in request))
        for at, claim in enumerate(claims)
        for request in claim.asks.requests
    )
    devices = tuple(offered[i] for i in positions)
    parts: dict[str, int] = {}
    needs = tuple(
        tuple((parts.setdefault(name, len(parts)), amount) for name, amount in each.takes)
        for each in devices
    )
    values = tuple(_coded(constraint.attribute, devices) for _, constraint in constraints)
    problem = Problem(tuple(parts), needs, requests, values)
    own = tuple(each for each in requests if not claims[each.claim].shared_key)
    return Posed(interned(problem), interned(replace(problem, requests=own)), devices)


def _coded(attribute: str, devices: Sequence[OfferedDevice]) -> tuple[int, ...]:
    codes: dict[object, int] = {}
    values = (each.device.properties.attribute(attribute) for each in devices)
    return tuple(
        NO_VALUE if v is None else codes.setdefault((type(v), v), len(codes)) for v in values
    )


@lru_cache(maxsize=4096)
def _gap(problem: Problem, free: Free) -> int:
    if solve(problem, free) is not None:
        return 0

    def lacking(option: Option) -> int:
        found = sum(is_free(problem, each, free) for each in option.candidates)
        return ALL_THAT_IT_NEEDS * (option.number - found) // option.number

    return max(1, *(min(map(lacking, request.options)) for request in problem.requests))
