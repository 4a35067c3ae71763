import pytest
from django.core.management import call_command

from scheduler_core.errors import UnavailableError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from tests.support.builders import gang, job, queue, task
from vcweb.mirror.models import Queue

QUEUES = "/api/v1/queues/"
ML = f"{QUEUES}ml/"


def patch(api, body, url=ML):
    return api.patch(url, body, format="json")


def names(reply):
    return [each["name"] for each in reply.json()["results"]]


def test_a_queue_shows_its_spec_as_written_and_its_status_as_numbers(api):
    body = api.get(ML).json()
    assert (body["weight"], body["capability"]) == (3, {"cpu": "8", GPU: "4"})
    status = body["status"]
    assert (status["state"], status["capability"]) == ("Open", {"cpu": 8, GPU: 4})
    parts = ("deserved", "allocated", "inqueue", "pending")
    assert [status[part].get(GPU, 0) for part in parts] == [4, 4, 0, 6]


def test_an_edit_reaches_the_cluster_shows_at_once_and_changes_what_runs(api, site):
    before = sum(site.running.values())
    assert patch(api, {"capability": {GPU: 10}}).status_code == 200
    assert api.get(ML).json()["capability"] == {"cpu": "8", GPU: "10"}
    assert sum(site.settle().running.values()) == 8 > before


@pytest.mark.parametrize(
    ("body", "spec"),
    [
        ({"weight": 5}, {"weight": 5, "capability": {"cpu": "8", GPU: "4"}}),
        ({"capability": {"cpu": None}}, {"weight": 3, "capability": {GPU: "4"}}),
        ({"capability": None}, {"weight": 3}),
        (
            {"capability": {"cpu": " 1.5 ", GPU: 0}},
            {"weight": 3, "capability": {"cpu": "1.5", GPU: "0"}},
        ),
        (
            {"guarantee": {"cpu": 2}, "capability": None},
            {"weight": 3, "guarantee": {"resource": {"cpu": "2"}}},
        ),
    ],
)
def test_patch_merges_and_null_removes(api, site, body, spec):
    assert patch(api, body).status_code == 200
    assert site.cluster.get(Kind.QUEUE, "ml")["spec"] == spec


def test_put_replaces_and_takes_back_what_get_gave(api):
    assert (
        api.put(ML, (body := api.get(ML).json()), format="json").json()["capability"]
        == body["capability"]
    )
    replaced = api.put(ML, {"capability": {"memory": "1Gi"}}, format="json").json()
    assert (replaced["weight"], replaced["capability"]) == (1, {"memory": "1Gi"})


@pytest.mark.parametrize(
    ("body", "field", "said"),
    [
        *(
            ({"capability": {"memory": q}}, "capability", f"memory: '{q}'")
            for q in ("8 GB", "1K", "-1", "1e999999")
        ),
        (
            {"capability": {"cpu": 0}},
            "capability",
            "(null in the API), and to stop new work close the queue (close/",
        ),
        ({"capability": {"memory": "512m"}}, "capability", "write 512Mi"),
        ({"capability": {"memory": 64}}, "capability", "as in 64Gi"),
        ({"capability": {"cpu": "8Gi"}}, "capability", "plain number"),
        ({"capability": {"cpu": ""}}, "capability", "cpu: '' is not a quantity"),
        ({"capability": {GPU: "0.0005"}}, "capability", "thousandths"),
        ({"capability": {"amd.com/gpu": "0.5"}}, "capability", "whole units"),
        ({"capability": {"gpu": 1}}, "capability", f"use {GPU}"),
        ({"capability": "8"}, "capability", "dictionary"),
        ({"guarantee": {"cpu": 9}}, "guarantee", "above the capability (8)"),
        ({"deserved": {GPU: 5}}, "deserved", "above the capability (4)"),
        ({"weight": 0}, "weight", "from 1 to 65535"),
        ({"weight": 2, "priority": -1}, "priority", "from 0 to"),
        ({"parent": "nowhere"}, "parent", "create it first"),
        ({"parent": "ml"}, "parent", "its own ancestor"),
        ({"parent": "default"}, "parent", "takes the jobs that name no queue"),
        ({"name": "other"}, "name", "cannot be renamed"),
        ({"capabilty": {}}, "capabilty", "no such field"),
    ],
)
def test_bad_input_is_400_names_the_field_and_changes_nothing(api, site, body, field, said):
    before = site.cluster.dump(), api.get(ML).json()
    reply = patch(api, body)
    assert reply.status_code == 400
    assert said in reply.json()[field][0]
    assert (site.cluster.dump(), api.get(ML).json()) == before


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b"\xff", b'{"a":' * 100_000, b'{"parent": "\\ud800"}']
)
def test_a_body_that_is_no_json_object_is_400(api, body):
    assert api.patch(ML, body, content_type="application/json").status_code == 400


