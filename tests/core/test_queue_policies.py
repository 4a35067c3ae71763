"""`capacity`, trees, `fifo`, and the plugins that act on queues and namespaces."""

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.node_groups import LIMITS_KEY, NODE_GROUP_KEY
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import PREFERRED, REQUIRED
from tests.support.builders import by_capacity, conf, gang, job, node, pod_group, queue, task
from tests.support.eviction import HIGH, PRIORITIES
from tests.support.world import World


def hungry(*queues, pods=12, **wants):
    return [gang(name, pods, minimum=1, queue=name, **(wants or {"gpu": 1})) for name in queues]


def test_capacity_divides_by_deserved_where_proportion_goes_by_weight():
    queues = queue("a", weight=3, deserved={"gpu": 2}), queue("b", deserved={"gpu": 6})
    objects = node("n1", gpu=8), *queues, hungry("a", "b", cpu=1, gpu=1)
    assert World(*objects, conf=by_capacity()).running == {"a": 2, "b": 6}
    assert World(*objects).running == {"a": 6, "b": 2}


def test_under_capacity_deserved_is_raised_to_the_guarantee_and_cut_to_the_capability():
    spec = {"deserved": {"gpu": 1, "cpu": 9}, "guarantee": {"gpu": 2}, "capability": {"cpu": 4}}
    figures = World(node("n1", gpu=8), queue("a", **spec), conf=by_capacity()).queue("a")
    assert figures.deserved == {"cpu": 4, GPU: 2}
    assert (figures.steps["cpu"].settled_by, figures.steps[GPU].settled_by) == (
        "capability",
        "guarantee",
    )


def test_under_capacity_what_is_not_deserved_is_lent_last():
    queues = queue("a", priority=9), queue("b", deserved={"gpu": 5}, capability={"gpu": 5})
    world = World(node("n1", gpu=8), *queues, hungry("a", "b"), conf=by_capacity())
    assert world.running == {"a": 3, "b": 5}


@pytest.mark.parametrize("configuration", [conf("allocate"), by_capacity("allocate")])
def test_a_parents_capability_binds_its_children_together(configuration):
    tree = [queue("org", capability={"gpu": 6}), queue("a", parent="org"), queue("b", parent="org")]
    world = World(node("n1", gpu=16), tree, hungry("a", "b"), conf=configuration)
    assert sum(world.running.values()) == 6


def test_what_is_lent_in_a_tree_is_shared_between_branches_and_not_between_leaves():
    def world(**parent):
        team = [queue(name, deserved={"gpu": 1}, **parent) for name in "abc"]
        others = queue("org", deserved={"gpu": 3}), queue("d", deserved={"gpu": 3})
        if not parent:
            others = queue("org"), queue("d", deserved={"gpu": 1})
        return World(node("n1", gpu=12), team, *others, hungry(*"abcd"), conf=by_capacity())

    assert world(parent="org").running == {"a": 2, "b": 2, "c": 2, "d": 6}
    assert world().running == {"a": 3, "b": 3, "c": 3, "d": 3}


@pytest.mark.parametrize("favoured", ["org", "a"])
def test_a_branch_is_served_first_for_its_own_priority_or_a_waiting_childs(favoured):
    tree = [queue("b"), queue("org"), queue("a", parent="org")]
    world = World(node("n1", gpu=8), tree, conf=by_capacity())
    world.patch(Kind.QUEUE, favoured, spec={"priority": 1})
    assert world.add(hungry("a", "b")).running == {"a": 8}


@pytest.mark.parametrize("configuration", [conf(), by_capacity(capacity={"enableHierarchy": True})])
def test_a_broken_parent_or_a_group_in_an_inner_queue_halts_nothing_else(configuration):
    tree = [queue("org"), queue("a", parent="org"), queue("lost", parent="gone"), queue("b")]
    groups = hungry("org", "a", "lost", "b", pods=1)
    world = World(node("n1", gpu=8), tree, groups, conf=configuration)
    assert world.running == {"a": 1, "b": 1}
    assert [world.cause(name).code for name in ("org", "lost")] == ["QueueInvalid"] * 2


