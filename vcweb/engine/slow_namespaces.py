"""Notices the namespaces in which writes are slow, as they are behind a webhook that hangs."""

import logging
from collections.abc import Hashable

log = logging.getLogger(__name__)

SLOW_S = 3.0
_REMEMBERED_S = 60.0


def warning_about(namespace: str, seconds: float) -> str:
    return (
        f"Writes in the namespace {namespace} take {seconds:.0f} s, so its jobs start late. "
        "Check the admission webhooks that cover it."
    )


class SlowNamespaces:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._out: dict[Hashable, tuple[str, float]] = {}  # by sender, with when it began
        self._slow: dict[str, tuple[float, float]] = {}  # how long a write took, and when

    def begin(self, sender: Hashable, namespace: str, now: float) -> None:
        self._out[sender] = namespace, now

    def end(self, sender: Hashable, now: float) -> None:
        self._note(*self._out.pop(sender), now)

    def seconds(self, now: float) -> dict[str, float]:
        """For each namespace that has had a slow write in the last minute, the longest."""
        for namespace, began in self._out.values():
            self._note(namespace, began, now)
        self._slow = {n: each for n, each in self._slow.items() if now < each[1] + _REMEMBERED_S}
        return {namespace: round(took) for namespace, (took, _) in self._slow.items()}

    def _note(self, namespace: str, began: float, now: float) -> None:
        if namespace and (took := now - began) >= SLOW_S:
            if namespace not in self._slow:
                log.warning("%s", warning_about(namespace, took))
            self._slow[namespace] = max(took, self._slow.get(namespace, (0, 0))[0]), now
