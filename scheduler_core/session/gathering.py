"""Holds: room kept for the first waiting gang of each queue, so that small jobs cannot starve it.

Holds are worked out afresh from the state. A draining node stays the closest to fitting, so they
stay put from one session to the next without being stored.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from scheduler_core.objects.amounts import Amounts, summed
from scheduler_core.session.fit import Held
from scheduler_core.session.limits import Bound
from scheduler_core.session.packing import Plan, exceeds
from scheduler_core.session.session import Session
from scheduler_core.session.staking import Stake, Stakes
from scheduler_core.session.turns import Line
from scheduler_core.state.groups import Group
from scheduler_core.state.queues import Account


class Hold(NamedTuple):
    group: Group
    room: Held
    start: float | None  # an estimate, from stated run times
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
        self._overdue: dict[Account, bool] = {}
        self._holds: dict[Account, Hold] = {}
        self._stale = {account for account in session.leaves if account.cohorts}
        self._against_borrowers: Held | None = None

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
        account = self._session.account(group)
        if not borrowing:
            if not self._has_one_overdue(account):
                return {}
            gatherer = self._gatherer(account)
            if not gatherer or gatherer is group or not self._session.has_waited_long(gatherer):
                return {}
        self._refresh()
        own = self._holds.get(account)
        if not borrowing:
            return own.room if own and own.binds(group, borrowing=False) else {}
        if own and own.binds(group, borrowing=True) != own.binds_borrowers:
            return room_of(h for h in self._holds.values() if h.binds(group, borrowing=True))
        if self._against_borrowers is None:
            self._against_borrowers = room_of(h for h in self._holds.values() if h.binds_borrowers)
        return self._against_borrowers

    def _has_one_overdue(self, account: Account) -> bool:
        if account not in self._overdue:
            oldest = [cohort.head for cohort in account.cohorts.values()]
            self._overdue[account] = any(map(self._session.has_waited_long, oldest))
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
            room, start = (old.room, old.start) if old else self._stake(group)
            self._holds[account] = Hold(group, room, start, within, overdue)
            self._against_borrowers = None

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
            self._against_borrowers = None


def can_gather(session: Session, group: Group) -> bool:
    """Its pods or templates would fit empty nodes and its queue's ceiling."""
    outlook = session.outlook(group)
    fits = outlook.within_ceiling and outlook.picks is not None and session.could_start(group)
    return fits and (group.admitted or session.account(group).is_open)


def _has_a_claim(group: Group) -> bool:
    has_room = group.between_stages or group.promised
    return bool(group.waiting or group.outline) and group.below_minimum and not has_room


def room_of(holds: Iterable[Hold]) -> Held:
    merged: dict[int, Amounts] = {}
    for hold in holds:
        for row, amounts in hold.room.items():
            merged[row] = summed(merged[row], amounts) if row in merged else amounts
    return merged
