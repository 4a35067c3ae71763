"""The order in which writes go out, and what is made of each answer."""

import pytest

from scheduler_core.errors import RefusedError, UnavailableError
from scheduler_core.objects.events import pod_event
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.writes import Bind, Create, SetStatus, WritePriority
from scheduler_core.simulation.cluster import SimulatedCluster
from tests.support.builders import pod
from vcweb.engine.slow_namespaces import SlowNamespaces
from vcweb.engine.write_queue import EVENTS_KEPT, POD_EVENTS_KEPT, SENDERS, WriteQueue
from vcweb.engine.write_sender import WriteSender, deliver


def bind(name):
    return Bind(f"default/{name}", "uid", "n1")


def status(name, value=0, kind=Kind.POD_GROUP):
    return SetStatus(kind, f"default/{name}", {"running": value}, {})


def event(name):
    return Create(Kind.EVENT, Kind.EVENT.document(f"default/{name}"), WritePriority.EVENT)


def backlog_of(*writes):
    queue = WriteQueue()
    for write in writes:
        queue.put(write)
    return queue


def sent(*writes):
    queue = backlog_of(*writes)
    return drained(queue)


def drained(queue):
    order = []
    while write := queue.take(0):
        order.append(write)
        queue.done(write)
    return order


def test_binds_go_before_statuses_and_statuses_before_events():
    assert sent(event("e"), status("g"), bind("p")) == [bind("p"), status("g"), event("e")]


def test_nothing_starves_behind_a_flood_of_binds():
    order = sent(*map(bind, range(300)), status("g"), event("e"))
    assert (order.index(status("g")), order.index(event("e"))) == (63, 255)


def test_only_the_latest_value_is_written_and_a_bind_cancels_a_pods_condition():
    assert sent(status("g", 1), status("p", kind=Kind.POD), status("g", 2), bind("p")) == [
        bind("p"),
        status("g", 2),
    ]


def test_a_write_waits_for_the_one_before_it_to_the_same_object():
    queue = backlog_of(status("g", 1))
    first = queue.take(0)
    queue.put(status("g", 2))
    assert queue.take(0) is None
    queue.done(first)
    assert queue.take(0) == status("g", 2)


def test_a_failed_write_rests_without_holding_up_others_and_a_newer_one_replaces_it():
    queue = backlog_of(status("a"), status("b"))
    for _ in "ab":
        queue.done(queue.take(0), again_at=5)
    queue.put(status("b", 2))
    assert [queue.take(now) for now in (4, 4, 5, 5)] == [status("b", 2), None, status("a"), None]


def test_the_oldest_events_are_dropped_when_too_many_wait():
    assert sent(*map(event, range(EVENTS_KEPT + 1)))[0] == event(1)


def about_a_pod(name):
    return pod_event(f"default/{name}", "uid", "Scheduled", "", 0)


def test_pods_events_wait_for_all_other_writes_and_go_at_fifty_a_second():
    queue = backlog_of(about_a_pod("a"), about_a_pod("b"), event("e"), *map(bind, range(600)))
    order = drained(queue)
    assert [write.key for write in order[601:]] == ["default/a"]
    assert (queue.take(0.019), queue.next_alarm) == (None, 0.02)
    assert queue.take(0.02).key == "default/b"


def test_under_load_pods_events_are_the_first_to_be_dropped():
    many = range(POD_EVENTS_KEPT + 1)
    order = sent(*map(event, many), *map(about_a_pod, many))
    assert (order[:-1], order[-1].key) == (list(map(event, many)), "default/1")


class Flaky(SimulatedCluster):
    def __init__(self, error, *, lands):
        super().__init__()
        self.error, self.lands, self.heard = error, lands, []
        self.write = Bind("default/p", self.create(Kind.POD, pod("p"))["metadata"]["uid"], "n1")

    def bind(self, *arguments):
        if self.lands:
            super().bind(*arguments)
        raise self.error

    def deliver(self, **options):
        deliver(self.write, self, self.heard.append, **options)
        return [refusal.message for refusal in self.heard]


def test_a_bind_whose_answer_was_lost_keeps_its_room_and_its_repeat_counts_as_success():
    cluster = Flaky(UnavailableError("timed out"), lands=True)
    with pytest.raises(UnavailableError):
        cluster.deliver()
    assert cluster.deliver() == []


def test_a_refused_bind_is_reported():
    assert Flaky(RefusedError("denied"), lands=False).deliver() == ["denied"]


def test_a_bind_that_keeps_failing_is_given_up_once_the_pod_is_seen_unbound():
    assert Flaky(UnavailableError("webhook down"), lands=False).deliver(last_attempt=True) == [
        "webhook down"
    ]


def test_a_recreated_pod_is_not_bound_in_the_old_ones_place():
    cluster = Flaky(AssertionError(), lands=True)
    cluster.delete(Kind.POD, "default/p", cluster.write.uid)
    cluster.create(Kind.POD, pod("p"))
    assert cluster.deliver() == ["Pod default/p has changed"]


def in_namespace(namespace, number):
    return [Bind(f"{namespace}/p{i}", "uid", "n1") for i in range(number)]


def test_namespaces_take_turns():
    order = sent(*in_namespace("a", 3), *in_namespace("b", 2))
    assert [write.key[0] for write in order] == list("ababa")


def test_namespaces_whose_writes_hang_leave_senders_for_the_others():
    queue, out = WriteQueue(), []
    for namespace in "abcd":
        for write in in_namespace(namespace, 100):
            queue.put(write)
        out.append(len(list(iter(lambda: queue.take(0), None))))
    assert out == [SENDERS // 2, SENDERS // 4, SENDERS // 8, SENDERS // 16]
    queue.put(status("g"))
    assert queue.take(0) == status("g")


def test_a_slow_namespace_is_named_while_its_write_is_out_and_for_a_minute_after(caplog):
    slow = SlowNamespaces()
    slow.begin(1, "hooked", 0)
    slow.begin(2, "quick", 0)
    slow.end(2, 1)
    assert slow.seconds(4) == {"hooked": 4}
    slow.end(1, 10)
    assert (slow.seconds(69), slow.seconds(70)) == ({"hooked": 10}, {})
    assert caplog.text.count("namespace hooked") == 1


class Refusing(SimulatedCluster):
    def patch(self, *_, **__):
        raise RefusedError("invalid")


def test_a_refused_status_is_tried_ever_less_often_then_given_up_and_holds_up_no_handover(caplog):
    sender = WriteSender(Refusing(), pytest.fail, lambda _: True)
    write = SetStatus(Kind.POD_GROUP, "default/g", {}, {}, WritePriority.BLOCKING)
    delays = [retry.delay for retry in iter(lambda: sender.send(write), None)]
    assert (delays[:3], len(delays)) == ([1, 4, 16], 7)
    assert caplog.text.count("PodGroup default/g") == 2
    assert (backlog_of(write).has_binds, backlog_of(bind("p")).has_binds) == (False, True)


def test_only_the_binds_to_a_deleted_node_are_called_off():
    cluster, heard = SimulatedCluster(), []
    sender = WriteSender(cluster, heard.append, {"n1"}.__contains__)
    for name in ("n1", "gone"):
        uid = cluster.create(Kind.POD, pod(name))["metadata"]["uid"]
        sender.send(Bind(f"default/{name}", uid, name))
    assert [each["spec"].get("nodeName") for each in cluster.items(Kind.POD)] == ["n1", None]
    assert [(each.key, each.message) for each in heard] == [("default/gone", "")]
