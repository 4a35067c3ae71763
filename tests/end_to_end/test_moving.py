"""The move from Volcano and back, and an upgrade, on a real kube-apiserver."""

import json
import re

import pytest
import yaml

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import dig
from tests.support.builders import (
    conf,
    cron_job,
    gang,
    job,
    job_flow,
    job_template,
    node,
    pod,
    task,
)
from tests.support.control_plane import control_plane
from tests.support.processes import REPOSITORY, eventually, server, vcweb
from tests.support.storage import own_volume
from tests.support.volcano import Volcano

READY = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
VGPU = {"volcano.sh/vgpu-number": 1}


def token_for(folder):
    return vcweb("token", "admin", "--data-dir", folder / "data").stdout.strip()


def test_nothing_that_volcano_left_is_restarted_repeated_or_remounted(plane, serve):
    (volcano := Volcano(plane.store)).everything()
    before = volcano.identities()
    assert doctor(plane, "scheduler") == (0, [("Configuration", "The configuration", False)])
    with serve():
        eventually(lambda: plane.tend_pods() or volcano.has_settled())
        eventually(lambda: volcano.phases(Kind.JOB_FLOW)["new"] == "Running")
    volcano.check_unharmed(before)
    assert [e["message"] for e in plane.events("Invalid") + plane.events("Misconfigured")] == []


def test_workflows_run_and_their_jobs_are_fit_for_volcano(plane, serve):
    plane.add(node("n1"), cron_job("c", "@every 1s"), job_template("a"), job_template("b"))
    plane.add(job_flow("f", "delete", a=[], b=["a"]))
    with serve():
        for name in ("f-a-w-0", "f-b-w-0"):
            eventually(lambda name=name: name in plane.bound())
            assert doctor(plane, "scheduler", "--back")[0] == 0
            plane.store.patch(
                Kind.POD, f"default/{name}", {"status": {"phase": "Succeeded"}}, status=True
            )
        eventually(
            lambda: dig(plane.status(Kind.JOB_FLOW, "default/f"), "state", "phase") == "Succeed"
        )
        eventually(
            lambda: all(j["metadata"]["name"][0] == "c" for j in plane.store.items(Kind.JOB))
        )
        active = eventually(lambda: plane.status(Kind.CRON_JOB, "default/c").get("active"))
        (owner,) = plane.store.get(Kind.JOB, f"default/{active[0]['name']}")["metadata"][
            "ownerReferences"
        ]
        assert (owner["kind"], owner["blockOwnerDeletion"]) == ("CronJob", True)


def test_under_the_last_releases_role_a_job_runs_and_its_claim_is_named_after_the_upgrade(
    plane, serve, tmp_path
):
    plane.add(node("n1"), job("j", task("w"), volumes=[own_volume()]), job("plain", task("w")))
    with serve(user="released") as running:
        eventually(lambda: plane.bound() == ["plain-w-0"] and len(plane.store.items(Kind.POD)) == 2)
        token = token_for(tmp_path)
        warnings = eventually(
            lambda: running.request("GET", "/api/v1/cluster/", token).json()["warnings"]
        )
        assert "patch jobs.batch.volcano.sh" in " ".join(warnings)
        assert "list or watch cronjobs.batch.volcano.sh" in running.output
    assert ("UnnamedClaims", "Job default/j", True) in doctor(plane, "admin", "--back")[1]
    with serve():
        named = eventually(
            lambda: plane.store.get(Kind.JOB, "default/j")["spec"]["volumes"][0].get(
                "volumeClaimName"
            )
        )
    (mounted,) = plane.store.get(Kind.POD, "default/j-w-0")["spec"]["volumes"]
    assert [each["metadata"]["name"] for each in plane.store.items(Kind.CLAIM)] == [named]
    assert mounted["persistentVolumeClaim"]["claimName"] == named


def test_it_schedules_without_dra_or_the_optional_crds_and_takes_one_up_when_it_comes(tmp_path):
    with control_plane(tmp_path, {"runtime-config": "resource.k8s.io/v1=false"}) as plane:
        plane.install(crds=("jobs", "podgroups", "queues"))
        plane.add(node("n1"), gang("g", cpu=1))
        flags = "--kubeconfig", plane.kubeconfig("scheduler"), "--data-dir", tmp_path / "data"
        with server(tmp_path, "serve", "--schedule", *flags) as running:
            eventually(plane.bound)
            crd = yaml.safe_load((REPOSITORY / "deploy/crds/cronjobs.yaml").read_text())
            plane.define(crd)
            plane.add(cron_job("c", "@every 1s"))
            eventually(lambda: len(plane.bound()) > 1)
            assert "Lost sight" not in running.output
        crd["metadata"]["name"] = "numatopologies.nodeinfo.volcano.sh"
        crd["spec"] |= {
            "group": "nodeinfo.volcano.sh",
            "scope": "Cluster",
            "names": {"kind": "Numatopology", "plural": "numatopologies"},
        }
        numa = {"apiVersion": "nodeinfo.volcano.sh/v1alpha1", "kind": "Numatopology"}
        plane.connection.call("POST", plane.define(crd), numa | {"metadata": {"name": "n1"}})
        other = ("OtherKind", "The kind Numatopology (nodeinfo.volcano.sh/v1alpha1)", False)
        assert other in doctor(plane, "observer")[1]
        examined = vcweb("doctor", "--kubeconfig", plane.kubeconfig("released"), "-o", "json")
        assert ("may not" in examined.stdout, "resource.k8s.io" in examined.stdout) == (True, False)


