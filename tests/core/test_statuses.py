"""What the cluster is told, and that it is told only once."""

from scheduler_core.configuration import read_policy
from scheduler_core.objects.changes import BindRefused, Gone, Put
from scheduler_core.objects.kinds import Kind, read
from scheduler_core.objects.writes import Bind, WritePriority
from scheduler_core.scheduler import Scheduler
from scheduler_core.simulation.cluster import SimulatedCluster
from tests.support.builders import NOW, flatten, gang, node, nodes, pod, pod_group, queue
from tests.support.world import World


def conditions(world, name):
    return {each["type"]: each["status"] for each in world.status(name)["conditions"]}


def pod_condition(world, group):
    return world.pods(group)[0]["status"]["conditions"][0]


def test_the_built_in_queues_are_created_and_new_ones_opened():
    listed = World(queue("team")).cluster.items(Kind.QUEUE)
    assert {q["metadata"]["name"]: q["status"]["state"] for q in listed} == dict.fromkeys(
        ["team", "root", "default"], "Open"
    )
    assert not any("parent" in q["spec"] for q in listed)


def test_a_queues_status_follows_what_it_holds():
    world = World(node("n1", gpu=2), gang("g", 2, cpu="750m", memory="1Gi", gpu=1))
    allocated = {"cpu": "1500m", "memory": "2Gi", "nvidia.com/gpu": "2", "pods": "2"}
    assert world.cluster.get(Kind.QUEUE, "root")["status"]["allocated"] == allocated
    status = world.finish("g").cluster.get(Kind.QUEUE, "default")["status"]
    assert status == {"state": "Open", "allocated": {"cpu": "0", "memory": "0"}, "completed": 1}


def test_a_closing_queue_closes_when_its_last_group_goes():
    world = World(queue("q", state="Closing"), pod_group("g", queue="q"))
    assert world.report.queues["q"].spec.state == "Closing"
    assert world.delete(Kind.POD_GROUP, "default/g").report.queues["q"].spec.state == "Closed"


def test_only_one_of_the_two_conditions_is_ever_true_and_each_gets_one_event():
    world = World(node("n1", cpu=4), gang("first", cpu=4, age=1), gang("g", 4, cpu=1))
    assert conditions(world, "g") == {"Unschedulable": "True"}
    assert conditions(world.finish("first"), "g") == {"Unschedulable": "False", "Scheduled": "True"}
    assert world.status("g")["running"] == 4
    events = [
        e["reason"] for e in world.cluster.items(Kind.EVENT) if e["involvedObject"]["name"] == "g"
    ]
    assert events == ["Unschedulable", "Scheduled"]


def test_autoscalers_hear_unschedulable_only_where_nodes_would_help():
    world = World(
        node("n1", cpu=4),
        queue("capped", capability={"cpu": 1}),
        [gang("quota", queue="capped", cpu=2), gang("room", cpu=8)],
    )
    assert pod_condition(world, "quota")["reason"] == "QueueCapability"
    assert pod_condition(world, "room")["reason"] == "Unschedulable"


def test_moving_figures_reach_the_report_but_rewrite_no_condition():
    running = [gang(name, queue="q", on="n1", cpu=2) for name in "ab"]
    world = World(
        node("n1"), queue("q", capability={"cpu": 4}), running, gang("g", queue="q", cpu=4)
    )
    world.cluster.patched.clear()
    assert world.finish("a").cause("g").available == 2
    assert [key for _, key in world.cluster.patched if key.startswith("default/g")] == []


def test_a_restart_writes_nothing():
    world = World(node("n1", cpu=4), gang("a", 2, cpu=2), gang("b", 2, cpu=2), pod("stray"))
    restarted = world.restarted()
    before = restarted.cluster.dump()
    restarted.settle()
    assert restarted.cluster.dump() == before


class Lagging:
    """A scheduler whose writes go nowhere, and which sees only what the test shows it."""

    def __init__(self, *objects):
        self.cluster, self.writes = SimulatedCluster(NOW), []
        self.cluster.restore(flatten(objects))
        self.scheduler = Scheduler(read_policy(), self.writes.append)
        self.cluster.watch(lambda change: self.scheduler.apply([change], NOW))
        self.see()

    def see(self, *changes, after=0):
        self.scheduler.apply(changes, NOW + after)
        self.scheduler.run(NOW + after)
        return self.scheduler.publish(NOW + after)

    def stale(self, kind, key):
        return Put(kind, read(kind, self.cluster.get(kind, key)))

    @property
    def binds(self):
        return [write.key for write in self.writes if isinstance(write, Bind)]


def test_a_placement_counts_before_the_watch_confirms_it():
    lagging = Lagging(node("n1", cpu=1), gang("a", cpu=1), gang("b", cpu=1, reserves=None))
    lagging.see(
        lagging.stale(Kind.POD, "default/a-w-0"), lagging.stale(Kind.POD_GROUP, "default/a")
    )
    assert lagging.binds == ["default/a-w-0"]
    assert not any(write.target == (Kind.POD_GROUP, "default/a") for write in lagging.writes)
    lagging.see(Gone(Kind.POD, "default/a-w-0"))
    assert lagging.binds == ["default/a-w-0", "default/b-w-0"]


def test_a_refused_bind_frees_its_room_and_is_tried_again_later():
    lagging = Lagging(node("n1"), gang("g", cpu=1))
    (bind,) = (write for write in lagging.writes if isinstance(write, Bind))
    report = lagging.see(BindRefused(bind.key, bind.uid, "a webhook said no"))
    assert report.totals.allocated == {}
    assert report.groups["default/g"].cause.detail == "a webhook said no"
    lagging.see(after=4)
    assert len(lagging.binds) == 1
    lagging.see(after=5)
    assert len(lagging.binds) == 2


def test_admitting_a_group_without_pods_is_as_urgent_as_a_bind():
    first = Lagging(node("n1"), pod_group("g", reserves={"cpu": 1})).writes[0]
    assert (first.status, first.urgency) == ({"phase": "Inqueue"}, WritePriority.BLOCKING)


def test_a_node_that_goes_down_rewrites_no_group_whose_cause_stays_the_same():
    running = [gang(f"r{i}", on=f"n{i + 1}", gpu=8) for i in range(4)]
    waiting = [gang(f"w{i}", queue=f"q{i}", gpu=8) for i in range(3)]
    world = World(nodes(4, gpu=8), [queue(f"q{i}") for i in range(3)], running, waiting)
    assert {world.cause(f"w{i}").code for i in range(3)} == {"Overcommit"}
    world.cluster.patched.clear()
    world.patch(Kind.NODE, "n1", status={"conditions": [{"type": "Ready", "status": "False"}]})
    assert {kind for kind, _ in world.cluster.patched} <= {Kind.NODE, Kind.QUEUE}
    assert "That budget is 28.8 GPUs" in world.cause("w0").detail
