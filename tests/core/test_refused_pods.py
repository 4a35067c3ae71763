"""A Job whose pods the cluster will not make asks ever less often, and keeps no one else out."""

import pytest

from scheduler_core.errors import RefusedError
from scheduler_core.objects.kinds import Kind
from tests.support.builders import HOUR, gang, job, members, node, pod_group, queue, task
from tests.support.invariants import CheckedCluster
from tests.support.jobs import JobWorld


class Rationed(JobWorld):
    """The Job j may have so many pods, and none of its task `bad`."""

    class cluster_type(CheckedCluster):  # noqa: N801
        allowed, refused = 1, 0

        def create(self, kind, document):
            name = document["metadata"].get("name", "")
            if kind is Kind.POD and name.startswith("j-"):
                own = [p for p in self.items(kind) if p["metadata"]["name"].startswith("j-")]
                if len(own) >= self.allowed or name.startswith("j-bad"):
                    self.refused += 1
                    raise RefusedError("exceeded quota")
            return super().create(kind, document)

        def patch(self, kind, key, patch, *, status=False):
            if kind is Kind.QUEUE and key == "frozen":
                self.refused += 1
                raise RefusedError("a webhook says no")
            return super().patch(kind, key, patch, status=status)


def test_a_refused_job_backs_off_and_tries_with_one_pod():
    world = Rationed(node("n1"), job("j", task("w", 100)))
    world.cluster.refused = 0
    assert world.wait(60).cluster.refused == 2
    assert world.wait(HOUR).cluster.refused < 20
    assert world.job_status()["state"]["message"] == "exceeded quota"
    world.cluster.allowed = 100
    assert world.wait(300).tasks() == {"w": 100}
    assert "reason" not in world.job_status()["state"]


def test_a_changed_quota_ends_the_pause():
    world = Rationed(node("n1"), job("j", task("w", 20))).wait(HOUR)
    world.cluster.allowed = 20
    assert world.add(Kind.RESOURCE_QUOTA.document("default/q")).wait(10).tasks() == {"w": 20}


def test_a_task_that_is_always_refused_does_not_slow_the_others():
    world = Rationed(node("n1"), job("j", task("bad"), task("w", 30), minAvailable=1))
    world.cluster.allowed = 99
    assert world.wait(10).tasks() == {"w": 30}


def test_a_status_that_is_always_refused_is_sent_ever_less_often():
    assert Rationed(queue("frozen")).wait(HOUR).cluster.refused < 10


@pytest.mark.parametrize("restarts", [False, True])
def test_a_gang_with_only_some_of_its_pods_lapses_and_holds_no_nodes(restarts):
    world = Rationed(
        node("n1", gpu=8), queue("a"), queue("b"), job("j", task("w", 4, gpu=2), queue="a")
    )
    world.add(job("other", task("w", gpu=8), queue="b")).wait(599)
    assert (world.restart() if restarts else world).tasks("other") == {}
    assert world.wait(1).tasks("other") == {"w": 1}
    group = world.wait(24 * HOUR).job_group()
    assert (group.phase, group.inqueue, group.held_room) == ("Inqueue", {}, {})
    assert "None has come for 10 minutes" in group.cause.message
    world.cluster.allowed = 4
    assert world.wait(300).tasks() == {}
    assert world.end("other-w-0").tasks() == {"w": 4}


def reserves(world):
    return bool(world.group("g").inqueue)


def test_like_gangs_that_are_short_of_pods_all_lapse():
    short = [[pod_group(name, 2, reserves={"cpu": 2}), members(name, 1, cpu=1)] for name in "fg"]
    assert not reserves(JobWorld(node("n1"), short).wait(600))


def test_a_gang_that_lacks_a_binding_role_lapses():
    group = pod_group("g", 2, reserves={"cpu": 2}, minTaskMember={"chief": 1})
    assert not reserves(JobWorld(node("n1"), group, members("g", 3, "w", cpu=1)).wait(600))


def test_a_gang_whose_pods_are_still_arriving_does_not_lapse():
    world = JobWorld(node("n1"), pod_group("g", 4, reserves={"cpu": 4}))
    for pod in members("g", 3, cpu=1):
        assert reserves(world.wait(500).add(pod))
    assert reserves(world.wait(500).restart())
    assert not reserves(world.wait(100))


def test_pods_that_only_replace_each_other_are_not_arriving():
    world = JobWorld(node("n1"), pod_group("g", 2, reserves={"cpu": 2}), members("g", 1, cpu=1))
    world.wait(500).delete(Kind.POD, "default/g-w-0").add(members("g", 1, cpu=1))
    assert not reserves(world.wait(100))


def test_gated_pods_count_as_pods():
    gated = gang("g", 2, spec={"schedulingGates": [{"name": "later"}]}, cpu=1)
    assert reserves(JobWorld(node("n1"), gated).wait(HOUR))


def test_a_job_whose_next_stage_is_refused_gives_up_that_room_and_starts_it_later():
    staged = job("j", task("m", cpu=1), task("w", 4, gpu=2, after=["m"]))
    world = Rationed(node("n1", gpu=8), staged).add(job("other", task("w", gpu=8))).wait(HOUR)
    assert (world.tasks("other"), world.job_group().held_room) == ({"w": 1}, {})
    world.cluster.allowed = 5
    assert world.end("other-w-0").wait(HOUR).tasks() == {"m": 1, "w": 4}
