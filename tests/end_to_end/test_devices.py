"""Claims and vGPU slices on a real kube-apiserver, with Kubernetes' own claim controller."""

import pytest

from scheduler_core.objects import cards
from scheduler_core.objects.device_claims import FINALIZER
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import GROUP_KEY
from scheduler_core.objects.wire import dig, key_of
from tests.support.builders import conf, gang, node, pod, priority_class
from tests.support.device_history import History, device_plugin, notes_of
from tests.support.devices import (
    DRIVER,
    allocations,
    asking,
    card_node,
    check_claims_of,
    check_devices,
    claim,
    claim_gang,
    device_class,
    device_node,
    sharing,
    slices,
    slices_of,
    template,
)
from tests.support.processes import eventually, vcweb
from tests.support.proxy import Fault, proxy_to


@pytest.fixture(scope="module")
def claim_controller(installed):
    with installed.controllers("resourceclaim-controller"):
        yield


@pytest.fixture
def claims(plane, claim_controller):
    """Afterwards, checks that no device was ever in two claims, nor a gang bound early."""
    plane.add(device_class(), template())
    history = History(plane, Kind.POD, Kind.RESOURCE_CLAIM)
    yield
    binds = 0
    for bound in history.replay():
        check_devices(history)
        for member in history.items(Kind.POD) if bound else ():
            if notes_of(member)[GROUP_KEY] == notes_of(bound)[GROUP_KEY]:
                assert len(claims_of(member)) == len(member["spec"]["resourceClaims"])
                check_claims_of(history, member)
                binds += 1
    assert binds


def claims_of(member):
    entries = member["spec"]["resourceClaims"] + member["status"].get("resourceClaimStatuses", [])
    return [each["resourceClaimName"] for each in entries if "resourceClaimName" in each]


@pytest.fixture
def configured(tmp_path):
    def flags(text):
        (file := tmp_path / "scheduler.conf").write_bytes(text)
        return ["--scheduler-conf", file]

    return flags


def names(group, pods):
    return [f"{group}-w-{i}" for i in range(pods)]


def given(plane):
    return sorted(each for devices in allocations(plane.store).values() for each in devices)


def finish(plane, *pods):
    for name in pods:
        patch = {"status": {"phase": "Succeeded"}}
        plane.store.patch(Kind.POD, f"default/{name}", patch, status=True)


def test_gangs_take_turns_whole_and_no_device_leaks_when_pods_finish_or_are_deleted(
    plane, serve, claims
):
    plane.add(device_node("n1"), device_node("n2"), claim_gang("a", 3))
    with serve() as running:
        eventually(lambda: plane.bound() == names("a", 3))
        plane.add(claim_gang("b", 4))
        eventually(lambda: len(plane.store.items(Kind.RESOURCE_CLAIM)) == 7)
        finish(plane, "a-w-0", "a-w-1")
        eventually(lambda: len(given(plane)) == 1 and "b-w-0" in plane.pod_conditions())
        assert plane.bound() == names("a", 3)
        plane.remove(Kind.POD, "default/a-w-2")
        eventually(lambda: plane.bound() == names("a", 2) + names("b", 4))
        assert given(plane) == ["n1/gpu-0", "n1/gpu-1", "n2/gpu-0", "n2/gpu-1"]
        finish(plane, *names("b", 4))
        eventually(lambda: FINALIZER not in str(plane.store.items(Kind.RESOURCE_CLAIM)))
        assert (given(plane), "WARNING" in running.output) == ([], False), running.output


def test_a_shared_claim_keeps_its_alternative_and_config_until_its_last_pod_ends(
    plane, serve, claims
):
    opaque = [{"opaque": {"driver": DRIVER, "parameters": {"of": each}}} for each in "cx"]
    options = {"big": asking(9, of="tuned"), "small": asking(of="tuned")}
    plane.add(device_node("n1", 1), device_class("tuned", config=opaque[:1]))
    plane.add(claim("s", gpu=options, config=opaque[1:]), claim_gang("a", 2, shared=["s"]))

    def status():
        return plane.status(Kind.RESOURCE_CLAIM, "default/s")

    with serve():
        eventually(lambda: plane.bound() == names("a", 2))
        plane.add(claim_gang("late", shared=["s"]), claim_gang("other"))
        eventually(lambda: "late-w-0" in plane.bound())
        finish(plane, *names("a", 2))
        eventually(lambda: [each["name"] for each in status()["reservedFor"]] == ["late-w-0"])
        assert status()["allocation"]["devices"] == {
            "results": [
                {"request": "gpu/small", "driver": DRIVER, "pool": "n1", "device": "gpu-0"}
            ],
            "config": [
                {"source": "FromClass", "requests": ["gpu/small"]} | opaque[0],
                {"source": "FromClaim"} | opaque[1],
            ],
        }
        finish(plane, "late-w-0")
        eventually(lambda: "other-w-0" in plane.bound())
    assert status() == {}


