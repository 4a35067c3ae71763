"""The garbage collector's settings. The state is many objects that live long, and few cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_OBJECTS = 50_000  # at Python's 700, a large session spends a third of its time collecting


def collect_rarely() -> None:
    """What exists by now, such as the modules, is never looked at again."""
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Copying makes many objects and no garbage, and collecting meanwhile doubles its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
