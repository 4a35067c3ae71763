import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.times import to_timestamp
from tests.support.builders import (
    NOW,
    conf,
    gang,
    members,
    node,
    nodes,
    pod,
    pod_group,
    queue,
    taint,
)
from tests.support.world import World


@pytest.mark.parametrize(
    ("train", "running"),
    [
        pytest.param(gang("train", 2, gpu=4), {"train": 2}, id="a gang that fits starts whole"),
        pytest.param(gang("train", 3, gpu=3, reserves=None), {}, id="one too many starts none"),
        pytest.param(gang("train", 3, minimum=2, gpu=4), {"train": 2}, id="the minimum is enough"),
        pytest.param(gang("train", 3, minimum=0, gpu=4), {"train": 2}, id="no minimum means one"),
    ],
)
def test_a_gang_starts_all_together_or_not_at_all(train, running):
    assert World(nodes(2, gpu=4), train).running == running


def test_without_the_gang_plugin_pods_start_one_by_one():
    world = World(nodes(2, gpu=4), gang("g", 3, gpu=3, reserves=None), conf=conf(without=["gang"]))
    assert world.running == {"g": 2}


def test_two_gangs_do_not_split_the_cluster():
    world = World(nodes(2, gpu=1), [gang(name, 2, gpu=1, phase="Inqueue") for name in "ab"])
    assert world.running == {"a": 2}
    assert world.finish("a").phases("a", "b") == ["Completed", "Running"]


@pytest.mark.parametrize("roles", [("launcher", "worker"), ("", ""), ("same", "same")])
def test_a_launcher_and_its_workers_are_each_fitted_by_their_own_spec(roles):
    tolerant = {"tolerations": [{"key": "device", "operator": "Exists"}]}
    world = World(
        [node("cpu-a"), node("cpu-b", labels={"pool": "login"})],
        nodes(2, "gpu-", gpu=4, taints=[taint("device")]),
        pod_group("mpi", 3),
        pod("mpi-0", "mpi", role=roles[0], cpu="100m", spec={"nodeSelector": {"pool": "login"}}),
        [pod(f"mpi-{i}", "mpi", role=roles[1], cpu=64, gpu=4, spec=tolerant) for i in (1, 2)],
    )
    assert world.nodes_of("mpi") == {"cpu-b": 1, "gpu-1": 1, "gpu-2": 1}


def test_a_launchers_toleration_does_not_let_its_workers_past_a_taint():
    world = World(
        node("n1", taints=[taint("device")]),
        pod_group("mpi", 2),
        members("mpi", 1, "launcher", cpu=1, spec={"tolerations": [{"operator": "Exists"}]}),
        members("mpi", 1, "worker", cpu=2),
    )
    assert world.running == {}
    assert "role worker with 2 cores" in world.cause("mpi").message
    assert "1 with the taint device" in world.cause("mpi").message


@pytest.mark.parametrize(
    ("room", "wants"),
    [
        pytest.param([5, 3], [3, 5], id="the hardest pod goes first"),
        pytest.param([6, 4], [4, 3, 3], id="spreading would leave no gap for the last"),
    ],
)
def test_the_only_fit_is_found(room, wants):
    world = World(
        [node(f"n{i}", cpu=cpu) for i, cpu in enumerate(room)],
        pod_group("g", len(wants)),
        [pod(f"g-{i}", "g", cpu=cpu) for i, cpu in enumerate(wants)],
        conf=conf(without=["binpack"]),
    )
    assert world.running == {"g": len(wants)}


def test_smaller_pods_make_up_the_minimum_when_the_first_would_not_leave_room():
    pods = [pod(f"g-{i}", "g", cpu=cpu) for i, cpu in enumerate([4, 2, 2])]
    assert World(node("n1", cpu=4), pod_group("g", 2), pods).running == {"g": 2}


@pytest.mark.parametrize(
    ("minimum", "roles", "cpu", "running"),
    [
        pytest.param(4, {"master": 1, "work": 3}, 4, {"master": 1, "work": 3}, id="they go first"),
        pytest.param(4, {"master": 3, "work": 1}, 3, {}, id="they bind"),
        pytest.param(1, {"master": 1, "absent": 0}, 1, {"master": 1}, id="zero needs no pods"),
        pytest.param(2, {"work": 4}, 2, {"work": 2}, id="above minMember they only set the order"),
    ],
)
def test_role_minimums(minimum, roles, cpu, running):
    world = World(
        node("n1", cpu=cpu),
        pod_group("g", minimum, minTaskMember=roles),
        members("g", 3, "master", cpu=1),
        members("g", 4, "work", cpu=1),
    )
    assert world.roles("g") == running


def test_a_role_that_lacks_pods_is_named():
    group = pod_group("g", 3, minTaskMember={"launcher": 1, "worker": 2})
    world = World(node("n1"), group, members("g", 3, "worker", cpu=1))
    assert world.running == {}
    assert world.cause("g").message == "Needs 1 launcher pod, and it does not exist."


def test_a_member_without_requests_waits_for_its_gang():
    pods = [members("g", 1, "launcher"), members("g", 2, "worker", cpu=1)]
    world = World(node("n1", cpu=1), pod_group("g", 3), pods)
    assert world.running == {}
    assert world.add(node("n2", cpu=1)).running == {"g": 3}


def test_pods_without_requests_are_backfilled_and_spread():
    assert World(nodes(2, cpu=0), gang("g", 4)).nodes_of("g") == {"n1": 2, "n2": 2}
    assert (
        World(nodes(2), gang("g", 4), conf=conf("enqueue, allocate")).cause("g").code
        == "ActionMissing"
    )


def test_a_pod_of_higher_priority_goes_before_a_lower_index():
    urgent = members("g", 1, "urgent", cpu=1, annotations={"volcano.sh/task-priority": "5"})
    world = World(node("n1", cpu=1), pod_group("g"), members("g", 2, "plain", cpu=1), urgent)
    assert world.roles("g") == {"urgent": 1}


def test_half_a_gang_is_completed_before_anything_else_starts():
    world = World(
        node("n1", cpu=4),
        queue("other", weight=100, priority=1),
        pod_group("half", 2, reserves={"cpu": 4}),
        [pod("half-0", "half", on="n1", cpu=2), pod("half-1", "half", cpu=2)],
        gang("rival", queue="other", cpu=2, reserves=None),
    )
    assert world.running == {"half": 2}


def test_a_terminating_pod_keeps_its_room_but_is_no_part_of_a_minimum():
    world = World(node("n1", cpu=3), gang("g", 2, cpu=1), gang("next", cpu=2, reserves=None))
    world.patch(Kind.POD, "default/g-w-0", metadata={"deletionTimestamp": to_timestamp(NOW)})
    assert (world.group("g").placed, world.group("g").allocated) == (1, {"cpu": 2})
    assert "next" not in world.running
    assert world.delete(Kind.POD, "default/g-w-0").running["next"] == 1
    assert world.phases("g") == ["Unknown"]


@pytest.mark.parametrize(
    ("spec", "code"),
    [
        ({"schedulerName": "another"}, "OtherScheduler"),
        ({"schedulingGates": [{"name": "x"}]}, "Gated"),
    ],
)
def test_a_member_that_is_not_ours_to_place_holds_the_gang_back(spec, code):
    pods = [pod("g-0", "g", cpu=1), pod("g-1", "g", cpu=1, spec=spec)]
    world = World(node("n1"), pod_group("g", 2), pods)
    assert (world.running, world.cause("g").code) == ({}, code)
    assert "g-1" in world.cause("g").message
