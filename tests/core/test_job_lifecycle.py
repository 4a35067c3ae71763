"""A Job's phases, policies and Commands."""

import pytest

from scheduler_core.errors import RefusedError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.times import to_timestamp
from tests.support.builders import NOW, command, job, node, on, pod, task
from tests.support.jobs import JobWorld


def running(*tasks, **spec):
    world = JobWorld(
        node("n1"), job("j", *(tasks or [task("a", 2, cpu=1), task("b", cpu=1)]), **spec)
    )
    assert world.phase == "Running"
    return world


def replaced(world, before):
    return sorted(name for name, uid in world.uids.items() if before.get(name) != uid)


def passed_through(world):
    return [condition["status"] for condition in world.job_status()["conditions"]]


def test_a_job_runs_and_completes_keeping_its_pods_and_counts():
    world = running().end("j-a-0", "j-a-1", "j-b-0")
    assert passed_through(world) == ["Pending", "Running", "Completed"]
    assert (len(world.own_pods()), world.names(Kind.POD_GROUP)) == (3, [])
    assert not any(account.classes for account in world.state.queues.by_name.values())
    assert world.delete(Kind.POD, "default/j-b-0").job_status()["succeeded"] == 3


def test_pods_carry_volcanos_keys():
    meta = running(queue="default").pod("j-a-1")["metadata"]
    keys = {key.removeprefix("volcano.sh/"): value for key, value in meta["annotations"].items()}
    assert keys.pop("scheduling.k8s.io/group-name") == f"j-{meta['ownerReferences'][0]['uid']}"
    assert keys.pop("vcweb/admitted-in") == "default"
    assert keys == {
        "job-name": "j",
        "task-spec": "a",
        "task-index": "1",
        "queue-name": "default",
        "job-version": "0",
        "job-retry-count": "0",
        "template-uid": "j-a",
    }


def test_a_job_is_pending_until_its_minimum_runs_and_again_when_too_many_wait():
    world = JobWorld(node("n1", cpu=2), job("j", task("w", 2, cpu=1)))
    world.patch(Kind.NODE, "n1", spec={"unschedulable": True}).delete(Kind.POD, "default/j-w-1")
    assert world.phase == "Pending"
    assert world.patch(Kind.NODE, "n1", spec={"unschedulable": False}).phase == "Running"


def test_a_job_without_replicas_stays_running():
    assert running(task("w", 0)).wait(3600).phase == "Running"


def test_min_success_completes_it_early_and_stops_the_rest():
    world = running(minSuccess=1).end("j-a-0")
    assert (world.phase, list(world.uids)) == ("Completed", ["j-a-0"])


@pytest.mark.parametrize(
    ("tasks", "spec", "phase"),
    [
        pytest.param([task("w", 3)], {}, "Failed", id="a task is short of its minimum"),
        pytest.param([task("w", 3)], {"minAvailable": 2}, "Completed", id="enough succeeded"),
        pytest.param(
            [task("w", 3, minimum=1)], {"minAvailable": 3}, "Failed", id="the Job is short"
        ),
        pytest.param(
            [task("w", 3)], {"minAvailable": 1, "minSuccess": 3}, "Failed", id="minSuccess is unmet"
        ),
    ],
)
def test_when_every_pod_has_finished(tasks, spec, phase):
    world = running(*tasks, **spec).end("j-w-0", code=1)
    assert world.phase == "Running"
    assert world.end("j-w-1", "j-w-2").phase == phase


@pytest.mark.parametrize(
    ("action", "again"),
    [
        ("RestartJob", ["j-a-0", "j-a-1", "j-b-0"]),
        ("RestartTask", ["j-a-0", "j-a-1"]),
        ("RestartPod", ["j-a-1"]),
    ],
)
def test_a_restart_replaces_just_its_target_and_uses_one_try(action, again):
    world = running(policies=on("PodFailed", action), plugins={"svc": []})
    before, service = world.uids, world.cluster.items(Kind.SERVICE)
    status = world.end("j-a-1", code=1).job_status()
    assert (replaced(world, before), world.phase, status["retryCount"]) == (again, "Running", 1)
    assert status.get("version", 0) == (action == "RestartJob")
    assert "Restarting" in passed_through(world)
    assert world.cluster.items(Kind.SERVICE) == service


