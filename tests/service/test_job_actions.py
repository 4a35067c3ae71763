"""Holding, releasing, reprioritising and cancelling, from the API and from the pages."""

import pytest

from scheduler_core.errors import InputError
from scheduler_core.objects.kinds import Kind
from scheduler_core.simulation.workloads import expand
from tests.service.conftest import Site, client_of
from tests.service.people import person
from tests.service.test_finding_work import deploy
from tests.support.builders import HOUR, gang, job, node, pod, priority_class, queue, task, workload
from tests.support.eviction import PRIORITIES
from tests.support.html import text_of
from tests.support.jobs import JobWorld
from vcweb.cli.client import Api
from vcweb.cli.job_actions import _path_of
from vcweb.mirror.history import Change
from vcweb.mirror.models import ClusterStatus


class JobSite(Site, JobWorld):
    pass


def owned(name, owner, **spec):
    document = job(name, task("w", gpu=8), queue="ours", priorityClassName="mid", **spec)
    document["metadata"]["labels"] = {"vcweb/owner": owner}
    return document


@pytest.fixture
def site(db):
    """One job runs. The member's waits, and so does a younger one."""
    tree = queue("org"), queue("ours", parent="org"), queue("theirs")
    system = priority_class("system-node-critical", 2_000_001_000)
    site = JobSite(node("n1", gpu=8), *tree, PRIORITIES, system, owned("runs", "someone"))
    with site.wait(5).add(owned("j", "member")).wait(5).add(owned("young", "someone")).serving():
        yield site


@pytest.fixture
def act(site, django_user_model):
    clients = {
        role: client_of(person(django_user_model, role))
        for role in ("member", "manager", "operator")
    }

    def send(role, verb, name="j", **body):
        reply = clients[role].post(f"/api/v1/jobs/default/{name}/{verb}/", body, format="json")
        site.settle()
        return reply

    return send


def test_a_held_job_lets_others_pass_reserves_nothing_and_keeps_its_place(site, act):
    assert act("member", "hold").status_code == 204
    site.end("runs-w-0").add(owned("youngest", "someone")).wait(HOUR)
    group = site.job_group()
    assert (site.tasks("young"), group.cause.code, group.inqueue) == ({"w": 1}, "OnHold", {})
    act("member", "release")
    assert site.end("young-w-0").tasks() == {"w": 1}
    assert not site.job_status().get("retryCount")


def test_kubectl_can_hold_a_job_or_a_pod_group_with_the_annotation(site):
    site.patch(Kind.JOB, "default/j", metadata={"annotations": {"vcweb/hold": "true"}})
    site.add(gang("g", cpu=1, notes={"vcweb/hold": "night shift"}))
    assert (site.job_group().cause.code, site.group("g").held_by) == ("OnHold", "night shift")
    assert "g" not in site.running


def test_a_job_that_has_started_cannot_be_held(site, act):
    reply = act("operator", "hold", "runs")
    assert (reply.status_code, "it has started" in reply.text) == (409, True)


def test_cancel_terminates_a_volcano_job(site, act):
    assert act("manager", "cancel", "runs").status_code == 204
    assert (site.job_status("runs")["state"]["phase"], site.tasks()) == ("Terminated", {"w": 1})


def test_another_workload_gets_the_kubectl_command(site, admin_client, admin_user):
    (key,) = (
        key
        for key, group in deploy(site, Kind.DEPLOYMENT, "web", 1, cpu=1).report.groups.items()
        if group.workload == "Deployment/web"
    )
    command = "kubectl delete -n default deployment.apps web"
    assert text_of(admin_client.get(f"/pod-groups/{key}/cancel/"), "command") == command
    assert (
        command in client_of(admin_user).post(f"/api/v1/pod-groups/{key}/cancel/").json()["detail"]
    )


def test_a_higher_priority_goes_first(site, act):
    assert act("manager", "priority", "young", priority_class="high").status_code == 204
    assert site.end("runs-w-0").tasks("young") == {"w": 1}


@pytest.mark.parametrize("name", ["system-node-critical", "hihg", ""])
def test_a_priority_is_an_existing_class_and_no_system_one(act, name):
    reply = act("operator", "priority", priority_class=name)
    assert (reply.status_code, "use one of high, mid, low" in reply.text) == (400, True)


def test_a_member_lowers_a_priority_and_cannot_raise_it(act):
    replies = (act("member", "priority", priority_class=name) for name in ("high", "low", "mid"))
    assert [reply.status_code for reply in replies] == [403, 204, 403]


