"""A Job keeps its age and its place through a restart."""

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.state.missing_pods import MISSING_PODS_GRACE_S
from tests.support.builders import command, gang, job, node, on, queue, task
from tests.support.invariants import CheckedCluster
from tests.support.jobs import JobWorld, SlowKubelets


class Lingering(JobWorld):
    """A deleted pod terminates until it is let go."""

    class cluster_type(CheckedCluster):  # noqa: N801
        def delete(self, kind, key, uid):
            if kind is Kind.POD:
                self.patch(kind, key, {"metadata": {"deletionTimestamp": "2027-01-15T08:00:30Z"}})
            else:
                super().delete(kind, key, uid)

    def let_go(self, *pods):
        for name in pods:
            uid = self.pod(name)["metadata"]["uid"]
            CheckedCluster.delete(self.cluster, Kind.POD, f"default/{name}", uid)
        return self.settle()


def with_a_younger_one_waiting(world_type, strategy, pods=1, younger=None, **spec):
    first = job("j", task("w", pods, gpu=8 // pods), queue="q", **spec)
    world = world_type(node("n1", gpu=8), queue("q", dequeueStrategy=strategy), first).wait(60)
    return world.add(younger or job("young", task("w", gpu=4), queue="q"))


@pytest.mark.parametrize("strategy", ["fifo", "traverse"])
@pytest.mark.parametrize("action", ["RestartJob", "RestartTask", "RestartPod"])
def test_a_job_that_restarts_on_a_failure_runs_again_before_a_younger_one(strategy, action):
    world = with_a_younger_one_waiting(JobWorld, strategy, policies=on("PodFailed", action))
    world.end("j-w-0", code=1)
    assert (world.job_status()["retryCount"], world.tasks(), world.tasks("young")) == (
        1,
        {"w": 1},
        {},
    )
    assert world.job_group().created == world.report.jobs["default/j"].created


@pytest.mark.parametrize("strategy", ["fifo", "traverse"])
@pytest.mark.parametrize(
    "younger",
    [None, gang("young", queue="q", gpu=4, reserves=None, age=-60)],
    ids=["job", "admitted"],
)
def test_it_keeps_its_place_while_its_pods_go_one_by_one_and_vcweb_restarts(strategy, younger):
    world = with_a_younger_one_waiting(Lingering, strategy, 2, younger)
    world.add(command("RestartJob", "j")).let_go("j-w-0")
    assert (world.phase, world.report.jobs["default/j"].pod_group) == ("Restarting", "")
    assert world.restart().running == {}
    assert list(world.let_go("j-w-1").running.values()) == [2]


def test_a_restart_that_is_stuck_gives_its_place_up_after_ten_minutes():
    world = with_a_younger_one_waiting(Lingering, "fifo", 2)
    world.add(command("RestartJob", "j")).let_go("j-w-0")
    assert world.wait(MISSING_PODS_GRACE_S - 1).tasks("young") == {}
    assert world.wait(2).tasks("young") == {"w": 1}


@pytest.mark.parametrize("ending", ["deleted", "out of tries"])
def test_a_job_that_will_not_run_again_keeps_no_place(ending):
    world = with_a_younger_one_waiting(
        Lingering, "fifo", 2, maxRetry=9 if ending == "deleted" else 1
    )
    world.add(command("RestartJob", "j")).let_go("j-w-0")
    if ending == "deleted":
        world.delete(Kind.JOB, "default/j")
    assert world.tasks("young") == {"w": 1}


def test_a_resumed_job_is_as_old_as_it_was():
    world = with_a_younger_one_waiting(
        JobWorld, "fifo", younger=job("young", task("w", gpu=8), queue="q")
    )
    world.add(job("youngest", task("w", gpu=8), queue="q"), command("AbortJob", "j")).wait(60)
    world.add(command("ResumeJob", "j")).end("young-w-0")
    assert (world.tasks(), world.tasks("youngest")) == ({"w": 1}, {})


def test_a_job_that_has_begun_is_not_taken_for_its_twin_that_has_not():
    def twin(name):
        return job(name, task("a", gpu=4), task("b", after=["a"], gpu=4))

    tainted = node("n2", gpu=8, taints=[{"key": "other", "effect": "NoSchedule"}])
    world = SlowKubelets(node("n1", gpu=8), tainted, twin("run-9")).add(twin("run-10"))
    world.delete(Kind.POD, "default/run-9-a-0")
    assert world.ready("run-9-a-0").tasks("run-9") == {"a": 1, "b": 1}
