"""CronJobs, JobFlows and JobTemplates."""

import json

import pytest

from scheduler_core.errors import RefusedError, UnavailableError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.times import to_timestamp
from scheduler_core.objects.wire import dig
from scheduler_core.validation import validate
from tests.support.builders import (
    NOW,
    command,
    cron_job,
    job,
    job_flow,
    job_template,
    node,
    task,
    with_metadata,
)
from tests.support.invariants import CheckedCluster
from tests.support.jobs import JobWorld

TEN_MINUTES = 600
TEMPLATES = [job_template(step) for step in "abc"]


class Workflows(JobWorld):
    class cluster_type(CheckedCluster):  # noqa: N801
        drops_statuses = refuses_jobs = False

        def __init__(self, now):
            super().__init__(now)
            self.made = []

        def create(self, kind, document):
            if kind is Kind.JOB and self.refuses_jobs:
                raise RefusedError("exceeded quota")
            stored = super().create(kind, document)
            self.made += [stored["metadata"]["name"]] * (kind is Kind.JOB)
            return stored

        def patch(self, kind, key, patch, *, status=False):
            if self.drops_statuses and kind in (Kind.CRON_JOB, Kind.JOB_FLOW):
                raise UnavailableError("timed out")
            return super().patch(kind, key, patch, status=status)

    def __init__(self, *objects):
        super().__init__(node("n1"), *objects)

    @property
    def jobs(self):
        return self.names(Kind.JOB)

    def status_of(self, kind, name):
        return json.loads(json.dumps(self.cluster.get(kind, f"default/{name}").get("status", {})))

    def shown(self, kind, name):
        return self.report.workflows[f"{kind.title}/default/{name}"]

    def reasons(self, kind):
        events = self.cluster.items(Kind.EVENT)
        return [e["reason"] for e in events if e["involvedObject"]["kind"] == kind.title]

    def away(self, seconds):
        return self.restart(lambda: self.cluster.advance(self.cluster.now + seconds))

    def complete(self, *jobs, code=0):
        return self.end(*(f"{name}-w-0" for name in jobs), code=code)


def run(number):
    """The Job of the CronJob c that is due so many ten minutes from now."""
    return f"c-{int(NOW // 60) + 10 * number}"


def test_a_run_is_named_after_its_due_time_and_takes_the_templates_labels():
    document = cron_job("c", timeZone="Asia/Kolkata")
    document["spec"]["jobTemplate"]["metadata"] = {"labels": {"team": "ml"}}
    world = Workflows(document)
    assert (world.wait(TEN_MINUTES - 1).jobs, world.wait(1).jobs) == ([], [run(1)])
    meta = world.cluster.get(Kind.JOB, f"default/{run(1)}")["metadata"]
    assert meta["annotations"] == {
        "volcano.sh/cronjob-scheduled-timestamp": "2027-01-15T13:40:00+05:30"
    }
    assert (meta["labels"], meta["ownerReferences"][0]["blockOwnerDeletion"]) == (
        {"team": "ml"},
        True,
    )
    status = world.status_of(Kind.CRON_JOB, "c")
    assert [each["uid"] for each in status["active"]] == [meta["uid"]]
    assert world.wait(5).complete(run(1)).status_of(Kind.CRON_JOB, "c") == {
        "lastScheduleTime": to_timestamp(NOW + TEN_MINUTES),
        "lastSuccessfulTime": to_timestamp(NOW + TEN_MINUTES + 5),
    }
    assert world.shown(Kind.CRON_JOB, "c").next_run == NOW + 2 * TEN_MINUTES


@pytest.mark.parametrize(
    ("policy", "left"), [("Allow", [1, 2, 3]), ("Forbid", [1]), ("Replace", [3])]
)
def test_the_concurrency_policy_says_what_happens_to_a_run_that_is_still_active(policy, left):
    world = Workflows(cron_job("c", concurrencyPolicy=policy)).wait(3 * TEN_MINUTES)
    assert world.jobs == list(map(run, left))


def test_forbid_postpones_the_latest_run_and_an_aborted_job_is_still_active():
    world = Workflows(cron_job("c", concurrencyPolicy="Forbid")).wait(TEN_MINUTES)
    world.add(command("AbortJob", run(1))).wait(2 * TEN_MINUTES + 5)
    assert "waits for 1 active Job" in world.shown(Kind.CRON_JOB, "c").message
    assert world.add(command("TerminateJob", run(1))).jobs == [run(1), run(3)]


def test_after_an_outage_only_the_latest_run_is_made():
    world = Workflows(cron_job("c")).away(101 * TEN_MINUTES + 5)
    assert (world.jobs, world.reasons(Kind.CRON_JOB)) == ([run(101)], ["TooManyMissedTimes"])
    assert Workflows(cron_job("c")).away(100 * TEN_MINUTES).reasons(Kind.CRON_JOB) == []


