"""Other schedulers' pods and nodes that can change nothing cost no session, and change nothing."""

import random
from unittest.mock import patch

import pytest

from scheduler_core.actions import ACTIONS
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.node_groups import LIMITS_KEY, NODE_GROUP_KEY
from scheduler_core.objects.wire import REQUIRED, dig, key_of
from scheduler_core.reporting.standstill import Standstill
from tests.support import builders as b
from tests.support.builders import gang, node, pod, queue
from tests.support.eviction import PREEMPT, SlowToGo
from tests.support.gpu_models import by_model
from tests.support.world import World

OTHERS = {"schedulerName": "default-scheduler"}


@pytest.fixture
def sessions(monkeypatch):
    """One entry for each session that has run its actions."""
    ran, allocate = [], ACTIONS["allocate"]
    monkeypatch.setitem(ACTIONS, "allocate", lambda session: ran.append(allocate(session)))
    return ran


def full_of_gpu_work(**options):
    running = gang("running", gpu=8, cpu=8, on="gpus")
    waiting = gang("next", gpu=1, cpu=4, reserves=None)
    return SlowToGo(node("gpus", gpu=8, cpu=32), running, waiting, **options)


def test_a_small_pod_beside_a_backlog_for_gpus_comes_and_goes_without_a_session(sessions):
    world = full_of_gpu_work()
    sessions.clear()
    web = pod("web", on="gpus", spec=OTHERS, cpu=1)
    web["metadata"]["ownerReferences"] = [Kind.REPLICA_SET.owner("web", "uid")]
    assert world.add(web).report.totals.total["cpu"] == 31
    assert world.delete(Kind.POD, "default/web").let_go().report.totals.total["cpu"] == 32
    assert not sessions


def test_so_does_a_node_without_gpus_and_causes_count_it(sessions):
    world = full_of_gpu_work()
    sessions.clear()
    assert world.add(node("cpus", gpu=0)).cause("next").detail.startswith("Of 2 nodes: 2 short")
    assert world.delete(Kind.NODE, "cpus").cause("next").detail.startswith("Of 1 node: 1 short")
    assert not sessions


def test_where_eviction_is_configured_every_change_of_room_gets_a_session(sessions):
    world = full_of_gpu_work(conf=PREEMPT)
    sessions.clear()
    world.add(pod("web", on="gpus", spec=OTHERS, cpu=1))
    assert sessions


def test_a_pod_that_leaves_room_which_a_group_lacked_starts_it():
    web = pod("web", on="n", spec=OTHERS, cpu=3)
    world = World(node("n", gpu=8, cpu=4), node("cpus", gpu=0), web, gang("g", gpu=1, cpu=2))
    assert (world.running, world.delete(Kind.POD, "default/web").running) == ({}, {"g": 1})


def test_so_does_a_node_that_it_fits_though_the_others_had_enough_between_them():
    busy = [pod(f"web{i}", on=f"n{i}", spec=OTHERS, cpu=3) for i in (1, 2, 3)]
    world = World(b.nodes(3, gpu=0, cpu=4), busy, gang("g", cpu=2, reserves=None))
    assert (world.running, world.add(node("new", gpu=0, cpu=4)).running) == ({}, {"g": 1})


def test_and_so_does_a_node_that_raises_its_deserved_until_held_room_no_longer_binds_it():
    queues = [queue("small"), queue("large", weight=4), queue("third")]
    running = [gang("r", queue="large", gpu=1, on="n1"), gang("s", queue="third", gpu=4, on="n2")]
    backlog = [gang(f"w{i}", queue="large", gpu=4, cpu=2, reserves=None) for i in range(30)]
    world = World(b.nodes(2, gpu=4, cpu=20), queues, running, backlog)
    world.add(gang("g", queue="small", gpu=1, cpu=10, reserves=None))
    assert world.cause("g").code == "HeldForAnother"
    assert "g" in world.add(node("cpus", gpu=0, cpu=200)).running


def test_a_node_that_fits_no_waiting_pod_still_admits_a_group_by_raising_the_budget():
    running = gang("running", gpu=1, cpu=8, on="n")
    waiting = [gang(name, gpu=1, cpu=2, queue=name, reserves={"cpu": 2}) for name in "ab"]
    world = World(node("n", gpu=1, cpu=10), queue("a"), queue("b"), running, waiting)
    assert world.phases("a", "b") == ["Inqueue", "Inqueue"]
    world.add(queue("c"), gang("c", gpu=1, cpu=2, queue="c", reserves={"cpu": 2}))
    assert world.phases("c") == ["Pending"]
    assert world.add(node("cpus", gpu=0, cpu=10)).phases("c") == ["Inqueue"]


def test_a_pod_that_starts_nothing_still_changes_why_its_node_is_ruled_out():
    web = pod("web", on="n1", spec=OTHERS, cpu=3)
    busy = [gang(f"r{i}", on=f"n{i}", memory="7Gi") for i in (1, 2)]
    machines = [*b.nodes(2, gpu=8, cpu=4, memory="8Gi"), node("cpus", gpu=0)]
    world = World(machines, web, busy, gang("g", gpu=1, cpu=2, memory="2Gi"))
    assert world.cause("g").rejections["short of memory"] == 1
    assert world.delete(Kind.POD, "default/web").cause("g").rejections["short of memory"] == 2


def test_a_pod_that_a_gang_must_be_near_starts_it_though_its_own_node_is_of_no_use():
    machines = [node(name, gpu=gpus, labels={"zone": "x"}) for name, gpus in (("a", 1), ("b", 0))]
    world = World(machines, gang("g", gpu=1, spec=b.near(b.selecting("zone", app="cache"))))
    assert world.running == {}
    cache = pod("cache", on="b", spec=OTHERS, labels={"app": "cache"}, cpu="100m")
    assert world.add(cache).running == {"g": 1}


