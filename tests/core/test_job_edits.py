"""Edits of a Job or a PodGroup that runs, and what a Job's pods are made from."""

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import dig
from tests.support.builders import command, gang, job, node, on, pod, queue, task, with_metadata
from tests.support.jobs import JobWorld

TEAMS = node("n1", gpu=8), queue("a"), queue("b", capability={"gpu": 2})


def held(world):
    return {name: world.queue(name).allocated.get(GPU, 0) for name in "ab"}


def test_placed_pods_stay_charged_where_they_were_admitted_until_the_job_has_none():
    world = JobWorld(*TEAMS, job("j", task("w", 2, gpu=2), queue="a"))
    world.patch(Kind.JOB, "default/j", spec={"queue": "b"})
    assert held(world) == held(world.restart()) == {"a": 4, "b": 0}
    assert "QueueChangeDeferred: Its placed pods stay charged to queue a" in world.events()[0]
    assert held(world.delete(Kind.POD, "default/j-w-0")) == {"a": 4, "b": 0}
    world.add(command("RestartJob", "j"))
    assert (held(world), world.job_group().cause.code) == ({"a": 0, "b": 0}, "QueueCapability")
    assert "QueueChanged: It has moved from queue a to queue b." in world.events("Normal")


def test_a_waiting_job_moves_at_once_and_its_new_queue_has_to_admit_it():
    elsewhere = task("w", gpu=8, spec={"nodeSelector": {"kubernetes.io/hostname": "n1"}})
    cluster = *TEAMS, node("n2", gpu=8), queue("shut", state="Closed"), gang("busy", on="n1", gpu=8)
    world = JobWorld(*cluster, job("j", elsewhere, queue="a"))
    assert world.job_group().phase == "Inqueue"
    world.patch(Kind.JOB, "default/j", spec={"queue": "shut"}).finish("busy")
    assert (world.job_group().queue, world.job_group().cause.code) == ("shut", "QueueClosed")


def test_nor_does_editing_a_pod_group_move_its_running_pods():
    world = JobWorld(*TEAMS, gang("g", 2, queue="a", gpu=2))
    world.patch(Kind.POD_GROUP, "default/g", spec={"queue": "b"})
    assert held(world) == held(world.restart()) == {"a": 4, "b": 0}
    assert "QueueChangeDeferred" in {each["reason"] for each in world.cluster.items(Kind.EVENT)}
    assert world.finish("g").group("g").queue == "b"


def test_nor_does_editing_the_note_on_its_pods():
    world = JobWorld(*TEAMS, gang("g", queue="a", gpu=4))
    world.patch(Kind.POD, "default/g-w-0", metadata={"annotations": {"vcweb/admitted-in": "b"}})
    assert held(world) == held(world.restart()) == {"a": 4, "b": 0}


def test_pods_that_volcano_placed_stay_charged_to_their_queue_too():
    world = JobWorld(*TEAMS, gang("g", 2, queue="a", on="n1", gpu=2))
    assert (Kind.POD, "default/g-w-0") not in world.cluster.patched
    world.patch(Kind.POD_GROUP, "default/g", spec={"queue": "b"})
    assert held(world) == held(world.restart()) == {"a": 4, "b": 0}


@pytest.mark.parametrize("edit", [{"minAvailable": 99}, {"tasks": []}, {"plugins": {"none": []}}])
def test_after_an_invalid_edit_and_a_restart_a_job_still_obeys_its_policies_and_finishes(edit):
    ends_it = on("TaskCompleted", "CompleteJob")
    world = JobWorld(node("n1"), job("j", task("main", policies=ends_it), task("w", 2)))
    world.patch(Kind.JOB, "default/j", spec=edit).restart().delete(Kind.POD, "default/j-w-1")
    assert world.tasks() == {"main": 1, "w": 2}
    assert "The last edit is ignored" in world.report.jobs["default/j"].warnings[0]
    assert world.end("j-main-0").phase == "Completed"


@pytest.mark.parametrize("note", ["", "not base64!", "AAAA", "eJxLBAAAYgBi"])
def test_a_garbled_note_of_the_last_valid_spec_leaves_the_job_invalid(note):
    status = {"controlledResources": {"last-valid-spec": note}}
    world = JobWorld(node("n1"), job("j") | {"status": status})
    assert world.job_status()["state"]["reason"] == "Invalid"


def test_pod_fields_that_vcweb_does_not_know_are_passed_on():
    newer = task("w", spec={"workloadRef": {"name": "x"}})
    container = newer["template"]["spec"]["containers"][0]
    container |= {"future": 1, "env": [{"name": "A", "later": True}]}
    world = JobWorld(node("n1"), job("j", newer))
    spec = world.pod("j-w-0")["spec"]
    assert (spec["workloadRef"], spec["containers"][0]["future"]) == ({"name": "x"}, 1)
    assert spec["containers"][0]["env"] == container["env"]
    assert "passed on to Kubernetes" in world.events()[0]


def test_what_a_job_makes_blocks_its_deletion():
    world = JobWorld(node("n1"), job("j", task("w"), plugins={"svc": [], "ssh": []}))
    kinds = Kind.POD, Kind.POD_GROUP, Kind.SERVICE, Kind.CONFIG_MAP, Kind.SECRET
    owners = [world.cluster.items(kind)[0]["metadata"]["ownerReferences"][0] for kind in kinds]
    assert [each["blockOwnerDeletion"] for each in owners] == [True] * 5


def test_an_earlier_jobs_secret_is_not_taken_for_its_own():
    old = with_metadata(
        Kind.SECRET.document("default/j-ssh"), ownerReferences=[Kind.JOB.owner("j", "old")]
    )
    world = JobWorld(old, job("j", task("w"), plugins={"ssh": []})).wait(5)
    world.delete(Kind.SECRET, "default/j-ssh").wait(10)
    assert "id_rsa" in world.cluster.get(Kind.SECRET, "default/j-ssh")["data"]


def test_once_its_pods_run_a_job_stops_sending_its_secret():
    world = JobWorld(node("n1"), job("j", task("w"), plugins={"ssh": []})).restart()
    assert world.delete(Kind.SECRET, "default/j-ssh").wait(3600).names(Kind.SECRET) == []
    assert world.delete(Kind.POD, "default/j-w-0").names(Kind.SECRET) == ["j-ssh"]


def test_a_waiting_job_says_why_in_its_status_until_it_starts():
    world = JobWorld(node("n1", gpu=1), gang("busy", gpu=1)).add(job("j", task("w", gpu=1)))
    assert world.job_status()["state"]["message"].startswith("Wait: Needs 1 GPU.")
    world.cluster.patched.clear()
    assert world.restart().cluster.patched == []
    assert dig(world.finish("busy").job_status(), "state", "message") is None


def test_a_vgpu_in_an_init_container_waits():
    init = pod("init", **{"volcano.sh/vgpu-number": 1})["spec"]["containers"][0] | {"name": "init"}
    world = JobWorld(
        node("n1", **{"volcano.sh/vgpu-number": 9}), gang("g", spec={"initContainers": [init]})
    )
    assert (world.running, world.cause("g").code) == ({}, "Unsupported")
