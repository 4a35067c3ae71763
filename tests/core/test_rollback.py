"""A start that breaks off is completed if it can be, and undone if it cannot."""

import pytest

from scheduler_core.errors import RefusedError
from scheduler_core.objects.kinds import Kind
from scheduler_core.state.backoff import FIRST_PAUSE_S, GRACE_S
from tests.support.builders import conf, gang, job, members, node, pod, pod_group, queue, task
from tests.support.invariants import CheckedCluster
from tests.support.jobs import JobWorld
from tests.support.world import World

INTRUDER = pod("intruder", on="n1", gpu=1, spec={"schedulerName": "other"})
HALF = gang("g", 4, on=["n1", "n1"], gpu=1)


class Refusing(World):
    class cluster_type(CheckedCluster):  # noqa: N801
        refuses = "default/g-w-0"

        def bind(self, key, uid, node, annotations=None):
            if key == self.refuses:
                raise RefusedError("a webhook says no")
            super().bind(key, uid, node, annotations)


def test_half_a_gang_whose_rest_does_not_fit_is_rolled_back_after_a_grace():
    world = World(node("n1", gpu=4), HALF, INTRUDER)
    assert world.wait(GRACE_S - 1).running == {"g": 2}
    assert world.wait(1).running == {}
    assert "RolledBack" in {event["reason"] for event in world.cluster.items(Kind.EVENT)}


def test_room_that_comes_free_within_the_grace_completes_it():
    world = World(node("n1", gpu=4), HALF, INTRUDER).wait(GRACE_S - 1)
    assert world.delete(Kind.POD, "default/intruder").wait(3600).running == {"g": 4}


def test_a_bind_that_is_refused_each_time_does_not_restart_the_grace():
    assert Refusing(node("n1"), gang("g", 3, cpu=1)).wait(GRACE_S + 5).running == {}


def test_one_that_is_refused_only_at_first_ends_whole():
    world = Refusing(node("n1"), gang("g", 3, cpu=1))
    world.cluster.refuses = None
    assert world.wait(3600).running == {"g": 3}


def test_a_gang_that_was_whole_and_lost_a_pod_is_left_to_its_owner_even_after_a_restart():
    world = World(node("n1", gpu=4), gang("g", 4, gpu=1)).wait(60)
    world.delete(Kind.POD, "default/g-w-0").add(INTRUDER, members("g", 1, "replacement", gpu=1))
    assert world.wait(3600).restart().wait(3600).running == {"g": 3}


def test_a_start_that_broke_off_unseen_is_undone_even_if_its_unplaced_pods_have_gone():
    def left_of_a_gang(phase):
        return node("n1"), pod_group("g", 4, phase=phase), members("g", 2, on="n1", cpu=1)

    assert World(*left_of_a_gang("Inqueue")).wait(GRACE_S).running == {}
    assert World(*left_of_a_gang("Running")).wait(GRACE_S).running == {"g": 2}


def test_without_the_gang_plugin_nothing_is_rolled_back():
    world = World(node("n1", gpu=3), HALF, INTRUDER, conf=conf(without=["gang"]))
    assert world.wait(3600).running == {"g": 2}


class RefusingAJob(Refusing, JobWorld):
    pass


@pytest.mark.parametrize("strategy", ["fifo", "traverse"])
@pytest.mark.parametrize("pods", [1, 2])
def test_a_gang_whose_bind_is_always_refused_lets_others_in_and_backs_off_for_longer(
    strategy, pods
):
    stuck = job("g", task("w", pods, gpu=8 // pods), queue="q")
    world = RefusingAJob(node("n1", gpu=8), queue("q", dequeueStrategy=strategy), stuck).wait(1)
    assert world.add(job("next", task("w", gpu=8), queue="q")).wait(GRACE_S).tasks("next") == {
        "w": 1
    }
    cause = world.job_group("g").cause
    assert (cause.code, cause.detail) == ("BindRefused", "a webhook says no")
    assert "for 1 min" in cause.summary
    world.end("next-w-0").wait(FIRST_PAUSE_S + GRACE_S + 5)
    assert "for 2 min" in world.job_group("g").cause.summary
    world.cluster.refuses = None
    assert world.wait(2 * FIRST_PAUSE_S).tasks("g") == {"w": pods}
