"""A leader that is killed, stopped or paused in the middle of a gang's binds."""

import signal
import time
from itertools import count

import pytest

from scheduler_core.objects.kinds import Kind
from tests.support.builders import gang, node, pod
from tests.support.installation import leads
from tests.support.processes import SHORT_LEASE_S, eventually

slow = pytest.mark.slow


def names(group, pods):
    return [f"{group}-w-{i}" for i in range(pods)]


def break_off(plane, leader, binds):
    """Leaves gang g of 6, on a node of 6 GPUs, with so many pods bound and the rest throttled."""
    sent = count()
    leader.proxy.rule = lambda request: 429 if request.binds and next(sent) >= binds else None
    plane.add(node("n1", gpu=6), gang("g", 6, gpu=1))
    eventually(lambda: sum(request.binds for request in leader.proxy.requests) >= 6)
    eventually(lambda: len(plane.bound()) == binds)


@pytest.mark.parametrize(
    ("binds", "phase", "lease_s"),
    [
        (2, "Pending", SHORT_LEASE_S),
        pytest.param(1, "Running", SHORT_LEASE_S, marks=slow),
        pytest.param(5, "Unknown", SHORT_LEASE_S, marks=slow),
        pytest.param(3, "Inqueue", 15, marks=slow),
    ],
)
def test_a_standby_first_completes_the_gang_of_a_killed_leader(
    install, plane, binds, phase, lease_s
):
    leader, _ = install.pair("--schedule", VCWEB_LEASE_SECONDS=str(lease_s))
    break_off(plane, leader, binds)
    leader.child.kill()
    killed = time.monotonic()
    plane.store.patch(Kind.POD_GROUP, "default/g", {"status": {"phase": phase}})
    plane.add(gang("older", gpu=1, phase="Inqueue", priorityClassName="system-node-critical"))
    eventually(lambda: plane.bound() == names("g", 6), killed + lease_s + 5 - time.monotonic())


@slow
def test_it_rolls_the_gang_back_if_the_rest_no_longer_fits(install, plane):
    leader, _ = install.pair("--schedule")
    break_off(plane, leader, 2)
    leader.child.kill()
    plane.add(pod("intruder", on="n1", gpu=1, spec={"schedulerName": "other"}))
    eventually(lambda: plane.tend_pods() or plane.bound() == ["intruder"], 90)
    eventually(lambda: "RolledBack" in {e["reason"] for e in plane.store.items(Kind.EVENT)})


def test_on_sigterm_the_binds_finish_and_a_standby_leads_within_three_seconds(install, plane):
    leader, standby = install.pair("--schedule")
    leader.proxy.rule = lambda request: time.sleep(0.5 * request.binds)
    plane.add(node("n1"), gang("g", 40, cpu=1))
    eventually(lambda: any(request.binds for request in leader.proxy.requests))
    leader.child.terminate()
    eventually(lambda: len(plane.bound()) == 40)
    eventually(lambda: leads(standby), 3)
    assert leader.child.wait(30) == 0
    assert not any(request.binds for request in standby.proxy.requests)
    plane.add(gang("next", 2, cpu=1))
    eventually(lambda: len(plane.bound()) == 42)


@slow
def test_a_leader_that_wakes_after_its_lease_binds_and_evicts_nothing(install, plane):
    leader, standby = install.pair("--schedule")
    break_off(plane, leader, 0)
    plane.store.patch(Kind.NODE, "n1", {"spec": {"unschedulable": True}})
    leader.child.send_signal(signal.SIGSTOP)
    eventually(lambda: leads(standby))
    leader.proxy.rule, leader.proxy.requests = lambda _: None, []
    leader.child.send_signal(signal.SIGCONT)
    eventually(lambda: "Standing by" in leader.output.partition("Lost the Lease")[2])
    eventually(lambda: sum("/leases/" in each.path for each in leader.proxy.requests) > 8)
    writes = [each.path for each in leader.proxy.requests if each.method != "GET"]
    # Asking for its permissions is a POST that stores nothing.
    assert [path for path in writes if not path.endswith("/selfsubjectaccessreviews")] == []
    assert plane.bound() == []
