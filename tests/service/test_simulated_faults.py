"""Seeded runs of arrivals and faults, then calm. `make test-full` makes 1,000 of them."""

import random
from collections import Counter

import pytest
from django.db.models import F, Sum

from scheduler_core.configuration import read_policy
from scheduler_core.objects.kinds import Kind, kind_of, read
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import dig, key_of
from scheduler_core.simulation.cluster import RUN_SECONDS_KEY
from scheduler_core.state.audit import mismatches
from tests.support.builders import NOW, flatten, gang, job, node, nodes, pod_group, queue, task
from tests.support.chaos import TICK_S, HandOutbox, Worker, virtual_time
from tests.support.invariants import CheckedCluster, records
from vcweb.engine import clock, scheduler_run
from vcweb.mirror.history import Tally, Usage
from vcweb.mirror.models import PodGroup
from vcweb.mirror.upkeep import roll_up

ALL = 10**6
STORMY_TICKS, CALM_TICKS = 14, 20


class Witness(CheckedCluster):
    """Knows each pod's true time on its node, and which gangs have ever been whole."""

    def __init__(self):
        super().__init__(NOW)
        self.stints, self.deleted, self.were_whole = {}, {}, set()

    def bind(self, key, uid, node, annotations=None):
        super().bind(key, uid, node, annotations)
        pod = self.get(Kind.POD, key)
        seconds = int(dig(pod, "metadata", "annotations", RUN_SECONDS_KEY) or ALL)
        self.stints[uid] = [self.now, self.now + seconds]
        self.were_whole |= {key for key, short in self.shortfalls().items() if short <= 0}

    def delete(self, kind, key, uid):
        super().delete(kind, key, uid)
        if stint := self.stints.get(uid):
            stint[1] = min(stint[1], self.now)
            self.deleted[uid] = stint[1], self.now

    def shortfalls(self):
        """Of the groups that hold nodes."""
        pods = [pod for pod in records(self, Kind.POD) if pod.node]
        placed, holding = Counter(p.group for p in pods), {p.group for p in pods if p.takes_room}
        groups = (group for group in records(self, Kind.POD_GROUP) if group.key in holding)
        return {group.key: group.min_member - placed[group.key] for group in groups}