def test_lowering_a_capability_below_the_guarantee_blames_the_capability(api):
    patch(api, {"guarantee": {"cpu": 4}})
    assert list(patch(api, {"capability": {"cpu": 2}}).json()) == ["capability"]


def test_a_childs_capability_may_not_exceed_its_parents(api):
    patch(api, {"capability": {"cpu": 4}}, f"{QUEUES}spare/")
    reply = api.post(
        QUEUES, {"name": "c", "parent": "spare", "capability": {"cpu": 5}}, format="json"
    )
    assert reply.json() == {"capability": ["cpu: spare, above c, allows only 4"]}


def test_what_an_edit_leaves_alone_may_stay_wrong_and_can_be_repaired(api, site):
    site.add(queue("odd", capability={"cpu": 0, "memory": "1K"}))
    url = f"{QUEUES}odd/"
    assert "cannot be read" in api.get(url).json()["status"]["problem"]
    assert patch(api, {"weight": 2}, url).status_code == 200
    assert patch(api, {"capability": {"memory": "1Ki"}}, url).status_code == 200
    site.settle()
    assert api.get(url).json()["status"]["problem"] == ""


def test_a_version_ignores_the_status_and_a_stale_one_is_409(api, site):
    version = api.get(ML).json()["version"]
    site.finish("train")
    assert patch(api, {"weight": 4, "version": version}).status_code == 200
    assert patch(api, {"weight": 5, "version": version}).status_code == 409
    assert api.get(ML).json()["weight"] == 4


def test_a_status_write_in_the_middle_of_an_edit_does_not_fail_it(api, site, monkeypatch):
    items = site.cluster.items

    def interrupted(kind):
        monkeypatch.undo()
        listed = items(kind)
        site.cluster.patch(Kind.QUEUE, "ml", {"status": {"running": 99}}, status=True)
        return listed

    monkeypatch.setattr(site.cluster, "items", interrupted)
    assert patch(api, {"weight": 4}).json()["weight"] == 4


def test_when_the_cluster_is_down_an_edit_is_503_and_the_database_is_unchanged(
    api, site, monkeypatch
):
    def down(*_, **__):
        raise UnavailableError("cannot reach the cluster")

    monkeypatch.setattr(site.cluster, "patch", down)
    assert patch(api, {"weight": 4}).status_code == 503
    assert Queue.objects.get(name="ml").weight == 3


def test_a_queue_is_created_closed_opened_and_deleted(api, site):
    url = f"{QUEUES}team.a/"
    assert api.post(QUEUES, {"name": "team.a"}, format="json").status_code == 201
    assert api.post(QUEUES, {"name": "team.a"}, format="json").status_code == 409
    assert "name" in api.post(QUEUES, {"name": "Team A"}, format="json").json()
    assert api.post(f"{url}close/").json()["status"]["state"] == "Closed"
    assert api.post(f"{url}open/").json()["status"]["state"] == "Open"
    assert api.delete(url).status_code == 204
    assert [api.get(url).status_code, api.delete(url).status_code] == [404, 404]
    assert "team.a" not in site.settle().report.queues


