"""Celery tasks that use the database. They have their own worker, so that no session waits."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import Any

from django.db import Error, connection

from vcweb.engine.broker import celery_app, start_worker
from vcweb.mirror import upkeep, volcano
from vcweb.replays import tasks as replays

log = logging.getLogger(__name__)

ROLL_UP_EVERY_S = 30
PRUNE_EVERY_S = 600
_FIRST_AFTER_S = 5  # so that starting the worker does not slow the first binds

app = celery_app("housekeeping", prompt=False)


@app.task(name="vcweb.roll_up", expires=ROLL_UP_EVERY_S)
def roll_up() -> None:
    with _own_connection():
        upkeep.roll_up()


@app.task(name="vcweb.prune", expires=PRUNE_EVERY_S)
def prune() -> None:
    with _own_connection():
        upkeep.prune()


@app.task(name="vcweb.read_volcano", expires=ROLL_UP_EVERY_S)
def read_volcano(url: str) -> None:
    try:
        with _own_connection():
            volcano.copy_deserved(url)
    except (OSError, HTTPException, ValueError) as error:
        log.warning("Could not read Volcano's metrics: %s", error)


@contextmanager
def _own_connection() -> Iterator[None]:
    try:
        yield
    except Error as error:
        log.warning(
            "Could not roll up or prune, and will try again: %s", str(error).splitlines()[0]
        )
    finally:
        connection.close()


def _send(task: Any) -> None:
    try:
        task.delay()
    except Exception as error:  # the next one makes up for it
        log.warning("Could not send a housekeeping task: %s", error)


@contextmanager
def housekeeping(volcano_metrics: str | None, leads: Callable[[], bool]) -> Iterator[None]:
    """Only the leader sends the tasks. Any worker may run them."""
    stopping = threading.Event()

    def send() -> None:
        if stopping.wait(_FIRST_AFTER_S):
            return
        start_worker(app)
        start_worker(replays.app)
        next_prune = time.monotonic() + PRUNE_EVERY_S  # a machine may boot with a wrong clock
        while True:
            tasks: list[Any] = [roll_up.s()]
            if volcano_metrics:
                tasks.append(read_volcano.s(volcano_metrics))
            if time.monotonic() >= next_prune:
                next_prune = time.monotonic() + PRUNE_EVERY_S
                tasks.append(prune.s())
            for task in tasks if leads() else ():
                _send(task)
            if stopping.wait(ROLL_UP_EVERY_S):
                return

    threading.Thread(target=send, name="housekeeping", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