def test_a_node_that_leaves_a_node_group_frees_its_limit_for_pods_that_new_nodes_would_start():
    limited = queue(
        "q",
        notes={LIMITS_KEY: '{"a": {"cpu": 8}}'},
        affinity={"nodeGroupAffinity": {REQUIRED: ["a"]}},
    )
    in_a, in_b = ({NODE_GROUP_KEY: name} for name in "ab")
    machines = [node("gpus", gpu=1, labels=in_a), node("cpus", labels=in_a), node("c", labels=in_b)]
    running = [gang("hog", gpu=1, on="gpus"), gang("own", queue="q", cpu=6, on="cpus")]
    waiting = [gang(name, queue="q", gpu=1, cpu=2, reserves=None) for name in ("first", "second")]
    world = World(machines, limited, running, waiting, conf=b.conf(nodegroup={}))

    def reason():
        return world.pods("second")[0]["status"]["conditions"][0]["reason"]

    assert reason() == "NodeGroupLimit"
    world.patch(Kind.NODE, "cpus", metadata={"labels": in_b})
    assert reason() == "Unschedulable"


class Restless:
    """A full cluster with a mixed backlog, where others' pods and nodes come and go."""

    def __init__(self, seed):
        self.random = dice = random.Random(seed)
        self._serial = iter(range(1000))
        self._cores = dice.choice([12, 64, 64])
        machines = [self._node(f"n{i}", gpu=4) for i in range(3)]
        queues = [queue(name, **self._limits()) for name in "ab"]
        running = [
            gang(f"r{i}", queue="ab"[i % 2], on=f"n{i}", gpu=dice.choice([3, 4, 4]), cpu=4)
            for i in range(3)
        ]
        waiting = [self._work() for _ in range(dice.randint(2, 7))]
        arguments = {"allocate": {"gather-multi-node-after": "5m", "gather-after": "2h"}}
        conf = dice.choice([b.conf, by_model, b.by_capacity])(arguments=arguments)
        self.world = SlowToGo(machines, queues, running, waiting, conf=conf)

    def reports(self):
        for _ in range(12):
            self._change()
            report, pods = self.world.report, self.world.cluster.items(Kind.POD)
            yield {
                "pods": {key_of(each): dig(each, "status", "conditions") for each in pods},
                "about": (report.groups, report.totals, report.overcommit, report.idle),
                "queues": {name: each.figures for name, each in report.queues.items()},
            }

    def _node(self, name, gpu):
        labels = {"zone": self.random.choice("xy"), "model": self.random.choice(["h100", "l4"])}
        return node(name, gpu=gpu, cpu=self._cores, labels=labels)

    def _limits(self):
        limits = [{"capability": {"gpu": 6}}, {"guarantee": {"cpu": 10}}, {}, {}]
        return self.random.choice([*limits, {"capability": {"cpu": 20}}])

    def _work(self):
        dice, name = self.random, f"w{next(self._serial)}"
        wants = {"gpu": dice.choice([1, 2, 4, 4]), "cpu": dice.choice([1, 4, 8])}
        about, pods = {"queue": dice.choice("ab")}, dice.randint(1, 3)
        rule = dice.choice([b.apart, b.near, b.spread])(b.selecting("zone", app="web"))
        return dice.choice(
            [
                gang(name, pods, age=dice.choice([0, b.HOUR, 3 * b.HOUR]), **about, **wants),
                gang(name, pods + 1, minimum=1, **about, **wants),
                gang(name, pods, spec=rule, **about, **wants),
                b.pod_group(name, pods, reserves=wants, **about),
                b.job(name, b.task("a", **wants), b.task("b", pods, gpu=2), **about),
            ]
        )

    def _change(self):
        dice, world, name = self.random, self.world, f"x{next(self._serial)}"
        machines = [key_of(each) for each in world.cluster.items(Kind.NODE)]
        others = [p for p in world.cluster.items(Kind.POD) if p["metadata"]["name"][0] == "x"]
        choice = dice.randrange(12)
        if choice < 6 or not others:
            cpu, labels = dice.choice(["100m", 1, 1, 6]), {"app": dice.choice(["web", "db"])}
            other = pod(name, on=dice.choice(machines), spec=OTHERS, labels=labels, cpu=cpu)
            if choice == 0:
                other["metadata"]["ownerReferences"] = [Kind.DAEMON_SET.owner("agent", "uid")]
            world.add(other)
        elif choice < 8:
            world.patch(Kind.POD, key_of(dice.choice(others)), status={"phase": "Succeeded"})
        elif choice < 10:
            world.add(self._node(name, gpu=0))
        elif choice == 10:
            world.patch(Kind.NODE, machines[-1], spec={"unschedulable": dice.random() < 0.7})
        else:
            world.wait(400)


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 300))]
)
def test_decisions_and_reports_are_those_that_a_session_after_each_change_gives(seed):
    with patch.object(Standstill, "is_possible", return_value=False):
        expected = list(Restless(seed).reports())
    assert list(Restless(seed).reports()) == expected


def test_in_those_histories_some_changes_get_a_session_and_some_do_not(sessions):
    got_one = []
    for seed in range(4):
        history = Restless(seed)
        sessions.clear()
        for _ in history.reports():
            got_one.append(bool(sessions))
            sessions.clear()
    assert 0.2 < sum(got_one) / len(got_one) < 0.8
