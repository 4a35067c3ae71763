"""Seeded histories of a busy cluster, with every kind of work, and what was decided in them."""

import random
from functools import partial
from itertools import count

import yaml

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.quotas import OWNER_LABEL
from scheduler_core.objects.wire import dig, key_of
from scheduler_core.simulation.cluster import RUN_SECONDS_KEY
from tests.support import builders as b
from tests.support import network, storage
from tests.support.eviction import HIGH, LOW, MID, PRIORITIES, SlowToGo
from tests.support.gpu_models import H100, L4, ON_H100, ON_L4, by_model
from tests.support.quotas import budget, each_owner, only

STEPS = 8


class History:
    configurations = (b.conf, b.conf, b.by_capacity)

    def __init__(self, seed):
        self.random = random.Random(seed)
        self._serial = count()
        machines = [self._node(f"n{i}") for i in range(self.random.randint(2, 5))]
        disks = [storage.volume(f"disk{i}", on=key_of(each)) for i, each in enumerate(machines)]
        below = self._maybe(0.4, parent="org")
        queues = [b.queue("org"), self._queue("a", **below), self._queue("b", **below)]
        self.world = SlowToGo(
            PRIORITIES,
            machines,
            [*queues, self._queue("c")],
            [storage.local_disks(), *disks],
            [self._work() for _ in range(self.random.randint(2, 5))],
            conf=self._configuration(),
        )

    def decisions(self):
        """What stands decided at first, and after each change."""
        yield self._decided()
        for _ in range(STEPS):
            self._change()
            yield self._decided()

    def _decided(self):
        report, pods = self.world.report, self.world.cluster.items(Kind.POD)
        groups = {_name(key, g): g for key, g in report.groups.items() if g}
        return {
            "binds": {key_of(pod): dig(pod, "spec", "nodeName") for pod in pods},
            "evictions": sorted(
                (each.rule.value, *each.pods) for each in report.evictions.values()
            ),
            "phases": {name: group.phase.value for name, group in groups.items()},
            "causes": {name: g.cause.message for name, g in groups.items() if g.cause},
            "held": {name: group.held_room for name, group in groups.items() if group.held_room},
        }

    def _change(self):
        world, choice = self.world, self.random.randrange(10)
        running = sorted(
            key_of(p) for p in world.cluster.items(Kind.POD) if "nodeName" in p["spec"]
        )
        if choice < 4:
            world.add(self._work())
        elif choice < 6:
            world.let_go()
        elif choice < 8 or not running:
            world.wait(self.random.choice([90, 700, 2 * b.HOUR]))
        elif choice == 8:
            world.patch(Kind.POD, self.random.choice(running), status={"phase": "Succeeded"})
        else:
            world.patch(Kind.NODE, "n0", spec={"unschedulable": self.random.random() < 0.5})

    def _maybe(self, chance, **options):
        return options if self.random.random() < chance else {}

    def _configuration(self):
        evicting = self.random.sample(["reclaim", "preempt"], self.random.choice([0, 1, 2, 2]))
        actions = ", ".join(["enqueue, allocate", *evicting, "backfill"])
        configure = self.random.choice(self.configurations)
        allocate = {"gather-after": self.random.choice(["10m", "48h"])}
        allocate |= self._maybe(0.5, **{"gather-multi-node-after": "5m"})
        enqueue = self._maybe(0.2, **{"cluster-can-grow": True})
        return configure(actions, arguments={"allocate": allocate, "enqueue": enqueue})

    def _node(self, name):
        gpus = self.random.choice([2, 4, 8])
        return b.node(name, gpu=gpus, cpu=4 * gpus, labels={"zone": self.random.choice("xy")})

    def _queue(self, name, **spec):
        spec |= self._maybe(0.2, guarantee={"gpu": 1})
        spec |= self._maybe(0.2, capability={"gpu": 8})
        spec |= self._maybe(0.15, dequeueStrategy="fifo")
        share = {"gpu": self.random.randint(2, 6)}
        return b.queue(name, weight=self.random.randint(1, 3), deserved=share, **spec)

    def _wants(self):
        return {"gpu": self.random.choice([1, 1, 2, 4]), "cpu": self.random.randint(1, 4)}

    def _work(self):
        """One to three that are alike."""
        make = self.random.choice([self._gang, self._gang, self._job, self._with_a_claim])
        seed, about = self.random.random(), self.random.choice([LOW, LOW, MID, HIGH])
        about = about | {"queue": self.random.choice("aabc")}
        made = []
        for _ in range(self.random.choice([1, 1, 2, 3])):
            self.random.seed(seed)
            made.append(make(f"w{next(self._serial)}", about))
        return made

    def _gang(self, name, about):
        pods, own = self.random.randint(1, 4), b.selecting("zone", group=name)
        rules = [{}, {}, {}, b.near(own), b.near(own), b.apart(b.selecting(group=name))]
        spec, notes = self.random.choice([*rules, b.spread(own)]), {}
        if seconds := self.random.choice([0, 600, b.HOUR]):
            spec, notes = spec | {"activeDeadlineSeconds": seconds}, {RUN_SECONDS_KEY: str(seconds)}
        options = {"spec": spec, "annotations": notes, "age": self.random.choice([0, b.HOUR])}
        least = self.random.randint(1, pods)
        gang = b.gang(name, pods, minimum=least, **options, **about, **self._wants())
        return gang + b.members(name, self.random.choice([0, 0, 1]), "extra", cpu=1)

    def _job(self, name, about):
        tasks = [b.task("a", self.random.randint(1, 2), **self._wants())]
        if self.random.random() < 0.6:
            after = self._maybe(0.7, after=["a"])
            tasks.append(b.task("b", self.random.randint(1, 2), **after, **self._wants()))
        return b.job(name, *tasks, **about, **self._maybe(0.3, runningEstimate="20m"))

    def _with_a_claim(self, name, about):
        return [
            storage.claim(name),
            b.gang(name, spec=storage.using(name), **about, **self._wants()),
        ]


