"""The kinds of pod that have come lately, which the plugin `fragmentation` expects more of."""

from collections import Counter

from scheduler_core.objects.shape import Shape

PodMix = tuple[tuple[Shape, int], ...]  # each with how many such pods there were

_MOST_PODS = 20_000  # past this, every count is halved, so that old pods fade
_GROWTH = 4  # a new mix is published once the pods have grown by one in so many


class PodCensus:
    """Counts pods by shape. A new mix changes every score, so one is seldom published."""

    def __init__(self) -> None:
        self.mix: PodMix = ()
        self._counts: Counter[Shape] = Counter()
        self._published = self._since = 0

    def count(self, shape: Shape) -> None:
        """Count a pod that has come."""
        self._counts[shape] += 1
        self._since += 1
        if self._published + self._since > _MOST_PODS:
            self._counts = +Counter({each: n // 2 for each, n in self._counts.items()})
            self._published, self._since = self._published // 2, self._since // 2

    def publish(self) -> bool:
        """Bring `mix` up to date, if enough pods have come. True if it has."""
        if self._since * _GROWTH <= self._published:
            return False
        self.mix = tuple(self._counts.items())
        self._published, self._since = self._published + self._since, 0
        return True