def test_a_member_cannot_release_anothers_hold(act):
    act("manager", "hold")
    assert [act(role, "release").status_code for role in ("member", "operator")] == [403, 204]


def test_a_member_acts_only_on_a_job_whose_owner_label_is_their_name(site, act):
    assert [act("member", "hold", name).status_code for name in ("young", "j")] == [403, 204]


def test_the_namespace_does_not_stand_in_for_the_owner_label(site, django_user_model):
    user = django_user_model.objects.create_user("default")
    user.roles.create(kind="member", queue="ours")
    site.add(job("unlabelled", task("w", gpu=8), queue="ours"))
    assert client_of(user).post("/api/v1/jobs/default/unlabelled/hold/").status_code == 403


def test_while_observing_the_actions_are_refused_and_not_offered(act, admin_client):
    ClusterStatus.objects.update(mode="observe")
    assert "/hold/" not in admin_client.get("/jobs/default/j/").text
    assert act("operator", "hold").status_code == 409


def test_an_action_is_logged_with_its_reason_and_hidden_as_the_job_is(
    site, admin_client, client, viewer
):
    assert "/jobs/default/j/hold/" in admin_client.get("/jobs/default/j/").text
    admin_client.post("/jobs/default/j/hold/", {"reason": "bad data"})
    said = text_of(admin_client.get("/changes/"))
    assert "Job default/j in ours" in said
    assert "admin held by unset → admin bad data" in said
    client.force_login(viewer)
    for url in ("/changes/", "/api/v1/changes/", f"/api/v1/changes/{Change.objects.get().pk}/"):
        assert "bad data" not in client.get(url).text


def test_a_refusal_on_the_page_keeps_the_reason(site, admin_client):
    page = admin_client.post("/jobs/default/runs/hold/", {"reason": "bad data"})
    assert ("Not held: it has started" in page.text, 'value="bad data"' in page.text) == (
        True,
        True,
    )


def test_a_closed_queue_lists_what_will_never_leave_and_offers_to_cancel_it(site, admin_client):
    deploy(site, Kind.DEPLOYMENT, "web", 1, queue="ours", cpu=1)
    admin_client.post("/queues/ours/close/")
    site.settle()
    page = admin_client.get("/queues/ours/")
    said = text_of(page, "leftovers")
    assert "young Job in default ours It was not admitted" in said
    assert "web Deployment in default ours It runs until it is deleted. Cancel" in said
    assert "runs Job" not in said
    admin_client.post(url := f"/pod-groups/{site.job_group('young').key}/cancel/")
    assert url in page.text
    assert site.settle().job_status("young")["state"]["phase"] == "Terminated"


def test_a_job_that_started_since_the_last_report_cannot_be_held(site, admin_user):
    site.cluster.patch(Kind.JOB, "default/j", {"status": {"running": 1}}, status=True)
    assert client_of(admin_user).post("/api/v1/jobs/default/j/hold/").status_code == 409


def test_a_pod_or_a_workload_can_be_submitted_on_hold_and_then_released(site, admin_user):
    batch = workload(Kind.BATCH_JOB, "batch", 1, cpu=1)
    batch["metadata"]["annotations"] = hold = {"vcweb/hold": "ann"}
    expand(site.cluster, Kind.BATCH_JOB, site.cluster.create(Kind.BATCH_JOB, batch))
    site.add(pod("plain", cpu=1, annotations=hold))
    held = [key for key, group in site.report.groups.items() if group.held_by == "ann"]
    assert [site.report.groups[key].placed for key in held] == [0, 0]
    for key in held:
        client_of(admin_user).post(f"/api/v1/pod-groups/{key}/release/")
    assert [site.settle().report.groups[key].placed for key in held] == [1, 1]


def test_the_command_line_does_not_guess_between_two_workloads_of_one_name(site, admin_user):
    def send(path, body):
        reply = client_of(admin_user).get(path)
        return reply.status_code, reply.content

    assert _path_of(Api(send), "default/j") == "jobs/default/j/"
    deploy(site, Kind.BATCH_JOB, "j", 1, cpu=1)
    with pytest.raises(InputError, match=r"several.*batch/v1 Job"):
        _path_of(Api(send), "default/j")


def test_a_job_without_pods_and_its_group_have_the_owner_that_its_template_names(
    site, admin_client
):
    templated = job("t", task("w", gpu=8), queue="ours")
    templated["spec"]["tasks"][0]["template"]["metadata"] = {"labels": {"vcweb/owner": "ann"}}
    site.add(templated)
    for kind in ("jobs", "pod-groups"):
        assert admin_client.get(f"/api/v1/{kind}/?owner=ann").json()["count"] == 1
