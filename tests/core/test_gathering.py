from scheduler_core.objects.quantity import GPU
from tests.support.builders import HOUR, conf, gang, node, nodes, pod, priority_class, queue
from tests.support.world import World

TWO_QUEUES = [queue("a"), queue("b")]


def test_lending_does_not_starve_a_gang_within_its_share():
    world = World(
        node("n1", gpu=8),
        TWO_QUEUES,
        [gang("long", queue="a", on="n1", gpu=4), gang("short", queue="a", on="n1", gpu=2)],
        gang("gang", 4, queue="b", gpu=1),
        gang("small", 2, minimum=1, queue="a", gpu=1, phase="Inqueue"),
    )
    assert world.group("gang").held_room == {"n1": {GPU: 4}}
    assert (world.cause("small").code, world.cause("small").in_the_way) == (
        "HeldForAnother",
        ("default/gang",),
    )
    assert "default/gang" not in world.cause("small").message
    assert world.finish("short").running == {"long": 1, "gang": 4}
    assert world.group("gang").held_room == {}


def test_only_the_node_closest_to_fitting_is_held():
    world = World(
        nodes(2, gpu=8),
        TWO_QUEUES,
        [gang("x", queue="a", on="n1", gpu=6), gang("y", queue="a", on="n2", gpu=3)],
        gang("gang", queue="b", gpu=8),
        gang("small", 6, minimum=1, queue="a", gpu=1, reserves=None),
    )
    assert world.group("gang").held_room == {"n2": {GPU: 8}}
    assert world.nodes_of("small") == {"n1": 2}


def test_borrowers_reservations_cannot_keep_a_pending_gang_from_the_room_it_gathers():
    world = World(
        node("n1", gpu=8),
        TWO_QUEUES,
        [gang(f"run{i}", queue="a", on="n1", gpu=1) for i in range(8)],
        [gang(f"next{i}", queue="a", gpu=1) for i in range(8)],
        gang("gang", 4, queue="b", gpu=1),
    )
    for i in range(4):
        world.finish(f"run{i}")
    assert world.running["gang"] == 4


def test_a_gang_that_would_borrow_or_could_never_fit_holds_nothing():
    world = World(
        nodes(2, gpu=4),
        TWO_QUEUES,
        [gang("never", queue="b", gpu=5, reserves=None), gang("greedy", 2, queue="b", gpu=4)],
        gang("x", queue="a", on="n1", gpu=2),
        gang("small", 6, minimum=1, queue="a", gpu=1, reserves=None),
    )
    assert world.running["small"] == 6


def crowded(**configuration):
    """One queue, in which a large job is passed by every small one."""
    return World(
        node("n1", gpu=8),
        priority_class("high", 10),
        gang("running", on="n1", gpu=4),
        gang("large", gpu=8),
        conf=conf(**configuration),
    )


def test_small_jobs_pass_a_large_one_in_its_own_queue_at_first():
    assert crowded().wait(12 * HOUR - 1).add(gang("small", gpu=1)).running["small"] == 1


def test_after_a_long_wait_it_is_admitted_past_the_budget_and_younger_jobs_keep_off():
    world = crowded().wait(12 * HOUR)
    assert world.phases("large") == ["Inqueue"]
    assert world.add(gang("small", gpu=1, reserves=None, age=-12 * HOUR)).running == {"running": 1}
    assert world.finish("running").running == {"large": 1}


def test_the_wait_is_an_argument_and_its_hold_spares_higher_priorities():
    world = crowded(gather_after="10m").wait(600)
    young = {"gpu": 1, "reserves": None, "age": -600}
    world.add(gang("small", **young), gang("urgent", priorityClassName="high", **young))
    assert world.running == {"running": 1, "urgent": 1}


def test_later_still_it_may_bind_every_queue_but_those_with_a_guarantee_or_a_higher_priority():
    queues = queue("plain"), queue("assured", guarantee={"gpu": 1}), queue("urgent", priority=1)
    busy = [gang(f"running{i}", on=f"n{i}", gpu=4) for i in (1, 2)]
    arguments = b"configurations: [{name: allocate, arguments: {gather-against-all-after: 72h}}]"

    def starts(name, age):
        large = gang("large", gpu=8, age=age)
        world = World(
            node("n1", gpu=8), node("n2", gpu=4), *queues, busy, large, conf=conf() + arguments
        )
        return "small" in world.add(gang("small", queue=name, gpu=1, reserves=None)).running

    assert starts("plain", 71 * HOUR)
    assert [starts(name, 72 * HOUR) for name in ("plain", "assured", "urgent")] == [
        False,
        True,
        True,
    ]


def test_overdue_gangs_are_let_past_the_budget_one_at_a_time():
    old = [gang(name, gpu=8, age=50 * HOUR) for name in ("first", "second")]
    world = World(node("n1", gpu=8), gang("running", on="n1", gpu=4), old)
    assert world.phases("first", "second") == ["Inqueue", "Pending"]


def test_the_older_of_two_holds_gets_the_better_node():
    world = World(
        nodes(3, gpu=8),
        [queue(name) for name in "abc"],
        [gang(f"x{i}", queue="c", on=f"n{i}", gpu=i) for i in (1, 2, 3)],
        [gang("young", queue="a", gpu=8), gang("old", queue="b", gpu=8, age=60)],
    )
    assert [list(world.group(name).held_room) for name in ("old", "young")] == [["n1"], ["n2"]]


def test_a_pending_gang_and_a_borrower_do_not_wait_for_each_other_on_an_empty_cluster():
    world = World(
        nodes(2, gpu=8), TWO_QUEUES, [gang(f"x{i}", 5, on=f"n{i}", gpu=1) for i in (1, 2)]
    )
    world.add(gang("borrower", 9, queue="b", gpu=1)).add(gang("gang", 8, queue="a", gpu=1))
    assert world.phases("borrower", "gang") == ["Inqueue", "Pending"]
    assert world.finish("x1", "x2").running == {"gang": 8}


def test_nothing_is_held_for_a_pod_that_daemon_sets_leave_no_room_for():
    agent = pod("agent", on="n1", cpu="100m", spec={"schedulerName": "default-scheduler"})
    agent["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "controller": True}]
    world = World(node("n1", cpu=8), node("n2", cpu=4), agent, gang("whole", cpu=8))
    assert (world.cause("whole").code, world.group("whole").held_room) == ("NeverFits", {})


def test_nothing_is_held_for_a_gang_that_its_own_capability_keeps_out():
    world = World(
        nodes(2, gpu=8),
        [queue("a", capability={"gpu": 8}), queue("b")],
        [
            gang("stuck", 1, minimum=2, queue="a", gpu=1, phase="Inqueue"),
            gang("g", queue="a", gpu=8),
        ],
        gang("others", 4, minimum=1, queue="b", gpu=4),
    )
    assert world.running == {"others": 4}
