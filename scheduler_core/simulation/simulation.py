"""The real scheduler, run against a simulated cluster."""

from collections import deque
from collections.abc import Callable

from scheduler_core.errors import ClusterError
from scheduler_core.framework.policy import Policy
from scheduler_core.objects.changes import BindRefused, Change
from scheduler_core.objects.quotas import OWNER_LABEL
from scheduler_core.objects.writes import Bind, Write, refusal_of
from scheduler_core.reporting.report import Report
from scheduler_core.scheduler import Scheduler
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.state.cluster import ClusterState

_MOST_ROUNDS = 1000


class Simulation:
    def __init__(
        self, cluster: SimulatedCluster, policy: Policy, owner_label: str = OWNER_LABEL
    ) -> None:
        self.cluster = cluster
        self._changes: deque[Change] = deque()
        self._writes: deque[Write] = deque()
        self._report: Report | None = None
        self.scheduler = Scheduler(
            policy, self._writes.append, ClusterState(owner_label=owner_label)
        )
        self.scheduler.take_over()
        self.close = cluster.watch(self._changes.append)
        self.catch_up()
        # So that Jobs and plain pods have their groups in time for the first session.
        self.scheduler.run_controllers(cluster.now)
        self._carry_out()
        self.catch_up()

    def session(self) -> bool:
        """One session, whose writes wait for `settle`. True if it decided something."""
        self.catch_up()
        return self.scheduler.run(self.cluster.now)

    def settle(self, after_each: Callable[[], None] = lambda: None) -> Report:
        """Run sessions until nothing changes, and report on everything."""
        for _ in range(_MOST_ROUNDS):
            self._carry_out()
            decided = self.session()
            after_each()
            if not decided and not self._writes:
                latest = self.scheduler.publish(self.cluster.now)
                self._report = latest.after(self._report) if self._report else latest
                if not self._writes:
                    return self._report
        raise RuntimeError(f"the cluster did not come to rest in {_MOST_ROUNDS} sessions")

    def decide(self) -> None:
        """Run sessions and carry out their writes until they decide no more, with no report."""
        while self.session() or self._writes:
            self._carry_out()

    def advance(self, seconds: float) -> Report:
        """Let time pass, jumping from one thing that happens to the next."""
        end = self.cluster.now + seconds
        while True:
            report = self.settle()
            if self.cluster.now >= end:
                return report
            self.cluster.advance(min(end, self.cluster.next_finish, self.scheduler.next_deadline))

    def catch_up(self) -> None:
        self.cluster.tend_budgets()
        self.scheduler.apply(self._changes, self.cluster.now)
        self._changes.clear()
        self.scheduler.state.reconcile(self.cluster.now)

    def _carry_out(self) -> None:
        while self._writes:
            write = self._writes.popleft()
            try:
                write.apply(self.cluster)
            except ClusterError as error:
                if isinstance(write, Bind):
                    self._changes.append(BindRefused(write.key, write.uid, str(error)))
                elif refusal := refusal_of(write, error):
                    self._changes.append(refusal)
