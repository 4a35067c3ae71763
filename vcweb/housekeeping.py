"""Celery tasks that use the database. They have their own worker, so that no session waits."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException

from celery import Celery
from django.db import connection

from vcweb.mirror import upkeep, volcano

log = logging.getLogger(__name__)

ROLL_UP_EVERY_S = 30
_PRUNE_EVERY_S = 600
_FIRST_AFTER_S = 5  # so that starting the worker does not slow the first binds

app = Celery("vcweb-housekeeping", fixups=[], set_as_current=False)
app.conf.update(
    broker_url="memory://localhost/",
    broker_transport_options={"polling_interval": 2},
    task_default_queue="housekeeping",
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
)


@app.task(name="vcweb.roll_up", expires=ROLL_UP_EVERY_S)
def roll_up() -> None:
    with _own_connection():
        upkeep.roll_up()


@app.task(name="vcweb.prune", expires=_PRUNE_EVERY_S)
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
    finally:
        connection.close()


@contextmanager
def housekeeping(volcano_metrics: str | None) -> Iterator[None]:
    stopping = threading.Event()

    def send() -> None:
        if stopping.wait(_FIRST_AFTER_S):
            return
        worker = app.WorkController(
            pool_cls="solo", without_gossip=True, without_heartbeat=True, without_mingle=True
        )
        threading.Thread(target=worker.start, name="celery-housekeeping", daemon=True).start()
        next_prune = 0.0
        while True:
            roll_up.delay()
            if volcano_metrics:
                read_volcano.delay(volcano_metrics)
            if time.monotonic() >= next_prune:
                next_prune = time.monotonic() + _PRUNE_EVERY_S
                prune.delay()
            if stopping.wait(ROLL_UP_EVERY_S):
                return

    threading.Thread(target=send, name="housekeeping", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