class Chaos:
    def __init__(self, seed, monkeypatch):
        self.dice, self.cluster, self.policy = random.Random(seed), Witness(), read_policy()
        for module in (scheduler_run, clock):
            monkeypatch.setattr(module, "time", virtual_time(self.cluster))
        monkeypatch.setattr(scheduler_run, "Outbox", HandOutbox)
        self.failure_rate, self.database_is_down, self.leaderless_ticks = 0.0, False, 0
        self.add(nodes(3, gpu=4), queue("q"))
        self.leader, self.standby, self.deposed = Worker(self, "0"), Worker(self, "1"), []
        self.leader.lead()
        self.at_rest = [NOW]  # the moments at which the mirror had caught up
        self.tick(stormy=False)

    def add(self, *objects):
        for document in flatten(objects):
            self.cluster.create(kind_of(document), document)

    def arrive(self, name):
        size, seconds = self.dice.randint(1, 5), self.dice.choice([10, 25, ALL])
        if self.dice.random() < 0.25:
            self.add(job(name, task("w", size, gpu=1), queue="q"))
        else:
            self.add(
                gang(name, size, queue="q", gpu=1, annotations={RUN_SECONDS_KEY: str(seconds)})
            )

    def depose(self):
        """Killed, or paused: then it goes on running, with what it had yet to send and record."""
        if self.leader.leads:
            self.leader.leads, self.leaderless_ticks = False, self.dice.choice([1, 4])
            self.deposed += [self.leader] * self.dice.randint(0, 1)
            if self.dice.random() < 0.3:
                self.standby = Worker(self, f"cold at {self.cluster.now}")

    def lose_a_watch(self):
        self.dice.choice([self.leader, self.standby]).link.stop()

    def spoil_requests(self):
        self.failure_rate = self.dice.choice([0, 0.2, 0.6, 1])

    def toggle_the_database(self):
        self.database_is_down = not self.database_is_down

    def delete_something(self):
        kind = self.dice.choice([Kind.POD, Kind.POD, Kind.NODE, Kind.QUEUE, Kind.POD_GROUP])
        if found := self.cluster.items(kind):
            gone = self.dice.choice(found)
            self.cluster.delete(kind, key_of(gone), gone["metadata"]["uid"])
            name, owned = gone["metadata"]["name"], dig(gone, "metadata", "ownerReferences")
            if kind is Kind.POD_GROUP and not owned and self.dice.random() < 0.5:
                self.add(pod_group(name, read(kind, gone).min_member, queue="q"))
            self.add({Kind.NODE: node(name, gpu=4), Kind.QUEUE: queue(name)}.get(kind, []))

    def break_a_start(self):
        """In the middle of a gang's binds, the leader goes, and a node that the rest may need."""
        if any(short > 0 for short in self.cluster.shortfalls().values()):
            self.depose()
            name = f"n{self.dice.randint(1, 3)}"
            self.cluster.patch(Kind.NODE, name, {"spec": {"unschedulable": True}})

    def add_an_absurdity(self):
        name = f"absurd-{self.cluster.now:.0f}-{self.dice.randrange(ALL)}"
        choices = [pod_group(name, reserves={"cpu": "1e999"}), queue(name, parent=name)]
        self.add(self.dice.choice([*choices, job(name, task("w", 10**6, gpu=1))]))

    def tick(self, *, stormy, recording=True):
        dice = self.dice
        self.cluster.advance(self.cluster.now + TICK_S)
        faults = [self.depose, self.lose_a_watch, self.spoil_requests, self.toggle_the_database]
        faults += [self.delete_something, self.delete_something, self.add_an_absurdity]
        if not self.leader.leads and (left := self.leaderless_ticks - 1) <= 0:
            self.leader, self.standby = self.standby, Worker(self, f"at {self.cluster.now}")
            self.leader.lead()
        elif not self.leader.leads:
            self.leaderless_ticks = left
        for worker in (self.leader, self.standby):
            if not worker.link.current and (not stormy or dice.random() < 0.5):
                worker.link.relist()
        for number in range(4):
            if stormy and dice.random() < 0.2:
                self.arrive(f"g{self.cluster.now:.0f}-{number}")
            if stormy and dice.random() < 0.2:
                dice.choice(faults)()
            if stormy and dice.random() < 0.3:
                self.break_a_start()
            for worker in (*self.deposed, self.leader, self.standby):
                # A watch lags by a tick at most, or else it is out of contact.
                events = dice.randint(0, 8) if stormy and number else ALL
                worker.step(events, dice.randint(0, 5) if stormy else ALL)
        if recording:
            self._record()

    def _record(self):
        for worker in self.deposed:
            worker.record(ALL)
        if self.leader.record(self.dice.randint(0, 12) if self.database_is_down else ALL):
            if self.leader.scheduler_run.can_decide:
                self.at_rest.append(self.cluster.now)
            roll_up()

    def doubt_about(self, ended_at, deleted_at):
        """A pod that went before its end was recorded ended between the reports on either side."""
        if any(ended_at < moment < deleted_at for moment in self.at_rest):
            return 0
        before = max(moment for moment in self.at_rest if moment < ended_at)
        after = min(moment for moment in self.at_rest if moment > deleted_at)
        return after - before + TICK_S


@pytest.mark.parametrize(
    "seed", [*range(40), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(40, 1000))]
)
def test_no_node_is_overfull_no_half_gang_lasts_and_usage_adds_up(
    transactional_db, monkeypatch, seed
):
    chaos = Chaos(seed, monkeypatch)  # its cluster fails the very bind that overfills a node
    for _ in range(STORMY_TICKS):
        chaos.tick(stormy=True)
    chaos.failure_rate, chaos.database_is_down = 0, False
    for tick in range(CALM_TICKS):
        chaos.tick(stormy=False, recording=tick < 6 or tick == CALM_TICKS - 1)

    cluster, state = chaos.cluster, chaos.leader.scheduler_run._scheduler.state
    halves = {key for key, short in cluster.shortfalls().items() if short > 0}
    assert halves - cluster.were_whole == set()
    assert mismatches(state) == []
    placed = {pod.key: pod.node for pod in records(cluster, Kind.POD)}
    assert {key: pod.node for key, pod in state.pods.items()} == placed
    groups = {key_of(group) for group in cluster.items(Kind.POD_GROUP)}
    assert set(PodGroup.objects.values_list("key", flat=True)) == groups

    until = Tally.objects.get().until
    true = sum(max(min(end, until) - start, 0) for start, end in cluster.stints.values())
    hours = Usage.objects.filter(resource=GPU).aggregate(all=Sum(F("within") + F("borrowed")))
    doubt = sum(chaos.doubt_about(*each) for each in cluster.deleted.values())
    assert (hours["all"] or 0) * 3600 == pytest.approx(true, abs=doubt + 0.01)
