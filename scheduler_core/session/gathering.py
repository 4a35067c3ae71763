"""Holds: room kept for the first waiting gang of each queue, so that small jobs cannot starve it.

Holds are worked out afresh from the state. A draining node stays the closest to fitting, so they
stay put from one session to the next without being stored.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler_core.objects.amounts import Amounts, Tally, add, summed
from scheduler_core.objects.shape import Shape
from scheduler_core.session.fit import NO_FIT, Held, Rows
from scheduler_core.session.floor import Floor
from scheduler_core.session.limits import Bound
from scheduler_core.session.packing import Picks, Plan, exceeds, requests_of
from scheduler_core.session.policy import Fill
from scheduler_core.session.session import Session
from scheduler_core.session.ties import Fence, Ties
from scheduler_core.session.turns import Line
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import Account


class Hold(NamedTuple):
    group: Group
    room: Held
    binds_borrowers: bool  # it is within its queue's deserved
    binds_own_queue: bool  # it has waited long

    def binds(self, group: Group, *, borrowing: bool) -> bool:
        gatherer = self.group
        if group is gatherer:
            return False
        return (borrowing and self.binds_borrowers) or (
            self.binds_own_queue
            and group.spec.queue == gatherer.spec.queue
            and group.age_order > gatherer.age_order
            and group.priority <= gatherer.priority
        )


class Holds:
    """Computed only when asked for, since most placements are bound by none."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lines: dict[Account, Line] = {}
        self._holds: dict[Account, Hold] = {}
        self._stale = set(session.leaves)
        self._against_borrowers: Held | None = None

    @cached_property
    def _claims(self) -> "_Claims":
        return _Claims(self._session.floor)

    def all(self) -> list[Hold]:
        self._refresh()
        return sorted(self._holds.values(), key=lambda hold: hold.group.age_order)

    def has_gathered(self, group: Group) -> bool:
        """Its hold binds borrowers, and all of its room is free."""
        session = self._session
        if (
            not _has_a_claim(group)
            or not can_gather(session, group)
            or not self._binds_borrowers(group)
        ):
            return False
        fits = isinstance(session.floor.pack(session.prospect(group), {}, {}), Plan)
        return fits and self._gatherer(session.account(group)) is group

    def against(self, group: Group, *, borrowing: bool) -> Held:
        """The room that this group must leave alone."""
        account = self._session.account(group)
        if not borrowing:
            gatherer = self._gatherer(account)
            if not gatherer or gatherer is group or not self._session.has_waited_long(gatherer):
                return {}
        self._refresh()
        own = self._holds.get(account)
        if not borrowing:
            return own.room if own and own.binds(group, borrowing=False) else {}
        if own and own.binds(group, borrowing=True) != own.binds_borrowers:
            return _merged(h for h in self._holds.values() if h.binds(group, borrowing=True))
        if self._against_borrowers is None:
            self._against_borrowers = _merged(h for h in self._holds.values() if h.binds_borrowers)
        return self._against_borrowers

    def note_placement(self, group: Group) -> None:
        self._stale.add(self._session.account(group))

    def _gatherer(self, account: Account) -> Group | None:
        if account not in self._lines:
            self._lines[account] = Line(self._session, account, _has_a_claim)
        line = self._lines[account]
        while (group := line.first()) and not can_gather(self._session, group):
            line.pass_over()
        return group

    def _refresh(self) -> None:
        gatherers = {account: self._gatherer(account) for account in self._stale}
        self._stale.clear()
        for account, group in gatherers.items():
            if (old := self._holds.get(account)) and old.group is not group:
                self._drop(account)
        for group in sorted(filter(None, gatherers.values()), key=lambda g: g.age_order):
            self._hold_for(group)

    def _hold_for(self, group: Group) -> None:
        session, account = self._session, self._session.account(group)
        within, overdue = self._binds_borrowers(group), session.has_waited_long(group)
        old = self._holds.get(account)
        if not within and not overdue:
            self._drop(account)
        elif not old or old.binds_borrowers != within:
            room = old.room if old else self._stake(group)
            self._holds[account] = Hold(group, room, within, overdue)
            self._against_borrowers = None

    def _stake(self, group: Group) -> Held:
        floor, ask = self._session.floor, self._session.prospect(group)
        ties = Ties(ask.batches, ask.minimum.pods, floor.eligibility, floor.when_drained)
        ties.narrow(floor.when_drained.free)
        ties.follow(floor.room)
        picks = self._session.pods_to_gather(group) or {}
        while len(steps := self._claims.choose(picks, ties.fence)) < sum(picks.values()):
            if not ties.rule_out(steps, floor.when_drained.free):
                break  # older holds have the rest
        return self._claims.stake(steps)

    def _binds_borrowers(self, group: Group) -> bool:
        session, account = self._session, self._session.account(group)
        refusal = (
            None if group.admitted else session.limits.refuse_reservation(account, group.unmet)
        )
        over_quota = not group.admitted and session.refuse_quota(group)
        if over_quota or (refusal and refusal.bound is Bound.CAPABILITY):
            return False  # free nodes would not get it admitted
        room = session.room_within_deserved(account, group)
        return not exceeds(requests_of(session.pods_to_gather(group) or {}), room)

    def _drop(self, account: Account) -> None:
        if hold := self._holds.pop(account, None):
            self._claims.release(hold.room)
            self._against_borrowers = None


