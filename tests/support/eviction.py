"""A `World` whose pods take time to terminate, and are then replaced as an operator would."""

from itertools import count

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.times import to_timestamp
from scheduler_core.objects.wire import key_of
from tests.support.builders import by_capacity, conf, priority_class
from tests.support.invariants import CheckedCluster
from tests.support.world import World

GRACE = 30
PREEMPT = conf("enqueue, allocate, preempt, backfill")
RECLAIM = conf("enqueue, allocate, reclaim, backfill")
RECLAIM_BY_CAPACITY = by_capacity("enqueue, allocate, reclaim, backfill")
PRIORITIES = [priority_class(name, v) for name, v in {"low": 1, "mid": 5, "high": 9}.items()]
LOW, MID, HIGH = ({"priorityClassName": name} for name in ("low", "mid", "high"))


class LingeringCluster(CheckedCluster):
    def __init__(self, now):
        super().__init__(now)
        self._again = count()

    def delete(self, kind, key, uid):
        if kind is Kind.POD and self._expect(kind, key, {"uid": uid})["spec"].get("nodeName"):
            if "deletionTimestamp" not in self.get(kind, key)["metadata"]:
                leaves = {"deletionTimestamp": to_timestamp(self.now + GRACE)}
                self.patch(kind, key, {"metadata": leaves})
        else:
            super().delete(kind, key, uid)

    @property
    def terminating(self):
        return [pod for pod in self.items(Kind.POD) if "deletionTimestamp" in pod["metadata"]]

    def replace_terminating(self, most=None):
        for pod in self.terminating[:most]:
            super().delete(Kind.POD, key_of(pod), pod["metadata"]["uid"])
            if pod["metadata"].get("ownerReferences"):
                continue  # its Job replaces it
            meta = {part: pod["metadata"][part] for part in ("labels", "annotations")}
            name = f"default/{meta['labels']['group']}-again-{next(self._again)}"
            spec = pod["spec"] | {"nodeName": None}
            self.create(Kind.POD, Kind.POD.document(name, metadata=meta, spec=spec))


class SlowToGo(World):
    cluster_type = LingeringCluster

    def let_go(self, most=None):
        self.cluster.replace_terminating(most)
        return self.settle()

    def live(self, seconds):
        """Let time pass, with pods going as soon as they are evicted."""
        end = self.come_to_rest().cluster.now + seconds
        while self.cluster.now < end:
            self.cluster.advance(min(end, self.simulation.scheduler.next_deadline))
            self.settle().come_to_rest()
        return self

    def come_to_rest(self):
        for _ in range(30):
            if not self.cluster.terminating:
                return self
            self.let_go()
        raise AssertionError(f"evictions go on and on: {self.evicted}")
