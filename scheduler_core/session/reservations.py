"""Holds: room kept for the first waiting gang of each queue, so that small jobs cannot starve it.

Holds are worked out afresh from the state. A draining node stays the closest to fitting, so they
stay put from one session to the next without being stored.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from scheduler_core.objects.amounts import Amounts, summed
from scheduler_core.placement.placer import Plan, exceeds
from scheduler_core.placement.scoring import Held
from scheduler_core.placement.soonest_free import Stake, Stakes
from scheduler_core.session.order import Line
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Bound
from scheduler_core.state.queues import Account


class Hold(NamedTuple):
    group: Group
    room: Held
    start: float | None  # an estimate, from stated run times
    binds_borrowers: bool  # it is within its queue's deserved
    binds_own_queue: bool  # it has waited long, or is restarting
    binds_all_queues: bool  # longer still


class Holds:
    """Computed only when asked for, since most placements are bound by none."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lines: dict[Account, Line] = {}
        self._overdue: dict[Account, bool] = {}
        self._holds: dict[Account, Hold] = {}
        self._stale = {account for account in session.leaves if account.cohorts}
        self._merged: tuple[list[Hold], Held] | None = None  # the last, which the next may share

    @classmethod
    def of(cls, session: Session) -> "Holds":
        """Shared until the session next admits or places a group."""
        if (key := ("holds", session.admissions)) not in session.worked_out:
            session.worked_out[key] = cls(session)
        holds: Holds = session.worked_out[key]
        return holds

    @cached_property
    def _stakes(self) -> Stakes:
        return Stakes(self._session.floor, self._session.now)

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
        holds = self.binding(group, borrowing=borrowing)
        if len(holds) < 2:
            return holds[0].room if holds else {}
        if not self._merged or self._merged[0] != holds:
            self._merged = holds, room_of(holds)
        return self._merged[1]

    def binding(self, group: Group, *, borrowing: bool) -> list[Hold]:
        session, account = self._session, self._session.account(group)
        if borrowing:
            self._refresh()
        else:  # only old holds can bind it, and younger ones do not change which nodes those get
            oldest = session.now - session.policy.gather_against_all_after
            if self._has_one_overdue(account) and (own := self._gatherer(account)):
                overdue = own is not group and session.holds_against_its_queue(own)
                oldest = max(oldest, own.created) if overdue else oldest
            if oldest == -math.inf:
                return []
            self._refresh(oldest)
        return [
            hold
            for hold in self._holds.values()
            if hold.group is not group
            and ((borrowing and hold.binds_borrowers) or self._binds_by_age(hold, group))
        ]

    def _binds_by_age(self, hold: Hold, group: Group) -> bool:
        session, gatherer = self._session, hold.group
        if not hold.binds_own_queue or group.priority > gatherer.priority:
            return False
        if group.age_order < gatherer.age_order:
            return False
        if (account := session.account(group)) is (theirs := session.account(gatherer)):
            return True
        if not hold.binds_all_queues or account.spec.priority > theirs.spec.priority:
            return False
        needed, guarantee = session.outlook(group).needed, session.limits.guarantee[account]
        assured = [
            account.taken(r) + needed[r] <= most for r, most in guarantee.items() if r in needed
        ]
        return not (assured and all(assured))

    def _has_one_overdue(self, account: Account) -> bool:
        if account not in self._overdue:
            oldest = [cohort.head for cohort in account.cohorts.values()]
            self._overdue[account] = any(map(self._session.holds_against_its_queue, oldest))
        return self._overdue[account]

    def note_placement(self, group: Group) -> None:
        self._stale.add(self._session.account(group))

    def _gatherer(self, account: Account) -> Group | None:
        if not self._session.policy.gathers:
            return None
        if account not in self._lines:
            self._lines[account] = Line(self._session, account, _has_a_claim)
        line = self._lines[account]
        while (group := line.first()) and not can_gather(self._session, group):
            line.pass_over()
        return group

    def _refresh(self, created_by: float = math.inf) -> None:
        gatherers = {}
        for account in [
            a
            for a in self._stale
            if created_by == math.inf or a in self._holds or _has_any(a, created_by)
        ]:
            group = self._gatherer(account)
            if not group or group.created <= created_by or account in self._holds:
                gatherers[account] = group
                self._stale.remove(account)
        for account, group in gatherers.items():
            if (old := self._holds.get(account)) and old.group is not group:
                self._drop(account)
        for group in sorted(filter(None, gatherers.values()), key=lambda g: g.age_order):
            self._hold_for(group)

    def _hold_for(self, group: Group) -> None:
        session, account = self._session, self._session.account(group)
        within, overdue = self._binds_borrowers(group), session.holds_against_its_queue(group)
        old = self._holds.get(account)
        if not within and not overdue:
            self._drop(account)
        else:
            room, start = (old.room, old.start) if old else self._stake(group)
            ancient = session.now >= group.created + session.policy.gather_against_all_after
            # If its own capability keeps it out, free nodes would not start it.
            room_in_queue = session.limits.below_capability(account) if ancient else {}
            binds_all = ancient and not exceeds(session.outlook(group).needed, room_in_queue)
            self._holds[account] = Hold(group, room, start, within, overdue, binds_all)

    def _stake(self, group: Group) -> Stake:
        session = self._session
        stake = self._stakes.stake(session.prospect(group), session.pods_to_gather(group) or {})
        for row in stake.room if stake.start else ():
            for pod in session.floor.timetable.ending(row, session.now)[:1]:
                session.wake_at(pod.ends_at)  # it may overrun
        return stake

    def _binds_borrowers(self, group: Group) -> bool:
        session, account = self._session, self._session.account(group)
        refusal = (
            None if group.admitted else session.limits.refuse_reservation(account, group.unmet)
        )
        over_quota = not group.admitted and session.refuse_quota(group)
        if over_quota or (refusal and refusal.bound is Bound.CAPABILITY):
            return False  # free nodes would not get it admitted
        room = session.room_within_deserved(account, group)
        return not exceeds(session.outlook(group).needed, room)

    def _drop(self, account: Account) -> None:
        if hold := self._holds.pop(account, None):
            self._stakes.release(hold.room)


def can_gather(session: Session, group: Group) -> bool:
    """Its pods or templates would fit empty nodes and its queue's ceiling."""
    outlook = session.outlook(group)
    fits = outlook.within_ceiling and outlook.picks is not None and session.could_start(group)
    return fits and (group.admitted or session.account(group).is_open)


def _has_any(account: Account, created_by: float) -> bool:
    return any([each.entries[0].age_order[0] <= created_by for each in account.cohorts.values()])


def _has_a_claim(group: Group) -> bool:
    has_room = group.between_stages or group.promised
    waits = bool(group.waiting or group.outline) and group.below_minimum
    return waits and not has_room and not group.abandoned


def room_of(holds: Iterable[Hold]) -> Held:
    merged: dict[int, Amounts] = {}
    for hold in holds:
        for row, amounts in hold.room.items():
            merged[row] = summed(merged[row], amounts) if row in merged else amounts
    return merged