def can_gather(session: Session, group: Group) -> bool:
    """Its pods or templates would fit empty nodes and its queue's ceiling."""
    account = session.account(group)
    if not session.could_start(group) or not (group.admitted or account.is_open):
        return False
    picks = session.pods_to_gather(group)
    return picks is not None and not any(
        session.limits.refuse_size(account, needed) for needed in (requests_of(picks), group.unmet)
    )


def _has_a_claim(group: Group) -> bool:
    has_room = group.between_stages or group.promised
    return bool(group.waiting or group.outline) and group.below_minimum and not has_room


def _merged(holds: Iterable[Hold]) -> Held:
    merged: dict[int, Amounts] = {}
    for hold in holds:
        for row, amounts in hold.room.items():
            merged[row] = summed(merged[row], amounts) if row in merged else amounts
    return merged


class _Claims:
    """Chooses the nodes to hold. No two holds claim the same part of a node."""

    def __init__(self, floor: Floor) -> None:
        self._floor = floor
        self._claimed = {name: np.zeros_like(c) for name, c in floor.columns.allocatable.items()}

    def choose(self, picks: Picks, fence: Fence) -> list[tuple[Shape, int]]:
        """A row for as many of the pods as it can find one for. Changes nothing."""
        steps: list[tuple[Shape, int]] = []
        drained = self._floor.when_drained
        for batch, number in picks.items():
            shape = batch.shape
            gaps = np.where(fence.get(batch, True), self._gap(shape, slice(None)), np.inf)
            for _ in range(number):
                allowed = self._floor.emptied.by_score.unbarred(shape) if shape.tags else None
                open_gaps = gaps if allowed is None else np.where(allowed, gaps, np.inf)
                if open_gaps[row := int(open_gaps.argmin())] == np.inf:
                    break
                steps.append((shape, row))
                self._claim(row, shape.requests, 1)
                drained.tag(row, shape.tags)
                gaps[row] = self._gap(shape, row)
        for shape, row in steps:
            self._claim(row, shape.requests, -1)
            drained.tag(row, shape.tags, -1)
        return steps

    def stake(self, steps: Iterable[tuple[Shape, int]]) -> Held:
        room: dict[int, Tally] = {}
        for shape, row in steps:
            self._claim(row, shape.requests, 1)
            add(room.setdefault(row, {}), shape.requests)
        return room

    def release(self, room: Held) -> None:
        for row, amounts in room.items():
            self._claim(row, amounts, -1)

    def _claim(self, row: int, amounts: Amounts, times: int) -> None:
        for name, amount in amounts.items():
            self._claimed[name][row] += amount * times

    def _gap(self, shape: Shape, rows: Rows) -> Fill:
        """The largest part of any of the pod's requests that a node lacks now."""
        floor = self._floor
        possible = floor.eligibility.points(shape.rules)[rows] != NO_FIT
        gap: Fill = 0.0
        for name, amount in shape.requests.items():
            needed = self._claimed[name][rows] + amount
            possible = possible & (needed <= floor.when_drained.free[name][rows])
            gap = np.maximum(gap, (needed - floor.room.free[name][rows]) / amount)
        return np.where(possible, gap, np.inf)
