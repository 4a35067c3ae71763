"""A move from Volcano and back harms no Job, and the doctor says what it would break."""

import pytest

from scheduler_core.configuration import read_policy
from scheduler_core.doctor import examine
from scheduler_core.errors import RefusedError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import dig
from scheduler_core.reporting.report import Alert
from scheduler_core.scheduler import Scheduler
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.state.cluster import ClusterState
from tests.support.builders import (
    NOW,
    command,
    conf,
    cron_job,
    flatten,
    gang,
    job,
    job_flow,
    job_template,
    node,
    pod,
    pod_group,
    queue,
    task,
    with_metadata,
)
from tests.support.invariants import CheckedCluster
from tests.support.jobs import JobWorld
from tests.support.storage import claim, own_volume, storage_class
from tests.support.volcano import Volcano

WITH_A_VOLUME = node("n1"), storage_class(), job("j", task("w", cpu=1), volumes=[own_volume()])


def test_nothing_that_volcano_left_is_restarted_repeated_or_remounted():
    world = JobWorld()
    volcano = Volcano(world.cluster, NOW)
    volcano.everything()
    before = volcano.identities()
    assert findings_on(world.cluster) == []
    world.restart().wait(3600)
    assert volcano.has_settled()
    volcano.check_unharmed(before)
    assert world.events() == []


def mounted(world):
    return world.pod("j-w-0")["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"]


def volumes(world):
    return world.cluster.get(Kind.JOB, "default/j")["spec"]["volumes"]


def test_a_claim_that_is_made_for_a_job_is_named_in_its_spec():
    world = JobWorld(*WITH_A_VOLUME)
    assert volumes(world) == [own_volume() | {"volumeClaimName": mounted(world)}]
    assert world.names(Kind.CLAIM) == [mounted(world)]


class MayNotPatchJobs(JobWorld):
    class cluster_type(CheckedCluster):  # noqa: N801
        refuses = True

        def patch(self, kind, key, patch, *, status=False):
            if self.refuses and kind is Kind.JOB and not status:
                raise RefusedError("forbidden")
            return super().patch(kind, key, patch, status=status)


def test_without_the_permission_a_job_runs_and_its_claim_is_named_once_that_is_granted():
    world = MayNotPatchJobs(*WITH_A_VOLUME)
    assert (world.phase, volumes(world)) == ("Running", [own_volume()])
    assert ("back", "UnnamedClaims") in {(f.move, f.code) for f in findings_on(world.cluster)}
    world.cluster.refuses = False
    assert volumes(world.wait(60))[0]["volumeClaimName"] == mounted(world)


def test_applying_the_manifest_again_wipes_volcanos_name_but_loses_no_claim():
    world = JobWorld(node("n1"))
    Volcano(world.cluster, NOW).job("j", "Pending", with_volume=True)
    world.settle().patch(Kind.JOB, "default/j", spec={"volumes": [own_volume()]})
    world.restart().add(command("RestartJob", "j"))
    assert volumes(world)[0]["volumeClaimName"] == mounted(world) == "j-pvc-8k2m4x7q1z9w"


def test_an_aborted_job_whose_manifest_is_applied_again_resumes_on_its_claim():
    world = JobWorld(node("n1"))
    Volcano(world.cluster, NOW).job("j", "Aborted", with_volume=True)
    world.settle().patch(Kind.JOB, "default/j", spec={"volumes": [own_volume()]})
    assert mounted(world.add(command("ResumeJob", "j"))) == "j-pvc-8k2m4x7q1z9w"


def test_an_edit_that_vcweb_ignores_blocks_the_way_back():
    world = JobWorld(*WITH_A_VOLUME).patch(Kind.JOB, "default/j", spec={"minAvailable": 9})
    assert ("back", "Invalid") in {(f.move, f.code) for f in findings_on(world.cluster)}


def test_a_job_does_not_mount_the_claim_that_an_earlier_job_is_taking_along():
    old = with_metadata(claim("data"), ownerReferences=[Kind.JOB.owner("j", "earlier")])
    named = own_volume() | {"volumeClaimName": "data"}
    world = JobWorld(node("n1"), storage_class(), old, job("j", task("w"), volumes=[named]))
    assert "belongs to another Job" in world.job_status()["state"]["message"]
    assert world.delete(Kind.CLAIM, "default/data").tasks() == {"w": 1}