@pytest.mark.parametrize(("late", "made"), [(59, [run(1)]), (60, [])])
def test_a_run_is_made_only_within_its_starting_deadline(late, made):
    world = Workflows(cron_job("c", startingDeadlineSeconds=60))
    assert world.away(TEN_MINUTES + late).jobs == made


def test_suspension_postpones_the_run():
    world = Workflows(cron_job("c", suspend=True)).wait(2 * TEN_MINUTES + 5)
    assert (world.jobs, world.shown(Kind.CRON_JOB, "c").state) == ([], "Suspended")
    assert world.patch(Kind.CRON_JOB, "default/c", spec={"suspend": False}).jobs == [run(2)]


def test_the_oldest_jobs_beyond_the_limits_go_and_terminated_ones_count_as_failed():
    world = Workflows(cron_job("c", successfulJobsHistoryLimit=1)).wait(5 * TEN_MINUTES)
    world.patch(Kind.CRON_JOB, "default/c", spec={"suspend": True})
    world.complete(run(1), run(2)).add(command("TerminateJob", run(3))).complete(run(4), code=1)
    assert world.jobs == [run(2), run(4), run(5)]


def test_anothers_job_of_the_same_name_prevents_the_run_and_is_left_alone():
    world = Workflows(cron_job("c"), job(run(1), task("w"))).wait(TEN_MINUTES)
    assert world.status_of(Kind.CRON_JOB, "c") == {}
    assert "exists and is not its own" in world.shown(Kind.CRON_JOB, "c").message


def test_a_refused_job_is_explained_and_tried_again():
    world = Workflows(cron_job("c"))
    world.cluster.refuses_jobs = True
    assert "exceeded quota" in world.wait(TEN_MINUTES + 25).shown(Kind.CRON_JOB, "c").message
    world.cluster.refuses_jobs = False
    assert (world.wait(10).jobs, world.reasons(Kind.CRON_JOB)) == ([run(1)], ["FailedCreate"])


def test_a_run_is_never_repeated_though_its_job_goes_at_once_and_status_writes_are_lost():
    brief = {"tasks": [task("w")], "ttlSecondsAfterFinished": 0}
    world = Workflows(cron_job("c", job_spec=brief, successfulJobsHistoryLimit=0))
    world.cluster.drops_statuses = True
    world.wait(TEN_MINUTES).complete(run(1)).restart()
    world.cluster.drops_statuses = False
    assert (world.wait(30).restart().jobs, world.cluster.made) == ([], [run(1)])


def test_a_step_starts_once_all_its_targets_have_completed():
    world = Workflows(TEMPLATES, job_flow("f", a=[], b=[], c=["a", "b"]))
    assert world.complete("f-a").jobs == ["f-a", "f-b"]
    assert world.shown(Kind.JOB_FLOW, "f").steps[2].note == "Its Job waits for b to complete."
    status = world.wait(90).complete("f-b").status_of(Kind.JOB_FLOW, "f")
    assert (status["state"], status["completedJobs"], status["runningJobs"]) == (
        {"phase": "Running"},
        ["f-a", "f-b"],
        ["f-c"],
    )
    entry = status["jobStatusList"][1]
    assert (entry["startTimestamp"], entry["endTimestamp"]) == (
        to_timestamp(NOW),
        to_timestamp(NOW + 90),
    )
    assert [(each["state"], "endTimestamp" in each) for each in entry["runningHistories"]] == [
        ("Running", True),
        ("Completed", False),
    ]
    meta = world.cluster.get(Kind.JOB, "default/f-c")["metadata"]
    marks = {
        "volcano.sh/createdByJobTemplate": "default.c",
        "volcano.sh/createdByJobFlow": "default.f",
    }
    assert meta["labels"] == meta["annotations"] == marks
    assert world.status_of(Kind.JOB_TEMPLATE, "c") == {"jobDependsOnList": ["f-c"]}
    assert world.complete("f-c").shown(Kind.JOB_FLOW, "f").state == "Succeed"


def test_under_delete_the_jobs_go_after_success_is_stored_and_none_comes_back():
    world = Workflows(TEMPLATES, job_flow("f", "delete", a=[]))
    world.cluster.drops_statuses = True
    assert world.complete("f-a").jobs == ["f-a"]
    world.cluster.drops_statuses = False
    assert (world.wait(10).restart().jobs, world.cluster.made) == ([], ["f-a"])


def test_a_step_whose_job_outlived_its_time_to_live_is_not_run_again():
    templates = [job_template(step, ttlSecondsAfterFinished=0) for step in "ab"]
    world = Workflows(templates, job_flow("f", a=[], b=["a"])).complete("f-a").restart()
    assert (world.jobs, world.complete("f-b").restart().cluster.made) == (["f-b"], ["f-a", "f-b"])
    assert world.status_of(Kind.JOB_FLOW, "f")["state"] == {"phase": "Succeed"}


