"""How long sessions take, as a Prometheus histogram."""

import math

from scheduler_core.objects.wire import Json

_BOUNDS_S = (0.001, 0.005, 0.025, 0.1, 0.5, 2.0, 10.0, math.inf)


class SessionTimes:
    def __init__(self) -> None:
        self._counts = dict.fromkeys(_BOUNDS_S, 0)
        self._sum = 0.0

    def add(self, seconds: float) -> None:
        self._sum += seconds
        for bound in _BOUNDS_S:
            self._counts[bound] += seconds <= bound

    def to_json(self) -> Json:
        buckets = [[str(b) if b < math.inf else "+Inf", n] for b, n in self._counts.items()]
        return {"buckets": buckets, "sum": self._sum}
