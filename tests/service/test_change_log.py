"""The log, revert, the API and the YAML for Git cover the whole queue."""

import yaml

from scheduler_core.configuration import read_policy
from scheduler_core.objects.kinds import Kind
from tests.support.builders import NOW, queue
from tests.support.eviction import RECLAIM
from tests.support.html import form_data, text_of
from vcweb.cli.inputs import load_manifests
from vcweb.cluster.demo import Demo
from vcweb.mirror.history import Change

LIMITS = "volcano.sh/nodegroup-resource-limits"
AFFINITY = {"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["x"]}}
EXTRAS = {
    "affinity": AFFINITY,
    "labels": {"team": "a"},
    "annotations": {LIMITS: '{"x": {"cpu": 1}}'},
}


def add_whole_queue(site):
    document = queue("whole", affinity=AFFINITY, notes=EXTRAS["annotations"])
    document["metadata"]["labels"] = EXTRAS["labels"]
    site.add(document)


def extras_of(document):
    notes = document["metadata"]
    return {"affinity": document["spec"].get("affinity")} | {
        part: notes.get(part) for part in ("labels", "annotations")
    }


def test_reverting_a_deletion_brings_back_the_whole_queue(api, site):
    add_whole_queue(site)
    api.delete("/api/v1/queues/whole/")
    assert api.post(f"/api/v1/changes/{Change.objects.first().pk}/revert/").status_code == 204
    assert extras_of(site.cluster.get(Kind.QUEUE, "whole")) == EXTRAS


def test_an_outside_edit_of_affinity_or_an_annotation_is_logged_and_can_be_reverted(api, site):
    site.patch(Kind.QUEUE, "spare", spec={"affinity": AFFINITY})
    site.patch(Kind.QUEUE, "spare", metadata={"annotations": EXTRAS["annotations"]})
    second, first = api.get("/api/v1/changes/").json()["results"]
    assert (first["after"]["affinity"], second["after"]["annotations"]) == (
        AFFINITY,
        EXTRAS["annotations"],
    )
    for change in (first, second):
        api.post(f"/api/v1/changes/{change['id']}/revert/")
    assert not any(extras_of(site.cluster.get(Kind.QUEUE, "spare")).values())


def test_the_api_takes_and_shows_them_and_a_put_that_omits_them_keeps_them(api, site):
    api.post("/api/v1/queues/", {"name": "whole"} | EXTRAS, format="json")
    replaced = api.put("/api/v1/queues/whole/", {"weight": 2}, format="json").json()
    assert {field: replaced[field] for field in EXTRAS} == EXTRAS
    assert extras_of(site.cluster.get(Kind.QUEUE, "whole")) == EXTRAS


def test_the_yaml_for_git_is_the_whole_queue(admin_client, site):
    add_whole_queue(site)
    typed = form_data(admin_client.get("/queues/whole/edit/")) | {"weight": 2, "_preview": ""}
    shown = admin_client.post("/queues/whole/edit/", typed).context["form"].preview["yaml"]
    assert extras_of(yaml.safe_load(shown)) == EXTRAS


def test_a_change_of_the_configuration_is_logged_with_its_lines(admin_client, site):
    site.simulation.scheduler.configure(read_policy(RECLAIM))
    site.settle()
    page = admin_client.get("/changes/")
    assert "Scheduler configuration" in page.text
    assert "+actions: enqueue, allocate, reclaim, backfill" in page.text
    assert "Revert" not in page.text


def test_changes_are_numbered_and_filtered_by_person_and_time(admin_client, api, site):
    api.patch("/api/v1/queues/spare/", {"weight": 2}, format="json")
    site.patch(Kind.QUEUE, "ml", spec={"weight": 5})
    by_admin = Change.objects.get(actor="admin")
    Change.objects.filter(pk=by_admin.pk).update(at="2026-03-01T02:00Z")

    def listed(**filters):
        return [each.queue for each in admin_client.get("/changes/", filters).context["changes"]]

    assert f"{by_admin.pk} spare 1 Mar, 02:00:00 admin" in text_of(admin_client.get("/changes/"))
    assert listed(actor="admin") == listed(until="2026-03-01T06:00") == ["spare"]
    assert listed(since="2026-03-01T06:00") == ["ml"]


def test_a_demo_that_restarts_with_the_same_file_keeps_edits_and_applies_what_is_new(tmp_path):
    def started_with(*queues):
        (file := tmp_path / "queues.yaml").write_text(yaml.safe_dump_all(queues))
        return Demo(tmp_path / "cluster.json", load_manifests([str(file)]))

    first = started_with(queue("a"), queue("b"))
    first.cluster.patch(Kind.QUEUE, "a", {"spec": {"weight": 5}})
    first.step(NOW)
    second = started_with(queue("a"), queue("b", weight=7)).cluster
    assert [second.get(Kind.QUEUE, name)["spec"]["weight"] for name in "ab"] == [5, 7]