def doctor(plane, user, *flags):
    done = vcweb("doctor", "--kubeconfig", plane.kubeconfig(user), "-o", "json", *flags)
    findings = json.loads(done.stdout)["findings"]
    return done.returncode, [(f["code"], f["subject"], f["blocks"]) for f in findings]


def test_the_doctor_and_the_observer_list_the_same_and_change_nothing(plane, tmp_path):
    plane.add(node("n1"), job("bad", task("w"), minAvailable=5), gang("shared", **VGPU))
    plane.add(job("plain", task("w")))
    before = [plane.store.items(kind) for kind in (Kind.JOB, Kind.POD, Kind.POD_GROUP, Kind.QUEUE)]
    status, found = doctor(plane, "admin")
    assert (status, found) == (
        1,
        [
            ("Invalid", "Job default/bad", True),
            ("Unsupported", "PodGroup default/shared", True),
            ("Configuration", "The configuration", False),
            ("MissingDefaults", "Job default/plain", True),
        ],
    )
    table = vcweb("doctor", "--kubeconfig", plane.kubeconfig("observer"))
    assert ("VGPUEnable" in table.stdout, table.stderr) == (
        True,
        "vcweb: the move to vcweb has 2 blockers\n",
    )
    flags = "--kubeconfig", plane.kubeconfig("observer"), "--data-dir", tmp_path / "data"
    with server(tmp_path, "serve", *flags) as running:
        shown = running.request("GET", "/api/v1/cluster/", token_for(tmp_path)).json()["findings"]
        assert [(f["code"], f["subject"], f["blocks"]) for f in shown] == found
    assert before == [
        plane.store.items(kind) for kind in (Kind.JOB, Kind.POD, Kind.POD_GROUP, Kind.QUEUE)
    ]


@pytest.mark.parametrize(
    ("user", "flags", "status", "said"),
    [
        ("observer", (), 0, "They are not a scheduler's"),
        ("released", (), 1, "may not list cronjobs.batch.volcano.sh"),
        ("nobody", (), 1, "may not list pods"),
        ("nobody", ("--back",), 1, "No Job was examined"),
        ("admin", ("--service-account", "vcweb/none"), 1, "Nothing is scheduled"),
    ],
)
def test_the_doctor_names_missing_permissions(plane, user, flags, status, said):
    done = vcweb("doctor", "--kubeconfig", plane.kubeconfig(user), "-o", "json", *flags)
    assert (done.returncode, said in done.stdout) == (status, True), done.stdout + done.stderr


def test_the_doctor_refuses_a_config_map_that_it_cannot_read(plane):
    flags = "--kubeconfig", plane.kubeconfig("admin"), "--scheduler-configmap", "default/typo"
    done = vcweb("doctor", *flags)
    assert (done.returncode, "default/typo" in done.stderr) == (1, True)


def metric(running, token, name):
    text = running.request("GET", "/metrics", token).data.decode()
    return float(re.search(rf"^vcweb_{name} (.+)$", text, re.MULTILINE)[1])


def test_volcano_coming_back_is_in_the_log_and_in_a_metric(plane, serve, tmp_path):
    with serve() as running:
        token = token_for(tmp_path)
        assert metric(running, token, "volcano_running") == 0
        plane.add(pod("theirs", labels={"app": "volcano-scheduler"}, spec={"schedulerName": "x"}))
        plane.store.patch(Kind.POD, "default/theirs", READY, status=True)
        eventually(lambda: metric(running, token, "volcano_running"))
        assert "Volcano is running beside vcweb (pod default/theirs)" in running.output


def test_a_restart_on_a_refused_configuration_goes_on_with_the_last_good_one(
    plane, serve, tmp_path
):
    def configure(text):
        data = {"volcano-scheduler.conf": text}
        plane.clear(Kind.CONFIG_MAP)
        plane.add(Kind.CONFIG_MAP.document("default/scheduler", data=data))

    flags = ["--scheduler-configmap", "default/scheduler"]
    configure(conf("enqueue, allocate, preempt").decode())
    with serve(flags=flags) as running:
        token = token_for(tmp_path)
        configure("actions: alocate")
        eventually(lambda: metric(running, token, "configuration_refused"))
    plane.add(node("n1"), gang("g", cpu=1))
    with serve(flags=flags) as running:
        eventually(plane.bound)
        cluster = running.request("GET", "/api/v1/cluster/", token).json()
        assert cluster["actions"] == ["enqueue", "allocate", "preempt"]
        assert "did you mean allocate" in cluster["alerts"]["configuration_refused"]
        assert "did you mean allocate" in running.output


def test_kubectl_shows_a_jobs_default_queue_and_the_manuals_command_names_a_uid(plane):
    plane.add(job("j", task("w")))
    assert "default" in plane.kubectl("get", "vcjob", "j", "--no-headers").split()
    assert plane.store.get(Kind.JOB, "default/j")["spec"]["maxRetry"] == 3
    (target,) = re.findall(
        r"^target: (.+)$", (REPOSITORY / "docs/jobs.md").read_text(), re.MULTILINE
    )
    assert yaml.safe_load(target).keys() == {
        "apiVersion",
        "kind",
        "name",
        "uid",
    }  # Volcano requires