def test_restarting_a_partition_replaces_its_pods():
    partitioned = task("w", 4) | {"partitionPolicy": {"totalPartitions": 2, "partitionSize": 2}}
    world = JobWorld(
        node("n1"), job("j", partitioned, policies=on("PodFailed", "RestartPartition"))
    )
    before = world.uids
    assert replaced(world.end("j-w-3", code=1), before) == ["j-w-2", "j-w-3"]


def test_three_tries_allow_two_restarts_and_the_last_failed_pod_is_kept():
    world = running(policies=on("PodFailed", "RestartJob"))
    assert [world.end("j-b-0", code=1).phase for _ in range(3)] == ["Running", "Running", "Failed"]
    assert (list(world.uids), world.job_status()["failed"]) == (["j-b-0"], 1)


@pytest.mark.parametrize(
    ("action", "phases"),
    [
        ("AbortJob", ["Aborting", "Aborted"]),
        ("TerminateJob", ["Terminating", "Terminated"]),
        ("CompleteJob", ["Completing", "Completed"]),
    ],
)
def test_a_command_stops_a_job_once_and_keeps_finished_pods(action, phases):
    world = running(plugins={"svc": []}).end("j-b-0").add(command(action, "j"))
    assert (passed_through(world)[-2:], list(world.uids)) == (phases, ["j-b-0"])
    assert [world.names(kind) for kind in (Kind.COMMAND, Kind.POD_GROUP, Kind.SERVICE)] == [[]] * 3
    assert world.events("Normal")[0].startswith(f"CommandIssued: {action}")


def test_it_is_stopping_until_its_last_pod_has_gone():
    world = running()
    world.cluster.patch(
        Kind.POD, "default/j-b-0", {"metadata": {"deletionTimestamp": to_timestamp(NOW)}}
    )
    assert world.add(command("AbortJob", "j")).phase == "Aborting"
    assert world.delete(Kind.POD, "default/j-b-0").phase == "Aborted"


@pytest.mark.parametrize("together", [False, True])
def test_a_suspended_job_resumes_with_new_pods_and_its_service(together):
    world = running(plugins={"svc": []})
    before, commands = world.uids, [command("AbortJob", "j"), command("ResumeJob", "j")]
    for batch in [commands] if together else commands:
        world.add(batch)
    assert (world.phase, len(replaced(world, before)), world.job_status()["retryCount"]) == (
        "Running",
        3,
        1,
    )
    assert world.names(Kind.SERVICE) == ["j"]


def test_a_finished_job_ignores_commands_and_one_for_no_job_is_dropped():
    world = running().add(command("TerminateJob", "j"))
    world.add(
        command("ResumeJob", "j"), command("RestartJob", "j"), command("AbortJob", "nobody")
    ).wait(10)
    assert (world.phase, world.names(Kind.COMMAND)) == ("Terminated", [])


@pytest.mark.parametrize(("action", "deleted"), [("TerminateJob", True), ("AbortJob", False)])
def test_the_time_to_live_deletes_a_finished_job_and_not_a_suspended_one(action, deleted):
    world = running(ttlSecondsAfterFinished=60).add(command(action, "j"))
    assert world.wait(59).restart().names(Kind.JOB) == ["j"]
    assert (world.wait(1).names(Kind.JOB) == []) == deleted


def test_without_a_policy_a_deleted_pod_comes_back_and_a_failed_one_stays():
    world = running()
    before = world.uids
    world.end("j-a-0", code=1).delete(Kind.POD, "default/j-b-0")
    assert (replaced(world, before), world.job_status()["failed"]) == (["j-b-0"], 1)


