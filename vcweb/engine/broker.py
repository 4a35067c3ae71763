"""Celery for one process or for many: in memory, or on the Redis that `VCWEB_REDIS_URL` names."""

import threading
from contextlib import suppress
from queue import Empty
from typing import Any

from celery import Celery
from kombu import Queue
from kombu.transport import memory

from vcweb.config.environment import REDIS_TIMEOUTS, redis_url

_arrived = threading.Event()


def celery_app(queue: str, *, prompt: bool) -> Celery:
    """With one queue. In memory, only one app may be `prompt`."""
    # Without the Django fix-up, which would touch the database around every task.
    app = Celery(queue, fixups=[], set_as_current=False)
    app.conf.update(
        broker_url=redis_url() or "memory://localhost/",
        broker_transport=f"{__name__}:Transport" if prompt and not redis_url() else None,
        broker_transport_options=(
            {**REDIS_TIMEOUTS, "max_retries": 0, "global_keyprefix": "vcweb:"}
            if redis_url()
            else {"polling_interval": 2}
        ),
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_default_queue=queue,
        task_queues=[queue_named(queue)],
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_prefetch_multiplier=0,
    )
    return app


def queue_named(name: str) -> Queue:
    """Undeclared, so that it leaves no key behind in Redis, and a flush takes nothing from it."""
    return Queue(name, routing_key=name, no_declare=True)


def start_worker(app: Celery) -> None:
    worker = app.WorkController(
        pool_cls="solo",
        use_eventloop=False,  # a process has only one, and we run three workers
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )

    def work() -> None:
        app.set_current()  # Celery looks a task up in the thread's current app, and we have three
        worker.start()

    threading.Thread(target=work, name=f"celery-{app.main}", daemon=True).start()


class Channel(memory.Channel):
    def _put(self, queue: str, message: object, **options: Any) -> None:
        super()._put(queue, message, **options)
        _arrived.set()


class Transport(memory.Transport):
    """Wakes its consumer at once. kombu's own polls, and so lags or spins."""

    Channel = Channel

    def drain_events(self, connection: object, timeout: float | None = None) -> None:  # type: ignore[override]
        assert self.cycle is not None
        while True:
            _arrived.clear()
            with suppress(Empty):
                self.cycle.get(self._deliver, timeout=timeout)
                return
            if not _arrived.wait(timeout):
                raise TimeoutError