def test_an_unfinished_step_whose_job_was_deleted_is_made_again():
    world = Workflows(TEMPLATES, job_flow("f", a=[])).delete(Kind.JOB, "default/f-a")
    assert world.cluster.made == ["f-a", "f-a"]


def test_a_failed_flow_is_frozen_while_its_other_jobs_go_on():
    world = Workflows(TEMPLATES, job_flow("f", "delete", a=[], b=[], c=["b"]))
    world.complete("f-a", code=1).delete(Kind.JOB, "default/f-a").restart().complete("f-b")
    assert (world.jobs, world.shown(Kind.JOB_FLOW, "f").state) == (["f-b"], "Failed")


def test_a_late_template_and_an_edit_take_effect_at_once():
    world = Workflows(job_flow("f", a=[]))
    assert "JobTemplate a does not exist" in world.shown(Kind.JOB_FLOW, "f").message
    assert world.add(TEMPLATES).jobs == ["f-a"]
    longer = job_flow("f", a=[], b=[])["spec"]
    assert world.patch(Kind.JOB_FLOW, "default/f", spec=longer).jobs == ["f-a", "f-b"]


def test_a_flow_does_not_take_an_earlier_flows_job_for_its_own():
    earlier = with_metadata(
        job("f-a", task("w")), ownerReferences=[Kind.JOB_FLOW.owner("f", "old")]
    )
    world = Workflows(TEMPLATES, earlier, job_flow("f", a=[], b=["a"])).complete("f-a")
    assert world.jobs == ["f-a"]
    assert world.delete(Kind.JOB, "default/f-a").cluster.made == ["f-a", "f-a"]


def test_invalid_workflows_get_a_warning_and_stop_no_other():
    garbled = cron_job("garbled") | {"status": {"active": "all"}}
    world = Workflows(cron_job("bad", "nightly"), garbled, job_flow("f", a=["a"]), cron_job("c"))
    assert world.wait(TEN_MINUTES).jobs == [run(1)]
    assert world.reasons(Kind.CRON_JOB) + world.reasons(Kind.JOB_FLOW) == ["Invalid"] * 3


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (cron_job("c" * 53, job_spec={"tasks": [task("w")]}), "metadata.name: it is over 52"),
        (cron_job("c", "* * *"), "spec.schedule: it has 3 fields"),
        *(
            (cron_job("c", timeZone=zone), "spec.timeZone")
            for zone in ("", "Local", "Europe", "../x")
        ),
        (cron_job("c", concurrencyPolicy="forbid"), "did you mean Forbid?"),
        (cron_job("c", job_spec={"tasks": []}), "spec.jobTemplate.spec.tasks: there is no task"),
        (job_flow("f", a=["b"], b=["a"]), "is a cycle"),
        (job_flow("f", train=[], b=["trian"]), "did you mean train?"),
        (job_flow("f" * 60, a=[]), "over 63 characters"),
        (job_template("t", minAvailable=5), "spec.minAvailable"),
    ],
)
def test_validate_names_a_workflows_mistake(document, said):
    assert said in validate("f.json", json.dumps(document).encode()).errors[0]


def test_probes_and_patches_are_ignored_with_a_warning():
    flow = job_flow("f", a=[])
    flow["spec"]["flows"][0] |= {
        "patch": {"jobSpec": {"queue": "other"}},
        "dependsOn": {"probe": {"httpGetList": []}},
    }
    world = Workflows(TEMPLATES, flow)
    assert dig(world.cluster.get(Kind.JOB, "default/f-a"), "spec", "queue") == "default"
    assert len(world.shown(Kind.JOB_FLOW, "f").warnings) == 2


def test_a_step_that_ends_while_its_flow_is_invalid_is_not_run_again():
    brief = job_template("a", ttlSecondsAfterFinished=60)
    world = Workflows(brief, job_template("b"), flow := job_flow("f", a=[], b=["a"]))
    world.patch(Kind.JOB_FLOW, "default/f", spec=job_flow("f", a=[], b=["typo"])["spec"])
    world.end("f-a-w-0").wait(120).patch(Kind.JOB_FLOW, "default/f", spec=flow["spec"]).wait(20)
    assert (world.cluster.made, world.names(Kind.JOB)) == (["f-a", "f-b"], ["f-b"])


def test_a_step_waits_until_its_invalid_template_is_mended():
    world = Workflows(job_template("a", minAvailable=5), job_flow("f", a=[]))
    assert "gives an invalid Job" in world.report.workflows["JobFlow/default/f"].message
    world.patch(Kind.JOB_TEMPLATE, "default/a", spec={"minAvailable": 1})
    assert (world.cluster.made, world.tasks("f-a")) == (["f-a"], {"w": 1})
