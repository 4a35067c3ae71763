"""The session task. Each process has a queue of its own, so that no standby is handed one."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from vcweb.engine.broker import celery_app, start_worker
from vcweb.engine.engine import PERIOD_S, Engine
from vcweb.engine.lease import IDENTITY


def queue_of(identity: str) -> str:
    return f"sessions.{identity}"


app = celery_app(queue_of(IDENTITY), prompt=True)

_engines: list[Engine] = []


@app.task(name="vcweb.session", expires=2 * PERIOD_S)
def run_session() -> None:
    """The message says only "run a session". The state is in the worker that holds the Lease."""
    for engine in _engines:
        engine.run_session()


@cache
def _start_worker() -> None:
    start_worker(app)


@contextmanager
def sessions_as_tasks(engine: Engine) -> Iterator[None]:
    """Have the engine's sessions sent through the broker, and run by this process's worker."""
    _engines.append(engine)
    _start_worker()
    engine.request_session = run_session.delay
    try:
        yield
    finally:
        engine.request_session = None
        _engines.remove(engine)