def test_after_a_kill_before_binding_a_gang_starts_with_its_claims_or_gives_them_all_up(
    plane, serve, claims
):
    for name in ("kept", "lost"):
        here = {"nodeSelector": {"kubernetes.io/hostname": name}}
        plane.add(device_node(name), claim_gang(name, 2, spec=here))
    with proxy_to(plane) as proxy:
        proxy.rule = lambda request: Fault.LOSE_REQUEST if request.binds else None
        with serve(proxy=proxy) as running:
            eventually(lambda: len({each.path for each in proxy.requests if each.binds}) == 4)
            running.child.kill()
    before = allocations(plane.store)
    assert (len(before), plane.bound()) == (4, [])
    plane.store.patch(Kind.NODE, "lost", {"spec": {"unschedulable": True}})
    plane.clear(Kind.LEASE)
    with serve():
        eventually(lambda: plane.bound() == names("kept", 2) and len(given(plane)) == 2)
        assert allocations(plane.store).items() < before.items()
        plane.store.patch(Kind.NODE, "lost", {"spec": {"unschedulable": False}})
        eventually(lambda: len(plane.bound()) == 4)


def test_a_claim_that_is_refused_binds_none_of_its_gang_and_a_lost_reply_does_no_harm(
    plane, serve, claims
):
    def writes_status(request, of):
        return f"/resourceclaims/{of}" in request.path and request.path.endswith("/status")

    def fault(request):
        if writes_status(request, "a-w-1"):
            return 403
        return Fault.LOSE_REPLY if writes_status(request, "b-") else None

    plane.add(device_node("n1"), claim_gang("a", 2))
    with proxy_to(plane) as proxy:
        proxy.rule = fault
        with serve(proxy=proxy):
            eventually(lambda: "BindRefused" in str(plane.pod_conditions()))
            plane.add(claim_gang("b", 2))
            eventually(lambda: plane.bound() == names("b", 2))
    assert {name[0] for name in allocations(plane.store)} == {"b"}


def test_a_preemptor_is_bound_only_once_its_victims_claim_is_deallocated(
    plane, serve, configured, claims
):
    plane.add(device_node("n1", 1), claim_gang("low"), priority_class("for-devices", 9))
    evicting = conf("enqueue, allocate, preempt", gang={"enablePreemptable": True})
    with serve(flags=configured(evicting)):
        eventually(plane.bound)
        plane.tend_pods()
        plane.add(claim_gang("high", priorityClassName="for-devices"))
        eventually(
            lambda: "deletionTimestamp" in plane.store.get(Kind.POD, "default/low-w-0")["metadata"]
        )
        eventually(lambda: "high-w-0" in plane.pod_conditions())
        assert [name[:3] for name in allocations(plane.store)] == ["low"]
        plane.tend_pods()
        eventually(lambda: plane.bound() == ["high-w-0"])
    plane.remove(Kind.PRIORITY_CLASS, "for-devices")
    assert [name[:4] for name in allocations(plane.store)] == ["high"]


def test_the_last_releases_role_schedules_all_else_and_is_told_only_of_kinds_that_are_served(
    plane, serve
):
    plane.add(device_node("n1"), device_class(), claim("s"), claim_gang("a", shared=["s"]))
    plane.add(gang("plain", cpu=1))
    with serve(user="released") as running:
        eventually(lambda: "Pods with ResourceClaims wait: vcweb may not" in running.output)
        eventually(lambda: plane.bound() == ["plain-w-0"] and plane.pod_conditions())
    examined = vcweb("doctor", "--kubeconfig", plane.kubeconfig("released"), "-o", "json").stdout
    assert "may not list resourceslices.resource.k8s.io" in examined
    said = (running.output + examined).lower()
    assert [each for each in ("taintrule", "nodelock", "lost sight") if each in said] == []


@pytest.mark.parametrize(("user", "lock"), [("scheduler", False), ("locker", True)])
def test_a_node_is_sent_one_vgpu_pod_at_a_time_so_each_is_handed_its_own_slices(
    plane, serve, configured, user, lock
):
    left_behind = cards.bind_annotations([[cards.Slice("n1-0", 1, 0)]], "n1", 1)
    plane.add(
        card_node("n1", 2), pod("stale", annotations=left_behind, spec={"schedulerName": "x"})
    )
    plane.add([gang(f"g{i}", 2, reserves=None, **slices(7000 + i, cores=30)) for i in range(3)])
    history = History(plane, Kind.POD, Kind.NODE)
    flags = configured(sharing(lock=lock))
    with device_plugin(plane) as served, serve(flags=flags, user=user) as running:
        eventually(lambda: len(served) == 6)
    assert [key_of(handed) for handed in served.values()] == list(served)
    assert "may not" not in running.output
    for bound in history.replay():
        check_devices(history)
        waiting = [p for p in history.items(Kind.POD) if cards.ALLOCATING in notes_of(p).values()]
        if bound:
            assert (waiting, notes_of(bound).keys() >= set(cards.BIND_KEYS)) == ([bound], True)
            ((_, memory, cores),) = slices_of(bound)
            assert (memory, cores) == (7000 + int(notes_of(bound)[GROUP_KEY][1]), 30)
        if any(dig(each, "spec", "nodeName") for each in waiting):
            assert (cards.LOCK_KEY in notes_of(history.get(Kind.NODE, "n1"))) == lock


def test_the_node_lock_without_its_role_holds_up_only_vgpu_pods_and_names_the_fix(
    plane, serve, configured
):
    plane.add(card_node("n1"), node("n2"), gang("shared", **slices(100)), gang("plain", cpu=1))
    flags, fix = (
        configured(sharing(lock=True)),
        "may not get or patch nodes. Apply deploy/node-lock",
    )
    with serve(flags=flags) as running:
        eventually(lambda: fix in running.output)
        eventually(plane.bound)
    assert plane.bound() == ["plain-w-0"]
    examined = vcweb("doctor", "--kubeconfig", plane.kubeconfig("scheduler"), *flags, "-o", "json")
    assert fix in examined.stdout