def test_closing_a_busy_queue_keeps_new_work_out(api, site):
    assert api.post(f"{ML}close/").json()["status"]["state"] == "Closing"
    assert site.add(gang("late", queue="ml", cpu=1)).cause("late").code == "QueueClosed"


@pytest.mark.parametrize("name", ["ml", "spare", "default", "root"])
def test_a_queue_that_has_groups_or_children_or_is_built_in_cannot_be_deleted(api, site, name):
    site.add(queue("child", parent="spare"))
    assert api.delete(f"{QUEUES}{name}/").status_code == 409
    assert name in site.settle().report.queues


def test_lists_filter_sort_and_page(api):
    first = api.get(QUEUES, {"ordering": "-weight", "page_size": 2})
    assert (first.json()["count"], names(first)) == (4, ["ml", "default"])
    assert names(api.get(first.json()["next"])) == ["root", "spare"]
    assert names(api.get("/api/v1/pod-groups/", {"queue": "ml", "phase": "Running"})) == ["train"]
    assert names(api.get("/api/v1/pod-groups/", {"waiting": "false"})) == []
    assert names(api.get("/api/v1/nodes/", {"search": "2"})) == ["n2"]
    assert api.get("/api/v1/pod-groups/", {"phase": "Asleep"}).status_code == 400


def test_a_waiting_group_has_its_cause(api):
    cause = api.get("/api/v1/pod-groups/default/big/").json()["cause"]
    assert (cause["code"], cause["resource"], cause["needed"]) == ("QueueCapability", GPU, 4)


def test_the_cluster_has_its_totals_and_the_overcommit_budget(api):
    cluster = api.get("/api/v1/cluster/").json()
    assert (cluster["mode"], cluster["total"][GPU]) == ("demo", 16)
    assert (cluster["overcommit"]["factor"], cluster["overcommit"]["budget"][GPU]) == (1.2, 19.2)
    assert sum(n["used"].get(GPU, 0) for n in api.get("/api/v1/nodes/").json()["results"]) == 4


@pytest.mark.parametrize("url", ["pod-groups/", "pod-groups/default/big/", "nodes/", "cluster/"])
def test_everything_but_queues_is_read_only(api, url):
    assert {api.post(f"/api/v1/{url}").status_code, api.delete(f"/api/v1/{url}").status_code} == {
        405
    }


def test_the_schema_is_valid_and_free_of_warnings(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", file=tmp_path / "schema.yaml")
    assert "/api/v1/queues/{name}/close/" in (tmp_path / "schema.yaml").read_text()


def test_a_wrong_route_or_filter_is_refused_in_json(api):
    assert "end in a slash" in patch(api, {"weight": 2}, ML.rstrip("/")).json()["detail"]
    assert list(api.get("/api/v1/pod-groups/", {"waiting": "yes"}).json()) == ["waiting"]


def test_a_job_has_its_tasks_and_its_groups_cause_or_its_own(api, admin_client, site):
    site.add(
        job("j", task("a", cpu=1), task("b", 2, gpu=4), queue="ml"),
        job("bad"),
        job("fine", task("w", 2)),
    )
    waiting = api.get("/api/v1/jobs/default/j/").json()
    assert [(t["name"], t["placed"], t["minimum"]) for t in waiting["tasks"]] == [
        ("a", 0, 1),
        ("b", 0, 2),
    ]
    assert waiting["cause"]["message"] in admin_client.get("/jobs/default/j/").text
    listed = api.get("/api/v1/jobs/", {"ordering": "name"}).json()["results"]
    summary = [
        (each["phase"], each["placed"], each["cause"] and each["cause"]["code"]) for each in listed
    ]
    assert summary == [
        ("Pending", 0, "Invalid"),
        ("Running", 2, None),
        ("Pending", 0, "QueueCapability"),
    ]