@pytest.mark.parametrize("actions", ["enqueue, allocate", "allocate"])
def test_in_a_fifo_queue_a_small_job_does_not_pass_a_large_one(actions):
    def world(strategy):
        jobs = gang("busy", on="n1", queue="q", gpu=4), gang("big", queue="q", age=9, gpu=8)
        objects = node("n1", gpu=8), queue("q", dequeueStrategy=strategy), *jobs
        return World(*objects, gang("small", queue="q", gpu=1), conf=conf(actions))

    assert world("traverse").running == {"busy": 1, "small": 1}
    fifo = world("fifo")
    assert fifo.running == {"busy": 1}
    assert (fifo.cause("small").code, fifo.cause("small").in_the_way) == (
        "BehindAnOlder",
        ("default/big",),
    )
    assert fifo.finish("busy").running == {"big": 1}


def test_fifo_lets_a_higher_priority_pass_and_waits_for_no_job_that_can_never_start():
    cluster = node("n1", gpu=8), queue("q", dequeueStrategy="fifo"), PRIORITIES
    never, small = gang("never", queue="q", age=99, gpu=9), gang("small", queue="q", age=50, gpu=4)
    big, urgent = gang("big", queue="q", age=9, gpu=8), gang("urgent", queue="q", gpu=1, **HIGH)
    assert World(*cluster, never, small, big).add(urgent).running == {"small": 1, "urgent": 1}


SLA = {"arguments": {"sla-waiting-time": "1h"}}


def test_sla_serves_the_earliest_deadline_first():
    soon = gang("soon", notes={"volcano.sh/sla-waiting-time": "5m"}, gpu=1)
    objects = node("n1", gpu=1), gang("older", age=60, gpu=1), soon
    assert World(*objects, conf=conf(sla=SLA)).running == {"soon": 1}
    assert World(*objects).running == {"older": 1}


@pytest.mark.parametrize("name", ["sla-waiting-time", "sla.JobWaitingTime"])
def test_past_its_deadline_a_gang_is_admitted_and_holds_its_room(name):
    def world(configuration):
        objects = node("n1", gpu=8), gang("busy", on="n1", gpu=4), gang("big", gpu=8)
        return (
            World(*objects, conf=configuration).wait(3601).add(gang("small", reserves=None, gpu=1))
        )

    pressed = world(conf(sla={"arguments": {name: "1h"}}))
    assert (pressed.phases("big"), pressed.running) == (["Inqueue"], {"busy": 1})
    relaxed = world(conf())
    assert (relaxed.phases("big"), relaxed.running) == (["Pending"], {"busy": 1, "small": 1})


def quota(used=None, **spec):
    spec = {"hard": {"requests.cpu": "4"}} | spec
    return Kind.RESOURCE_QUOTA.document("default/team", spec=spec, status={"used": used or {}})


def test_resourcequota_counts_groups_that_are_admitted_and_have_no_pods_yet():
    first, second = (pod_group(name, reserves={"cpu": 2}) for name in "ab")
    objects = node("n1"), quota({"requests.cpu": "1"}), first
    world = World(*objects, conf=conf(resourcequota={})).add(second)
    assert world.phases("a", "b") == ["Inqueue", "Pending"]
    assert world.cause("b").message == (
        "Needs 2 cores. That is more than is left of the ResourceQuota default/team. "
        "It allows 4 cores: 1 used, 2 inqueue, 1 left."
    )
    world.patch(Kind.RESOURCE_QUOTA, "default/team", status={"used": {"requests.cpu": "0"}})
    assert world.phases("b") == World(*objects, second).phases("b") == ["Inqueue"]


def test_resourcequota_does_not_count_a_groups_own_pods_against_it_nor_apply_a_scoped_quota():
    configuration, full = conf(resourcequota={}), {"requests.cpu": "4"}
    assert World(node("n1"), quota(full), gang("g", 4, cpu=1), conf=configuration).running == {
        "g": 4
    }
    scoped, podless = quota(full, scopes=["Terminating"]), pod_group("g", reserves={"cpu": 1})
    assert World(node("n1"), scoped, podless, conf=configuration).phases("g") == ["Inqueue"]


@pytest.mark.parametrize(("used", "cores", "fifo"), [(0, 6, "fifo"), (4, 4, "traverse")])
def test_a_job_that_its_quota_keeps_out_holds_no_nodes_and_one_too_large_blocks_no_line(
    used, cores, fifo
):
    cluster = node("n1", cpu=8), queue("q", dequeueStrategy=fifo), queue("b"), quota({"cpu": used})
    world = World(*cluster, job("j", task("w", cpu=cores), queue="q"), conf=conf(resourcequota={}))
    world.wait(5).add(gang("next", queue="q", cpu=1), hungry("b", cpu=1))
    assert world.running == {"next": 1, "b": 7}
    assert (
        world.report.groups[world.report.jobs["default/j"].pod_group].cause.code == "ResourceQuota"
    )


