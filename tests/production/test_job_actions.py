"""People's writes, from the command line and the API, under the roles that we ship."""

import json

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import dig
from tests.support.builders import gang, job, node, priority_class, queue, task
from tests.support.control_plane import write_kubeconfig
from tests.support.processes import VCWEB, eventually, vcweb
from tests.support.proxy import Fault, proxy_to


@pytest.fixture
def run(api):
    eventually(lambda: api.web.answers("/healthz"))
    return lambda *words: vcweb(*words, VCWEB_SERVER=api.web.url, VCWEB_TOKEN=api.token)


def test_the_actions_need_their_own_role_and_work_with_it(install, plane, api, run):
    plane.add(queue("ml"), priority_class("urgent", 9), job("j", task("w", gpu=1), queue="ml"))
    plane.add(gang("g", queue="ml", gpu=1))
    install.worker("--schedule", direct=True)
    eventually(lambda: api("GET", "pod-groups/").json()["count"] == 2)
    refused = run("hold", "default/j")
    assert (refused.returncode, "apply deploy/job-actions" in refused.stderr) == (1, True)

    plane.kubectl("apply", "-k", "deploy/job-actions")
    try:
        eventually(lambda: run("hold", "default/j", "--reason", "bad data").returncode == 0)
        assert run("hold", "default/g").stdout == "default/g held\n"
        assert run("priority", "default/j", "urgent").returncode == 0
        eventually(lambda: run("jobs", "--waiting").stdout.count("OnHold") == 2)
        plane.add(node("n1", gpu=2))
        assert run("release", "default/g").returncode == 0
        assert eventually(plane.bound) == ["g-w-0"]
        listed = json.loads(run("jobs", "--search", "j-", "-o", "json").stdout)
        assert [(each["kind"], each["priority_class"]) for each in listed] == [("Job", "urgent")]
        assert run("cancel", "default/j").returncode == 0
        eventually(
            lambda: dig(plane.status(Kind.JOB, "default/j"), "state", "phase") == "Terminated"
        )
    finally:
        plane.kubectl("delete", "-k", "deploy/job-actions")
        plane.kubectl("delete", "priorityclass", "urgent")
    log = api("GET", "changes/?kind=job").json()["results"]
    assert (len(log), log[-1]["reason"], log[-1]["job"]) == (5, "bad data", "default/Job/j")
    assert run("queues", "--search", "ml").stdout.split()[9:15] == [
        "ml",
        "Open",
        "1",
        "GPUs",
        "1",
        "1",
    ]
    assert json.loads(run("usage", "--queue", "default", "-o", "json").stdout) == []


def test_an_edit_that_the_cluster_refuses_or_never_answers_claims_nothing(install, plane, tmp_path):
    plane.add(queue("ml"))
    proxy = install.enter_context(proxy_to(plane))
    kubeconfig = write_kubeconfig(
        tmp_path / "web.yaml", {"server": proxy.url}, plane.token_of("web")
    )
    web = install.start(VCWEB, "web", "--kubeconfig", kubeconfig, "--port")
    token = install.command("token", "admin").stdout.strip()
    eventually(lambda: web.answers("/healthz"))

    def edit(fault, weight):
        proxy.rule = lambda request: fault if request.method == "PATCH" else None
        reply = web.request("PATCH", "/api/v1/queues/ml/", token, json={"weight": weight})
        log = web.request("GET", "/api/v1/changes/?actor=admin", token).json()["results"]
        return reply.status, [(each["after"]["weight"], each["confirmed"]) for each in log]

    assert edit(403, 2) == (400, [])
    assert edit(Fault.LOSE_REQUEST, 3) == (503, [(3, False)])
    assert edit(Fault.LOSE_REPLY, 4) == (503, [(4, False), (3, False)])
    assert edit(None, 5) == (200, [(5, True), (4, True), (3, False)])