@pytest.mark.parametrize(("code", "phase"), [(3, "Aborted"), (4, "Terminated")])
def test_a_tasks_policy_comes_before_the_jobs_and_exit_codes_tell_failures_apart(code, phase):
    world = running(task("w", policies=on(3, "AbortJob")), policies=on("*", "TerminateJob"))
    assert world.end("j-w-0", code=code).phase == phase


def test_a_completed_task_can_complete_the_job():
    world = running(task("a", 2, policies=on("TaskCompleted", "CompleteJob")), task("b"))
    assert [world.end(name).phase for name in ("j-a-0", "j-a-1")] == ["Running", "Completed"]


def test_a_task_fails_when_its_containers_have_restarted_too_often():
    world = running(policies=on("TaskFailed", "AbortJob"))

    def restarts(name, times):
        status = {"containerStatuses": [{"name": "main", "restartCount": times}]}
        return world.patch(Kind.POD, f"default/{name}", status=status).phase

    assert [restarts("j-a-0", 2), restarts("j-b-0", 2), restarts("j-a-1", 1)] == [
        "Running",
        "Running",
        "Aborted",
    ]


def test_a_gang_that_cannot_be_made_whole_raises_unknown():
    world = running(policies=on("Unknown", "AbortJob"))
    assert world.delete(Kind.POD, "default/j-b-0").phase == "Running"
    world.patch(Kind.NODE, "n1", spec={"unschedulable": True})
    assert world.delete(Kind.POD, "default/j-b-0").phase == "Aborted"


def test_an_eviction_is_noticed_even_if_it_happened_while_no_one_was_watching():
    world = running(policies=on("PodEvicted", "RestartJob"))
    before = world.uids
    world.restart(lambda: world.cluster.delete(Kind.POD, "default/j-b-0", before["j-b-0"]))
    assert (len(replaced(world, before)), world.job_status()["retryCount"]) == (3, 1)


def test_a_timeout_survives_a_restart():
    world = running(policies=on("PodFailed", "AbortJob", timeout="10m")).end("j-b-0", code=1)
    assert world.wait(400).restart().wait(199).phase == "Running"
    assert world.wait(1).phase == "Aborted"


@pytest.mark.parametrize("event", ["PodEvicted", "PodPending"])
@pytest.mark.parametrize(("runs_again", "phase"), [(True, "Running"), (False, "Aborted")])
def test_a_timeout_is_cancelled_when_the_pod_runs_again(event, runs_again, phase):
    world = running(policies=on(event, "AbortJob", timeout="1m"))
    world.patch(Kind.NODE, "n1", spec={"unschedulable": True}).delete(
        Kind.POD, "default/j-b-0"
    ).wait(30)
    assert (
        world.patch(Kind.NODE, "n1", spec={"unschedulable": not runs_again}).wait(60).phase == phase
    )


def test_scaling_adds_and_removes_the_last_pods_and_is_no_eviction():
    spec = {"policies": on("*", "AbortJob"), "plugins": {"svc": []}}
    world = running(task("w", 2, cpu=1), **spec)
    before = world.uids
    assert replaced(world.edit(job("j", task("w", 4, cpu=1), **spec)), before) == ["j-w-2", "j-w-3"]
    assert world.cluster.get(Kind.CONFIG_MAP, "default/j-svc")["data"]["VC_W_NUM"] == "4"
    world.edit(job("j", task("w", 1, cpu=1), **spec))
    assert (world.phase, list(world.uids), world.job_group().min_resources) == (
        "Running",
        ["j-w-0"],
        {"cpu": 1},
    )


