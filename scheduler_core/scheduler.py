"""The core's front door. Changes go in through `apply`; writes come out through `emit`."""

import math
import pickle
from collections.abc import Iterable

from msgspec.structs import replace

from scheduler_core.actions import ACTIONS
from scheduler_core.controllers.manager import Controllers
from scheduler_core.controllers.statuses import StatusWriter
from scheduler_core.controllers.volcanos_evictions import VolcanosEvictions
from scheduler_core.framework.policy import Policy
from scheduler_core.objects.changes import Change
from scheduler_core.objects.writes import Emit, Write
from scheduler_core.preemption.false_starts import binds_that_stand
from scheduler_core.preemption.nominations import review_nominations, take_over
from scheduler_core.reporting.quotas import with_current_budgets
from scheduler_core.reporting.report import Report
from scheduler_core.reporting.reporter import Reporter
from scheduler_core.session.cache import SchedulerCache
from scheduler_core.session.rollback import roll_back_broken_starts
from scheduler_core.session.session import Session
from scheduler_core.state.budgets import count_spending
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.groups import Group

_ENDS_KEPT_S = 600.0
_LOOKS_A_HALF_LIFE = 16


class Scheduler:
    """Keeps the state, and runs sessions and controllers on it. It is not thread-safe.

    With nothing changed, `run` and `publish` cost next to nothing.
    """

    def __init__(self, policy: Policy, emit: Emit, state: ClusterState | None = None) -> None:
        """With a state that is observing, it decides nothing and writes nothing."""
        self.policy = policy
        self.state = state or ClusterState()
        self.state.set_group_fields(policy.group_fields)
        self.state.set_gpu_model_label(policy.gpu_model_label)
        self.state.devices.share_cards(policy.shares_cards)
        self._send_on = emit
        self._is_new_leader = state is None
        self._reporter = Reporter(self.state)
        self.controllers = Controllers(self.state, self._emit)
        self._statuses = StatusWriter()
        self._volcanos_evictions = VolcanosEvictions(self.state)
        self._cache: SchedulerCache | None = None
        self._session: Session | None = None
        self._published: tuple[Session, Report] | None = None
        self._next_overdue = math.inf

    def configure(self, policy: Policy) -> None:
        """Use this policy from the next `run`. What is admitted, placed or nominated stays so."""
        self.policy, self.state.changed = policy, True
        self.state.set_group_fields(policy.group_fields)
        self.state.set_gpu_model_label(policy.gpu_model_label)
        self.state.devices.share_cards(policy.shares_cards)
        if not policy.half_life:
            self.state.queues.note_use(0, 0)

    def apply(self, changes: Iterable[Change], now: float) -> None:
        """Take in changes from the watch."""
        for change in changes:
            self.state.apply(change, now)
            self.controllers.observe(change, now)
            if self.state.evicted_by_volcano:
                self._volcanos_evictions.run(now)

    def follow(self, changes: Iterable[Change], now: float) -> None:
        """Take in changes as a standby. Apply fresh lists before `take_over`."""
        for change in changes:
            self.state.apply(change, now)
        self.state.reconcile(now)
        self.state.forget_unreported(now - _ENDS_KEPT_S)

    def take_over(self) -> None:
        """Become the leader. The next session picks up what the last one had under way."""
        self.state.stop_observing()
        self._is_new_leader = True

    def resync(self) -> None:
        """Have the report after the next `run` list everything."""
        self._reporter.resync()
        self.controllers.resync()

    def run(self, now: float) -> bool:
        """Run a session, then the controllers. True if another session may have more to do."""
        # A Job that is to restart must say so first, or the session would give its place away.
        self.state.reconcile(now)
        self.controllers.run_jobs(now)
        decided = self.decide(now)
        self.run_controllers(now)
        self.state.reconcile(now)
        return decided or self.state.changed or self.state.room_changed

    def run_controllers(self, now: float) -> None:
        """Have the controllers act on the state as it is."""
        self.controllers.run(self.policy, now, after_a_session=self._session is not None)

    def decide(self, now: float) -> bool:
        """Run a session, if anything has changed. True if another may have more to do."""
        state = self.state
        # 1. Bring the ledger up to date with the changes that have been applied.
        state.reconcile(now)
        is_due = state.changed or now >= self._next_overdue
        if not is_due and not state.backlog_grew and self._stands_still(now):
            return False
        self._count_spending(now)
        self._reporter.forget_standstill()
        is_due |= state.room_changed
        state.changed = state.room_changed = state.backlog_grew = False
        last, session = self._session, self.look(now)
        self._session = session
        if not is_due and last and _would_decide_the_same(last, session):
            session.wake_at(self._next_overdue)
        elif not state.observing:
            # 2. Bind the gangs that earlier sessions nominated, if their room has come free.
            if self._is_new_leader:
                self._is_new_leader = False
                take_over(session)
            review_nominations(session)
            # 3. Run the actions: admit, place and evict.
            for action in self.policy.actions:
                if session.anyone_waits:
                    ACTIONS[action](session)
            # 4. Send the binds that were kept back in case a later action evicted their pods.
            self._send(binds_that_stand(session))
            # 5. Undo the starts that could not be completed.
            roll_back_broken_starts(session)
        # 6. Note what each queue now has, and when time alone could change an answer.
        if half_life := self.policy.half_life:
            state.queues.note_use(now, half_life)
            session.wake_at(now + half_life / _LOOKS_A_HALF_LIFE)
        session.wake_at(self._count_spending(now))
        self._next_overdue = min(session.next_deadline, self._first_to_become_overdue(now))
        return state.changed

    @property
    def session(self) -> Session | None:
        """The latest session."""
        return self._session

    def look(self, now: float) -> Session:
        """A session in which no action has run."""
        session = self._open_session(now)
        if not self.state.observing:
            session.lapse_infeasible_groups()
        return session

    def snapshot(self) -> bytes:
        """The state and the policy, for a `Preview`. Take it between a `run` and an `apply`."""
        return pickle.dumps((self.state, self.policy), pickle.HIGHEST_PROTOCOL)

    def publish(self, now: float) -> Report:
        """Write statuses and report, as of the last `run`. Apply no change in between."""
        assert self._session, "publish() follows run()"
        if self._published and self._published[0] is self._session:
            report = self._published[1]
        else:
            report = self._reporter.report(self._session)
            self._next_overdue = min(self._next_overdue, self._session.next_deadline)
            self._published = (
                self._session,
                replace(report, first=False, groups={}, nodes={}, stints={}),
            )
        for key in report.groups:
            if group := self.state.groups.get(key):
                cause, limited = (
                    self._reporter.cause_of(group),
                    self._reporter.beyond_a_limit(group),
                )
                self._send(self._statuses.sync(group, cause, limited, now))
        causes = {key: group.cause if group else None for key, group in report.groups.items()}
        return replace(
            report,
            as_of=now,
            since=now,
            queues=with_current_budgets(report.queues, self.state.queues, now),
            jobs=self.controllers.publish(self.policy, causes, now),
            workflows=self.controllers.workflows.take_reports(),
            evictions=self.controllers.evictions.take_reports()
            | self._volcanos_evictions.take_reports(now),
        )

    @property
    def next_deadline(self) -> float:
        """When time alone could next change an answer."""
        return min(self._next_overdue, self.state.next_timer, self.controllers.next_deadline)

    def _open_session(self, now: float) -> Session:
        state, policy, last = self.state, self.policy, self._cache
        self._cache = last.renewed(state, policy) if last else SchedulerCache(state, policy)
        return Session(state, self._cache, now, self._emit, self._admitted)

    def _stands_still(self, now: float) -> bool:
        """Whether no action need run, given that at most the room has changed."""
        if not self.state.room_changed:
            return True
        if not self._reporter.resume_standstill(session := self._open_session(now)):
            return False
        self._session, self.state.room_changed = session, False
        return True

    def _count_spending(self, now: float) -> float:
        """Only the scheduler that enforces budgets counts them."""
        if self.state.observing or not self.state.queues.budgeted:
            return math.inf
        return count_spending(self.state.queues, now)

    def _admitted(self, group: Group) -> None:
        self._send(self._statuses.admission(group))

    def _emit(self, write: Write) -> None:
        if not self.state.observing:
            self._send_on(write)

    def _send(self, writes: Iterable[Write]) -> None:
        for write in writes:
            self._emit(write)

    def _first_to_become_overdue(self, now: float) -> float:
        first, policy = math.inf, self.policy
        for queue in self.state.queues.tree:
            for each in queue.classes.values():
                for moment in policy.turning_points(each.head):
                    if now < moment < first:
                        first = moment
        return first


def _would_decide_the_same(last: Session, session: Session) -> bool:
    """Whether a session can be skipped, given that only the backlog has grown since the last.

    What stops the first of a class stops those behind it. But they add to their queue's demand, and
    they may state a run time that lets them into reserved room.
    """
    if session.nodes.release_times or session.policy.half_life:
        return False
    return last.cache.deserved is None or last.cache.deserved == session.deserved
