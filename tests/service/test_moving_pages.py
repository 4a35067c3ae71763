"""Workflows, alerts and an observer's findings, on the pages and in the API."""

import pytest
from msgspec.structs import replace

from scheduler_core.doctor import blocker
from tests.service.conftest import Site, client_of
from tests.service.people import person
from tests.support.builders import cron_job, job_flow, job_template, node, pod, queue, task
from vcweb.cluster import Survey
from vcweb.engine.surveyor import MOST_FINDINGS, Surveyor
from vcweb.mirror.recorder import Recorder

MARKUP = "<b>*</b>"
VOLCANO = pod("theirs", on="n1", labels={"app": "volcano-scheduler"}, spec={"schedulerName": "x"})


@pytest.fixture
def site(db):
    templates = [
        job_template("first", queue="ours", tasks=[task("w", gpu=9)]),
        job_template("second", queue="theirs"),
    ]
    nightly = cron_job("nightly", job_spec={"queue": "theirs", "tasks": [task("w")]})
    flow = job_flow("flow", first=[], second=[])
    site = Site(node("n1", gpu=8), queue("ours"), queue("theirs"), templates, flow, nightly)
    with site.serving():
        yield site.add(cron_job("bad", f"{MARKUP} * * * *")).wait(600)


def test_a_flows_page_says_why_each_step_waits_and_its_job_links_back(site, admin_client):
    page = admin_client.get("/workflows/JobFlow/default/flow/").text
    assert ("0 of 2 steps completed." in page, "Needs 9 GPUs" in page) == (True, True)
    link = '<a href="/workflows/JobFlow/default/flow/">JobFlow flow</a>'
    assert link in admin_client.get("/jobs/default/flow-first/").text


def test_an_invalid_workflow_is_on_the_overview_and_its_text_stays_text(site, admin_client):
    assert "1 workflow cannot make Jobs" in admin_client.get("/").text
    for path in ("/workflows/?state=Invalid", "/workflows/CronJob/default/bad/"):
        page = admin_client.get(path).text
        assert ("is no minute" in page, MARKUP in page, "nightly" in page) == (True, False, False)


def test_the_api_gives_a_cron_jobs_runs(api):
    (found,) = api.get("/api/v1/workflows/?kind=CronJob&state=Active").json()["results"]
    assert found == api.get("/api/v1/workflows/CronJob/default/nightly/").json()
    assert (found["last_run"], found["next_run"]) == (
        "2027-01-15T08:10:00Z",
        "2027-01-15T08:20:00Z",
    )
    assert [step["phase"] for step in found["steps"]] == ["Running"]


def test_a_member_sees_only_the_workflows_and_jobs_of_its_queues(site, client, django_user_model):
    api = client_of(member := person(django_user_model, "member"))
    listed = api.get("/api/v1/workflows/").json()["results"]
    assert [each["name"] for each in listed] == ["flow", "first"]
    assert [step["job"] for step in listed[0]["steps"]] == ["default/flow-first", ""]
    client.force_login(member)
    assert client.get("/workflows/CronJob/default/nightly/").status_code == 404
    assert "flow-second" not in client.get("/workflows/JobFlow/default/flow/").text


@pytest.mark.parametrize("path", ["/", "/nodes/", "/usage/", "/tokens/", "/new-queue/", "/admin/"])
def test_an_alert_is_on_every_page_once(site, admin_client, path):
    assert "Volcano is running" not in admin_client.get(path).text
    site.add(VOLCANO)
    assert admin_client.get(path).text.count("Volcano is running") == 1


class Surveyed:
    def survey(self, *, scheduling):
        return Survey(
            findings=[blocker("Invalid", f"Job ns/secret-{i}", MARKUP) for i in range(300)]
        )


def test_an_observers_findings_are_shown_only_to_those_who_see_every_job(
    site, admin_client, django_user_model
):
    (surveyor := Surveyor(Surveyed(), scheduling=False)).look()
    report = surveyor.complete(replace(site.report, first=False))
    Recorder(site.cluster, "observe").record(report)
    page = admin_client.get("/?findings=all").text
    assert (page.count("ns/secret-"), MARKUP in page) == (MOST_FINDINGS, False)
    assert "100 more findings" in page
    member = person(django_user_model, "member")
    assert client_of(member).get("/api/v1/cluster/").json()["findings"] == []
    admin_client.force_login(member)
    assert "secret-" not in admin_client.get("/").text