GROUPED = [node("plain", gpu=2), *(node(n, gpu=2, labels={NODE_GROUP_KEY: n}) for n in "xyz")]


def likes(required=(), preferred=(), *, never=()):
    return {
        "nodeGroupAffinity": {REQUIRED: list(required), PREFERRED: list(preferred)},
        "nodeGroupAntiAffinity": {REQUIRED: list(never)},
    }


@pytest.mark.parametrize(
    ("affinity", "entry", "expected"),
    [
        (likes("y"), {}, {"y": 2}),
        (likes("xy", never="x"), {}, {"y": 2}),
        (likes("xyz", "z"), {}, {"z": 2, "x": 1}),
        (likes((), "zyx"), {"arguments": {"enablePreferredOrder": True}}, {"z": 2, "y": 1}),
        (None, {}, {}),
        (None, {"arguments": {"strict": False}}, {"plain": 2}),
        (None, {"enableHierarchy": True}, {"z": 2}),
    ],
)
def test_nodegroup_keeps_a_queue_to_its_nodes(affinity, entry, expected):
    tree = queue("org", affinity=likes("z")), queue("q", parent="org", affinity=affinity)
    objects = GROUPED, *tree, hungry("q", pods=3)
    assert World(*objects, conf=conf(nodegroup=entry)).nodes_of("q") == expected
    assert World(*objects).nodes_of("q") != expected


def test_nodegroup_limits_bind_and_follow_edits():
    limited = queue("q", affinity=likes("xy"), notes={LIMITS_KEY: '{"x": {"nvidia.com/gpu": 1}}'})
    world = World(GROUPED, limited, hungry("q"), conf=conf(nodegroup={}))
    assert world.nodes_of("q") == {"x": 1, "y": 2}
    assert world.cause("q").code == "NodeGroupLimit"
    assert "may hold 1 GPU in the node group x. It has 1 allocated" in world.cause("q").message
    world.patch(Kind.QUEUE, "q", metadata={"annotations": {LIMITS_KEY: "{"}})
    assert (world.running, LIMITS_KEY in world.report.warnings[0]) == ({"q": 3}, True)
    assert world.patch(Kind.QUEUE, "q", metadata={"annotations": {LIMITS_KEY: None}}).running == {
        "q": 4
    }


def on_path(name, path, weights):
    notes = {"volcano.sh/hierarchy": path, "volcano.sh/hierarchy-weights": weights}
    return queue(name, notes=notes)


HIERARCHY = [
    on_path("dev", "root/eng/dev", "1/3/1"),
    on_path("prod", "eng/prod", "3/2"),
    on_path("sci", "root/sci", "1/1"),
]


def by_drf(hierarchy):
    return conf("allocate", without=["proportion"], drf={"enableHierarchy": hierarchy})


def test_drf_divides_the_cluster_down_the_annotated_tree():
    objects = node("n1", gpu=12), HIERARCHY, hungry("dev", "prod", "sci")
    assert World(*objects, conf=by_drf(True)).running == {"dev": 3, "prod": 6, "sci": 3}
    assert World(*objects, conf=by_drf(False)).running == {"dev": 12}


def test_in_that_tree_queues_that_want_different_things_do_not_hold_each_other_back():
    groups = hungry("dev", cpu=1), hungry("prod", "sci", pods=2, gpu=1)
    world = World(node("n1", cpu=8, gpu=8), HIERARCHY, *groups, conf=by_drf(True))
    assert [world.queue(name).deserved for name in ("dev", "sci")] == [{"cpu": 8}, {GPU: 2}]


def test_a_parents_nodegroup_limits_bind_its_children_together():
    org = queue("org", notes={LIMITS_KEY: '{"x": {"nvidia.com/gpu": 1}}'})
    team = [queue(name, parent="org", affinity=likes("x")) for name in "ab"]
    world = World(GROUPED, org, team, hungry("a", "b"), conf=conf(nodegroup={}))
    assert sum(world.running.values()) == 1


@pytest.mark.parametrize("org", [on_path("org", "root/org", "1/1"), queue("org")])
def test_under_hierarchical_drf_more_children_win_no_larger_share(org):
    team = [queue(name, parent="org") for name in "abc"]
    objects = node("n1", gpu=12), org, team, on_path("sci", "root/sci", "1/1")
    world = World(*objects, hungry(*"abc", "sci"), conf=by_drf(True))
    assert world.running == {"a": 2, "b": 2, "c": 2, "sci": 6}