def test_volumes_are_claimed_and_mounted_and_a_missing_claim_blocks_the_job():
    volumes = [
        {"mountPath": "/in", "volumeClaimName": "data"},
        {"mountPath": "/out", "volumeClaim": {}},
    ]
    world = JobWorld(node("n1"), job("j", task("w"), volumes=volumes))
    assert (world.job_status()["state"]["reason"], world.names(Kind.POD_GROUP)) == ("PVCError", [])
    spec = world.add(Kind.CLAIM.document("default/data")).pod("j-w-0")["spec"]
    assert {v["persistentVolumeClaim"]["claimName"] for v in spec["volumes"]} == set(
        world.names(Kind.CLAIM)
    )
    assert [mount["mountPath"] for mount in spec["containers"][0]["volumeMounts"]] == [
        "/in",
        "/out",
    ]
    assert "reason" not in world.job_status()["state"]


def test_the_job_shows_why_the_cluster_refuses_its_pods_and_tries_again(monkeypatch):
    world = JobWorld(node("n1"))
    create = world.cluster.create

    def quota(kind, document):
        if kind is Kind.POD:
            raise RefusedError("exceeded quota")
        return create(kind, document)

    monkeypatch.setattr(world.cluster, "create", quota)
    assert (
        world.add(job("j", task("w", 2))).wait(60).job_status()["state"]["message"]
        == "exceeded quota"
    )
    assert world.events() == ["FailedCreate: exceeded quota"]
    monkeypatch.undo()
    assert (world.wait(30).phase, world.job_status()["state"].get("reason")) == ("Running", None)


def test_another_pod_of_the_same_name_is_left_alone_and_named():
    world = JobWorld(node("n1"), pod("j-w-0"), job("j", task("w")))
    assert "is not this Job's" in world.job_status()["state"]["message"]
    assert world.delete(Kind.POD, "default/j-w-0").phase == "Running"


def test_an_invalid_job_gets_a_warning_stops_no_other_and_starts_once_mended():
    world = JobWorld(node("n1"), job("j", task("w"), minAvailable=9), job("good", task("w")))
    assert world.events() == [
        "Invalid: spec.minAvailable: 9 is more than the 1 replicas of all tasks; lower it"
    ]
    assert (world.tasks(), world.tasks("good")) == ({}, {"w": 1})
    assert world.edit(job("j", task("w"), minAvailable=1)).phase == "Running"


def test_a_restart_of_the_scheduler_changes_nothing():
    world = running(policies=on("*", "RestartJob"), plugins={"ssh": [], "svc": []})
    before = world.cluster.dump()
    assert world.restart().cluster.dump() == before


@pytest.mark.parametrize("action", ["RestartPod", "RestartTask"])
def test_one_eviction_uses_one_try(action):
    world = running(policies=on("PodEvicted", action)).delete(Kind.POD, "default/j-b-0")
    assert (world.phase, world.job_status()["retryCount"]) == ("Running", 1)


def test_a_failed_pod_does_not_keep_a_deleted_one_from_being_replaced():
    world = running().end("j-a-0", code=1).delete(Kind.POD, "default/j-a-1")
    assert world.tasks() == {"a": 1, "b": 1}


def test_a_job_does_not_fail_while_a_timer_may_yet_restart_it():
    world = running(task("w"), policies=on("PodFailed", "RestartJob", timeout="30s"))
    assert (world.end("j-w-0", code=1).wait(30).phase, world.job_status()["retryCount"]) == (
        "Running",
        1,
    )


def test_an_invalid_edit_and_an_unknown_command_are_ignored_with_a_warning():
    world = running(task("w", 3), minAvailable=3)
    before = world.uids
    world.edit(job("j", task("w", 2))).add(command("RestartPod", "j"))
    assert world.uids == before
    assert [event.partition(":")[0] for event in world.events()] == [
        "Misconfigured",
        "CommandIgnored",
    ]
    assert world.add(command("TerminateJob", "j")).phase == "Terminated"


def test_a_job_with_nonsense_in_its_status_stops_no_other():
    status = {"state": {"phase": "Restarting"}, "controlledResources": {"restarting": "x"}}
    world = JobWorld(node("n1"), job("j", task("w")) | {"status": status}, job("good", task("w")))
    assert (world.job_status()["state"]["reason"], world.tasks("good")) == ("Invalid", {"w": 1})