class HistoryWithQuotas(History):
    """With three GPU models, owners' capabilities, budgets and lists of namespaces."""

    configurations = (by_model, by_model, partial(by_model, plugin="capacity"))

    def _node(self, name):
        node = super()._node(name)
        node["metadata"]["labels"] |= self._maybe(0.9, model=self.random.choice(["h100", "l4"]))
        return node

    def _queue(self, name, **spec):
        queue = super()._queue(name, **spec)
        spec, notes = queue["spec"], queue["metadata"]["annotations"]
        model, limit = self.random.choice([H100, L4]), self.random.choice([GPU, GPU, H100])
        if self.random.random() < 0.3:
            spec.setdefault("capability", {})[model] = str(self.random.randint(1, 6))
        if self.random.random() < 0.15:
            spec.setdefault("guarantee", {"resource": {}})["resource"][model] = "1"
        if self.random.random() < 0.5:
            spec["deserved"] = {each: str(self.random.randint(0, 3)) for each in (H100, L4)}
        then = self.random.choice(["stop", "borrow"])
        notes |= self._maybe(0.4, **each_owner(**{limit: self.random.randint(2, 5)}))
        notes |= self._maybe(0.4, **budget(then=then, **{limit: self.random.choice([0.1, 2])}))
        notes |= self._maybe(0.05, **only("elsewhere"))
        return queue

    def _gang(self, name, about):
        group, *pods = super()._gang(name, about)
        owner, rule = self.random.choice("xy"), self.random.choice([{}, {}, ON_H100, ON_L4])
        for pod in pods:
            pod["metadata"]["labels"] |= self._maybe(0.95, **{OWNER_LABEL: owner})
            pod["spec"] |= rule
        return [group, *pods]


def _name(key, group):
    """A Job's PodGroup has a UID in its name."""
    return group.workload or key


class HistoryWithTopology(History):
    """With racks and blocks, hard and soft gangs, partitions, lost pods and new leaders."""

    def __init__(self, seed):
        self.limits = {}  # by workload: its own, and that of each of its partitions
        self.sizes = {}  # of its partitions
        self.has_lost_a_pod = set()
        self._more = [network.discovery("block", "rack")]  # objects that come with the last queue
        super().__init__(seed)

    def _node(self, name):
        """Its rack and block are its labels. Each comes with a twin, so that racks are larger."""
        machines = [super()._node(name), super()._node(f"{name}t")]
        for each in machines:
            rack = self.random.choice("pqr")
            each["metadata"]["labels"] |= {"rack": rack, "block": "y" if rack == "r" else "x"}
        self._more.append(machines[1])
        return machines[0]

    def _queue(self, name, **spec):
        return [super()._queue(name, **spec), self._more if name == "c" else []]

    def _configuration(self):
        document = yaml.safe_load(super()._configuration())
        allocate = document["configurations"][0]["arguments"]
        allocate |= self._maybe(0.4, **{"topology-patience": "5m"})
        document["tiers"][1]["plugins"] += [
            {"name": "network-topology-aware"}
        ] * self.random.randint(0, 1)
        return yaml.safe_dump(document).encode()

    def _topology(self):
        return self.random.choice(
            [network.ONE_RACK, network.ONE_RACK, network.ONE_BLOCK, network.SOFT, None]
        )

    def _gang(self, name, about):
        topology = self._topology()
        self.limits[name] = topology, None
        return super()._gang(name, about | ({"networkTopology": topology} if topology else {}))

    def _job(self, name, about):
        job, inner, outer = super()._job(name, about), self._topology(), self._topology()
        total, size = self.random.randint(1, 3), self.random.randint(1, 3)
        after = self._maybe(0.3, after=["a"])
        parts = network.partitioned(
            "p",
            total,
            size,
            self.random.randint(0, total),
            inner,
            **after,
            gpu=self.random.randint(1, 2),
        )
        job["spec"]["tasks"].append(parts)
        job["spec"] |= self._maybe(0.4, minAvailable=1)
        job["spec"] |= self._maybe(0.5, policies=b.on("PodEvicted", "RestartPartition"))
        job["spec"] |= {"networkTopology": outer} if outer else {}
        self.limits[name], self.sizes[name] = (outer, inner), size
        return job

    def _change(self):
        world, choice = self.world, self.random.randrange(10)
        placed = sorted(key_of(p) for p in world.cluster.items(Kind.POD) if "nodeName" in p["spec"])
        if choice == 0:
            world.restart()
        elif choice < 3 and placed:
            self.has_lost_a_pod.add(
                (key := self.random.choice(placed)).partition("/")[2].partition("-")[0]
            )
            world.delete(Kind.POD, key)
        else:
            super()._change()
