"""Sends writes over several connections while deciding goes on, until each outcome is known."""

import random
import threading
import time
from collections.abc import Callable
from typing import cast

from scheduler_core.errors import UnavailableError
from scheduler_core.objects.changes import BindRefused, Change, CreateRefused
from scheduler_core.objects.events import pod_event
from scheduler_core.objects.writes import Bind, Create, Store, Write, task_of
from vcweb.cluster import Sink
from vcweb.engine.slow_namespaces import SlowNamespaces
from vcweb.engine.write_queue import SENDERS, WriteQueue, namespace_of
from vcweb.engine.write_sender import WriteSender

_LOOK_AGAIN_S = 0.05
_FEW_WRITES = 100


class _Fenced:
    """A store that asks again before each request, since some writes make several."""

    def __init__(self, store: Store, leading: Callable[[], bool]) -> None:
        self._store = store
        self._leading = leading

    def __getattr__(self, method: str) -> object:
        if not self._leading():
            raise UnavailableError("this process has lost the Lease")
        return getattr(self._store, method)


class Outbox:
    """The backlog, and the threads that send it."""

    def __init__(
        self,
        store: Store,
        sink: Sink,
        leading: Callable[[], bool],
        is_current: Callable[[], bool],
        has_node: Callable[[str], bool],
    ) -> None:
        fenced = cast(Store, _Fenced(store, leading))
        self._courier = WriteSender(fenced, self._pass_on, has_node, self._announce)
        self._sink = sink
        self._may_write: Callable[[], bool] = lambda: leading() and is_current()
        self._queue = WriteQueue()
        self._slow = SlowNamespaces()
        lock = threading.Lock()
        self._has_work = threading.Condition(lock)
        self._progress = threading.Condition(lock)
        self._closed = threading.Event()
        for number in range(SENDERS):
            name = f"send-{number}"
            threading.Thread(target=self._send_all, args=(number,), name=name, daemon=True).start()

    def put(self, write: Write) -> None:
        with self._has_work:
            if self._queue.put(write):
                self._has_work.notify()

    @property
    def is_behind(self) -> bool:
        """Whether many of the writes that pods wait for have yet to be sent."""
        return self._queue.blocking > _FEW_WRITES

    def withdraw_binds(self) -> list[BindRefused]:
        with self._has_work:
            return self._courier.withdraw_binds(self._queue)

    def slow_namespaces(self) -> dict[str, float]:
        with self._has_work:
            return self._slow.seconds(time.monotonic())

    def close(self, patience: float) -> None:
        """Wait for the binds, so that no gang is left half started. The rest can be redone."""
        with self._progress:
            self._progress.wait_for(lambda: not self._queue.has_binds, patience)
            self._closed.set()
            self._has_work.notify_all()

    def _announce(self, bind: Bind) -> None:
        message = f"Successfully assigned {bind.key} to {bind.node}"
        with self._has_work:  # the sender that calls this takes the next write, so none is woken
            self._queue.put(pod_event(bind.key, bind.uid, "Scheduled", message, time.time()))

    def _pass_on(self, change: Change) -> None:
        """Once one pod of a task is refused, those behind it would be too."""
        if isinstance(change, CreateRefused) and change.task:
            about = change.owner, change.task
            with self._has_work:
                self._queue.withdraw(
                    lambda w: isinstance(w, Create) and (w.on_behalf_of, task_of(w)) == about
                )
        self._sink(change)

    def _send_all(self, sender: int) -> None:
        while write := self._next(sender):
            retry = self._courier.send(write)
            again_at = retry and time.monotonic() + retry.delay * random.uniform(0.5, 1)
            # When the server asks for a pause, or is down, the sender slows down too. It is still
            # its namespace's meanwhile, or one that is always throttled would get them all.
            if retry:
                self._closed.wait(max(retry.throttled, 0.01) * random.uniform(1, 1.5))
            with self._progress:
                self._queue.done(write, again_at or None)
                self._slow.end(sender, time.monotonic())
                self._progress.notify()

    def _next(self, sender: int) -> Write | None:
        with self._has_work:
            while not self._closed.is_set():
                now, may_write = time.monotonic(), self._may_write()
                if may_write and (write := self._queue.take(now)):
                    self._slow.begin(sender, namespace_of(write), now)
                    if self._queue.has_more:
                        self._has_work.notify()
                    return write
                held_back = not may_write and self._queue
                self._has_work.wait(
                    _LOOK_AGAIN_S if held_back else min(self._queue.next_alarm - now, 3600)
                )
        return None