def findings_on(cluster, configuration=None):
    policy = read_policy(configuration or conf())
    scheduler = Scheduler(policy, pytest.fail, ClusterState(observing=True))
    cluster.watch(lambda change: scheduler.apply([change], NOW))()
    scheduler.state.reconcile(NOW)
    return examine(scheduler)


def findings(*objects, configuration=None):
    (cluster := SimulatedCluster(NOW)).restore(flatten(objects))
    return findings_on(cluster, configuration)


VGPU = {"volcano.sh/vgpu-number": 1}


@pytest.mark.parametrize(
    ("document", "code", "said"),
    [
        (job("x", task("w"), minAvailable=3), "Invalid", "spec.minAvailable"),
        (job("x", task("w", **VGPU)), "Unsupported", "task w has a vGPU slice"),
        (
            job("x", task("w"), networkTopology={"highestTierAllowed": 1}),
            "Topology",
            "hard network",
        ),
        (gang("x", 2, on="n1", **VGPU), "Unsupported", "2 pods with a vGPU slice"),
        (pod_group("x", reserves={"cpu": "1K"}), "Invalid", "spec.minResources.cpu"),
        (queue("x", parent="gone"), "Invalid", "parent gone"),
        (cron_job("x", "61 * * * *"), "Invalid", "spec.schedule"),
        (cron_job("x", job_spec={"tasks": [task("w", **VGPU)]}), "Unsupported", "VGPUEnable"),
        (job_flow("f" * 40 + "x", **{"s" * 30: []}), "Invalid", "over 63 characters"),
        (job_flow("x", a=["a"]), "Invalid", "is a cycle"),
        (job_template("x", tasks=[task("w", **VGPU)]), "Unsupported", "VGPUEnable"),
    ],
)
def test_what_would_not_run_is_a_blocker_that_names_its_object(document, code, said):
    (finding,) = (each for each in findings(document) if each.move == "to-vcweb")
    assert (finding.blocks, finding.code, finding.subject[-1]) == (True, code, "x")
    assert said in finding.message


def test_a_finished_job_is_no_finding_and_absent_plugins_are_warnings():
    finished = job("old", task("w", **VGPU)) | {"status": {"state": {"phase": "Completed"}}}
    ranked = job("j", task("w"), plugins={"hcclrank": []})
    found = findings(finished, ranked, configuration=conf(tdm={}))
    assert [(f.blocks, f.subject) for f in found if f.move == "to-vcweb"] == [
        (False, "Job default/j"),
        (False, "The configuration"),
    ]


def test_a_job_without_volcanos_defaults_blocks_only_the_way_back():
    (finding,) = findings(job("j", task("w"), queue="default", maxRetry=3))
    assert (finding.move, finding.blocks) == ("back", True)
    assert (
        "schedulerName, minAvailable, tasks[0].minAvailable, tasks[0].maxRetry" in finding.message
    )


def test_the_jobs_that_workflows_make_have_volcanos_defaults():
    mpi = {"plugins": {"mpi": []}, "tasks": [task("master", spec={"hostNetwork": True})]}
    world = JobWorld(cron_job("c", job_spec=mpi), job_template("a"), job_flow("f", a=[])).wait(600)
    assert (len(world.names(Kind.JOB)), findings_on(world.cluster)) == (2, [])
    made = world.cluster.items(Kind.JOB)[-1]["spec"]
    assert set(made["plugins"]) == {"mpi", "svc", "ssh"}
    assert dig(made["tasks"][0], "template", "spec", "dnsPolicy") == "ClusterFirstWithHostNet"


@pytest.mark.parametrize("app", ["volcano-scheduler", "volcano-controller"])
def test_volcano_coming_back_is_an_alert_for_as_long_as_it_runs(app):
    world = JobWorld(node("n1"))
    world.add(pod("theirs", on="n1", labels={"app": app}, spec={"schedulerName": "other"}))
    assert "default/theirs" in world.report.alerts[Alert.VOLCANO_RUNNING]
    assert world.delete(Kind.POD, "default/theirs").report.alerts == {}
