"""A simulated cluster under the real scheduler. Every step settles, and checks the invariants."""

from collections import Counter

from scheduler_core.configuration import DEFAULT_CONFIGURATION, read_policy
from scheduler_core.objects.kinds import Kind, kind_of
from scheduler_core.objects.pod import GROUP_KEY, ROLE_KEY
from scheduler_core.objects.wire import dig, key_of
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.simulation import Simulation
from tests.support.builders import NOW, flatten
from tests.support.invariants import CheckedCluster, check_ledger


class World:
    cluster_type = CheckedCluster

    def __init__(self, *objects, conf=DEFAULT_CONFIGURATION):
        self.cluster = self.cluster_type(NOW)
        self._create(objects)
        self.policy = read_policy(conf)
        self.simulation = Simulation(self.cluster, self.policy)
        self.settle()

    @property
    def state(self):
        return self.simulation.scheduler.state

    def settle(self):
        self.report = self.simulation.settle()
        check_ledger(self.state, self.cluster)
        return self

    def restarted(self):
        """A new scheduler on a copy of the cluster."""
        copy = SimulatedCluster(self.cluster.now)
        copy.restore(self.cluster.dump())
        return Simulation(copy, self.policy)

    def restart(self, meanwhile=lambda: None):
        """Replace the scheduler with a new one that remembers nothing."""
        self.simulation.close()
        meanwhile()
        self.simulation = Simulation(self.cluster, self.policy)
        return self.settle()

    def add(self, *objects):
        self._create(objects)
        return self.settle()

    def patch(self, kind, key, **patch):
        self.cluster.patch(kind, key, patch, status="status" in patch)
        return self.settle()

    def delete(self, kind, key):
        self.cluster.delete(kind, key, self.cluster.get(kind, key)["metadata"]["uid"])
        return self.settle()

    def finish(self, *groups):
        for pod in (pod for group in groups for pod in self.pods(group)):
            self.cluster.patch(
                Kind.POD, key_of(pod), {"status": {"phase": "Succeeded"}}, status=True
            )
        return self.settle()

    def wait(self, seconds):
        self.simulation.advance(seconds)
        return self.settle()

    def pods(self, group):
        listed = self.cluster.items(Kind.POD)
        return [pod for pod in listed if dig(pod, "metadata", "annotations", GROUP_KEY) == group]

    @property
    def running(self):
        """Running pods, by group."""
        return self._count(self.cluster.items(Kind.POD), "metadata", "annotations", GROUP_KEY)

    @property
    def evicted(self):
        """Pods, by group, as the reports give them."""
        lost = Counter()
        for eviction in self.report.evictions.values():
            lost[eviction.group.partition("/")[2]] += len(eviction.pods)
        return dict(lost)

    def roles(self, group):
        return self._count(self.pods(group), "metadata", "annotations", ROLE_KEY)

    def nodes_of(self, group):
        return self._count(self.pods(group), "spec", "nodeName")

    def group(self, name):
        return self.report.groups[f"default/{name}"]

    def status(self, name):
        """As the cluster shows it."""
        return self.cluster.get(Kind.POD_GROUP, f"default/{name}")["status"]

    def phases(self, *names):
        return [self.status(name)["phase"] for name in names]

    def cause(self, name):
        return self.group(name).cause

    def queue(self, name):
        return self.report.queues[name].figures

    def _create(self, objects):
        for document in flatten(objects):
            self.cluster.create(kind_of(document), document)

    def _count(self, pods, *path):
        staying = (pod for pod in pods if "deletionTimestamp" not in pod["metadata"])
        running = (pod for pod in staying if dig(pod, "status", "phase") == "Running")
        return dict(Counter(filter(None, (dig(pod, *path) for pod in running))))
