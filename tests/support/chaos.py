"""The real terms, courier and recorder on a simulated cluster, with every fault by a seeded die.

Time moves in ticks, and threads are replaced by the die's choice of what happens next.
"""

from collections import deque
from contextlib import suppress
from types import SimpleNamespace

from django.db import OperationalError, transaction

from scheduler_core.errors import ClusterError, RefusedError, UnavailableError
from vcweb.engine.scheduler_run import SchedulerRun
from vcweb.engine.write_queue import WriteQueue
from vcweb.engine.write_sender import WriteSender
from vcweb.mirror.recorder import Recorder

TICK_S = 5


class Link:
    """One worker's way to the cluster. Its watch lags, and its requests fail."""

    cluster_time = None

    def __init__(self, chaos):
        self._chaos, self.current = chaos, False
        self._sink, self._stop, self.unseen = None, None, deque()

    def watch(self, sink):
        self._sink = sink
        self.relist()
        return self

    def relist(self):
        self.stop()
        self._stop = self._chaos.cluster.watch(self.unseen.append)
        self.pass_on(len(self.unseen))
        self.current = True

    def stop(self):
        if self._stop:
            self._stop()
        self._stop, self.current = None, False
        self.unseen.clear()

    def pass_on(self, most):
        for _ in range(min(most, len(self.unseen))):
            self._sink(self.unseen.popleft())

    def __getattr__(self, method):
        def call(*arguments, **options):
            chaos = self._chaos
            fault = chaos.dice.randrange(4) if chaos.dice.random() < chaos.failure_rate else None
            if fault == 0:
                raise UnavailableError("throttled", 1)
            if fault == 1:
                raise UnavailableError("the request was lost")
            if fault == 2 and method == "bind":
                raise RefusedError("a webhook says no")
            if fault == 3:
                with suppress(ClusterError):
                    getattr(chaos.cluster, method)(*arguments, **options)
                raise UnavailableError("the reply was lost")
            return getattr(chaos.cluster, method)(*arguments, **options)

        return call


class HandOutbox:
    """In place of the senders' threads."""

    is_behind = False

    def __init__(self, store, sink, leading, is_current, has_node):
        self._courier, self.queue = WriteSender(store, sink, has_node), WriteQueue()
        self._may_write = lambda: leading() and is_current()
        self.put = self.queue.put

    def withdraw_binds(self):
        return self._courier.withdraw_binds(self.queue)

    def slow_namespaces(self):
        return {}

    def send(self, most, now):
        for _ in range(most):
            if not self._may_write() or not (write := self.queue.take(now)):
                return
            retry = self._courier.send(write)
            self.queue.done(write, retry and now + retry.delay)

    def close(self, patience):
        pass


class Worker:
    def __init__(self, chaos, name):
        self._chaos, self.link, self.leads = chaos, Link(chaos), False
        self.scheduler_run = SchedulerRun(
            self.link, lambda: chaos.policy, lambda: None, None, observing=False
        )
        self.recorder = Recorder(chaos.cluster, "schedule", name)
        self.recorder.source = self
        self.resync = self.scheduler_run.resync

    def lead(self):
        self.leads = True
        self.scheduler_run.lead(lambda: self.leads)

    def step(self, events, writes):
        self.link.pass_on(events)
        if report := self.scheduler_run.run_session():
            self.recorder.reports.offer(report)
        self.scheduler_run._outbox.send(writes, self._chaos.cluster.now)

    def record(self, statements):
        """The database fails after so many statements. True if the report got in."""
        if not (report := self.recorder.reports.take()):
            return False
        left = iter(range(statements))

        def failing(execute, sql, *rest):
            if "SAVEPOINT" not in sql and next(left, None) is None:
                raise OperationalError("the database has gone")
            return execute(sql, *rest)

        with transaction.get_connection().execute_wrapper(failing):
            return self.recorder.try_to_record(report) and self.leads


def virtual_time(cluster):
    return SimpleNamespace(time=lambda: cluster.now, monotonic=lambda: cluster.now)
