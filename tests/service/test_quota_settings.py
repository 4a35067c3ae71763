"""Quotas through the one write path, and GPU models and budgets on the pages."""

import csv
import json

import pytest
import yaml

from scheduler_core.objects.budget import SPENT_KEY
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.quotas import BUDGET_KEY, NAMESPACES_KEY, OWNER_CAPABILITY_KEY
from tests.service.conftest import Site, client_of
from tests.service.people import person
from tests.support.builders import HOUR, gang, queue
from tests.support.gpu_models import H100, L4, ON_H100, ON_L4, by_model, two_models
from tests.support.html import form_data, text_of
from tests.support.quotas import budget, each_owner, only, owned_by
from vcweb.mirror.history import Change, Replay, Usage
from vcweb.mirror.upkeep import roll_up
from vcweb.replays.running import carry_out

ML, EDIT = "/api/v1/queues/ml/", "/queues/ml/edit/"
QUOTAS = {
    "namespaces": ["default", "team-*"],
    "owner_capability": {GPU: "6"},
    "budget": {"hours": {GPU: 100}, "period": "week", "then": "stop"},
}


@pytest.fixture
def site(db):
    work = [
        gang("big", 4, queue="ml", spec=ON_H100, gpu=1, **owned_by("ann")),
        gang("small", 2, queue="ml", spec=ON_L4, gpu=1, **owned_by("ann")),
    ]
    site = Site(two_models(), queue("org"), queue("ml", parent="org"), work, conf=by_model())
    with site.serving():
        yield site


def notes(site):
    return site.cluster.get(Kind.QUEUE, "ml")["metadata"].get("annotations", {})


def annotate(site, written, name="ml"):
    return site.patch(Kind.QUEUE, name, metadata={"annotations": written})


def quotas(reply):
    return {field: reply.json()[field] for field in QUOTAS}


def test_each_quota_is_a_field_of_the_api_and_an_annotation_in_the_cluster(site, api):
    reply = api.patch(ML, QUOTAS, format="json")
    assert (quotas(reply), reply.json()["annotations"]) == (QUOTAS, {})
    assert notes(site)[NAMESPACES_KEY] == "default, team-*"
    assert json.loads(notes(site)[OWNER_CAPABILITY_KEY]) == {GPU: "6"}
    assert json.loads(notes(site)[BUDGET_KEY]) == QUOTAS["budget"]
    assert quotas(api.post("/api/v1/queues/", {"name": "new", **QUOTAS}, format="json")) == QUOTAS


def test_a_patch_merges_and_null_removes(site, api):
    api.patch(ML, QUOTAS, format="json")
    edit = {"namespaces": None, "owner_capability": {"cpu": 8}, "budget": {"then": "borrow"}}
    assert quotas(api.patch(ML, edit, format="json")) == {
        "namespaces": None,
        "owner_capability": {GPU: "6", "cpu": "8"},
        "budget": QUOTAS["budget"] | {"then": "borrow"},
    }
    api.patch(ML, {"owner_capability": None, "budget": {"hours": {GPU: None}}}, format="json")
    assert notes(site) == {}


@pytest.mark.parametrize("written", [only("ml") | each_owner(gpu=1) | budget(gpu=5), only("a;b")])
@pytest.mark.parametrize("body", [{}, {"annotations": {}}, {"annotations": None}])
def test_a_put_from_an_older_client_cannot_open_a_queue(site, api, written, body):
    annotate(site, written)
    assert api.put(ML, {"weight": 2, "parent": "org"} | body, format="json").status_code == 200
    assert written.items() <= notes(site).items()


def test_a_put_of_what_a_get_gave_changes_nothing_not_even_a_setting_that_cannot_be_read(site, api):
    annotate(site, only("a;b") | budget(gpu=5))
    before = api.get(ML).json()
    assert "is stopped" in before["status"]["problem"]
    written = notes(site)
    assert (api.put(ML, before, format="json").status_code, notes(site)) == (200, written)


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ({"namespaces": []}, "namespaces"),
        ({"namespaces": ["a;b"]}, "namespaces"),
        ({"owner_capability": {"gpu": "1"}}, "owner_capability"),
        ({"owner_capability": {GPU: "0.0005"}}, "owner_capability"),
        ({"budget": {"period": "week"}}, "budget"),
        ({"budget": {"hours": {GPU: -1}}}, "budget"),
        ({"budget": {"hours": {GPU: 1}, "than": "stop"}}, "budget"),
        ({"annotations": {BUDGET_KEY: "5"}}, "budget"),
        ({"annotations": {SPENT_KEY: "{}"}}, "annotations"),
    ],
)
def test_a_bad_quota_is_refused_by_its_field_and_changes_nothing(site, api, edit, named):
    reply = api.patch(ML, edit, format="json")
    assert (reply.status_code, list(reply.json()), notes(site)) == (400, [named], {})


def test_a_quota_is_logged_and_reverted_and_what_is_spent_is_not(site, api, admin_client):
    version = api.patch(ML, QUOTAS, format="json").json()["version"]
    site.settle().wait(HOUR)
    (change,) = Change.objects.filter(queue="ml")
    assert {field: change.after[field] for field in QUOTAS} == QUOTAS
    assert (SPENT_KEY in notes(site), api.get(ML).json()["version"]) == (True, version)
    admin_client.post(f"/changes/{change.pk}/revert/")
    assert notes(site.settle()) == {}


def test_a_preview_shows_what_a_quota_would_stall_and_start(site, api):
    site.add(gang("next", 5, queue="ml", spec=ON_H100, gpu=1, **owned_by("ann")))
    for edit in ({"namespaces": ["other"]}, {"budget": {"hours": {GPU: 0}, "then": "stop"}}):
        assert api.post(f"{ML}preview/", edit, format="json").json()["would_stall"] == [
            "default/next"
        ]
    annotate(site, each_owner(gpu=6)).add(gang("more", queue="ml", gpu=1, **owned_by("ann")))
    lifted = api.post(f"{ML}preview/", {"owner_capability": None}, format="json").json()
    assert lifted["would_start"] == ["default/more"]


def test_a_manager_sets_the_quotas_of_the_queues_below_theirs(site, django_user_model):
    manager = client_of(person(django_user_model, "manager"))
    assert manager.patch(ML, QUOTAS, format="json").status_code == 200
    assert manager.patch("/api/v1/queues/org/", QUOTAS, format="json").status_code == 403


@pytest.mark.parametrize("url", [EDIT, "/admin/mirror/queue/ml/change/"])
def test_the_form_and_the_admin_set_and_clear_quotas(site, api, admin_client, url):
    typed = {"namespaces": "default,  team-* ", "period": "week", "then": "stop"}
    typed |= {f"owner_capability.{GPU}": "6", f"budget_hours.{GPU}": " 100"}
    admin_client.post(url, form_data(admin_client.get(url)) | typed)
    assert quotas(api.get(ML)) == QUOTAS
    admin_client.post(url, form_data(admin_client.get(url)) | {"then": "borrow"})
    assert api.get(ML).json()["budget"] == QUOTAS["budget"] | {"then": "borrow"}
    cleared = dict.fromkeys(typed.keys() - {"period", "then"}, "")
    admin_client.post(url, form_data(admin_client.get(url)) | cleared)
    assert notes(site) == {}


def test_the_form_keeps_what_was_typed_and_names_the_mistake(site, admin_client):
    page = admin_client.post(
        EDIT, form_data(admin_client.get(EDIT)) | {f"budget_hours.{GPU}": "5,000"}
    )
    assert "is no number of hours" in text_of(page)
    assert form_data(page)[f"budget_hours.{GPU}"] == "5,000"


def test_the_yaml_for_git_has_the_budget_and_not_what_is_spent(site, admin_client):
    annotate(site, budget(gpu=100)).wait(HOUR)
    page = admin_client.post(
        EDIT, form_data(admin_client.get(EDIT)) | {"weight": 2, "_preview": ""}
    )
    written = yaml.safe_load(page.context["form"].preview["yaml"])["metadata"]["annotations"]
    assert written == budget(gpu=100)


def test_a_queues_page_says_how_its_budget_stands_and_what_binds_it_from_above(site, admin_client):
    annotate(annotate(site, budget(gpu=60)), each_owner(gpu=8), "org").wait(2 * HOUR)
    page = admin_client.get("/queues/ml/")
    assert "60 GPU-hours 12 48 It runs out on 15 Jan, 18:00" in text_of(page, "quotas")
    assert "counts from 15 Jan, 08:00" in text_of(page, "quotas")
    assert "The quotas of org, which bind it too One owner may hold at most 8 GPUs." in text_of(
        page
    )
    assert "Budget spent" in text_of(site.wait(8 * HOUR) and admin_client.get("/"))


def test_the_metrics_have_each_queues_longest_wait_and_its_budget(site, api):
    annotate(site, budget(gpu=60)).add(gang("next", 5, queue="ml", spec=ON_H100, gpu=1)).wait(HOUR)
    text = api.get("/metrics").text
    assert 'vcweb_queue_longest_wait_seconds{queue_name="org"} 3600.0' in text
    assert f'vcweb_queue_budget_spent_hours{{queue_name="ml",resource="{GPU}"}} 6.0' in text


@pytest.mark.parametrize("path", ["/", "/queues/ml/", "/capacity/", "/usage/"])
def test_each_page_shows_gpus_in_total_and_by_model(site, admin_client, path):
    assert all(f">{name}</a>" in admin_client.get(path).text for name in ("GPUs", "h100 GPUs"))
    assert 'aria-current="true">l4 GPUs' in admin_client.get(path, {"resource": L4}).text


def test_usage_goes_by_model_and_older_hours_show_only_under_the_total(site, api, admin_client):
    site.wait(HOUR + 10)
    roll_up()
    Usage.objects.filter(resource=GPU).update(within=10)  # four hours from before models counted
    days = {"resource": GPU, "since": "2027-01-15", "until": "2027-01-15"}
    said = text_of(admin_client.get("/usage/", days), "by-model")
    assert said == "4 on h100 GPUs, 2 on l4 GPUs, and 4 with no model on record."
    (row,) = csv.DictReader(admin_client.get("/usage/", days | {"format": "csv"}).text.splitlines())
    assert [float(row[column]) for column in ("hours", H100, L4)] == [10, 4, 2]
    assert api.get("/api/v1/usage/", days).json()["results"][0]["by_model"] == {H100: 4, L4: 2}


def test_would_it_start_takes_a_model_and_an_owner_and_says_where_it_would_run(site, api):
    def fit(**asked):
        return api.get("/api/v1/fit/", {"queue": "ml", "pods": 5, "gpus": 1} | asked).json()

    assert (fit()["answer"], fit()["gpu_models"]) == ("yes", [L4])
    assert fit(gpu_model="H100")["answer"] == "later"
    assert fit(gpu_model="a100") == {"gpu_model": ["use one of h100, l4"]}
    annotate(site, each_owner(gpu=8))
    assert (fit(owner="ann")["why"]["code"], fit(owner="bob")["answer"]) == (
        "OwnerCapability",
        "yes",
    )


def test_what_an_owner_holds_is_not_told_to_someone_outside_the_queue(site, viewer):
    annotate(site, each_owner(gpu=8))
    asked = {"queue": "ml", "pods": 5, "gpus": 1, "owner": "ann"}
    assert "only members of ml" in client_of(viewer).get("/api/v1/fit/", asked).text
    as_a_namespace = asked | {"owner": "", "namespace": "ann"}
    assert client_of(viewer).get("/api/v1/fit/", as_a_namespace).json()["answer"] == "yes"


def test_a_replay_of_history_knows_each_jobs_owner_and_model(site, api, monkeypatch):
    monkeypatch.setattr("vcweb.replays.asking.run_replay.delay", lambda number: None)
    site.wait(HOUR).finish("big", "small")
    edits = {"queues": {"ml": {"owner_capability": {GPU: "4"}}}}
    carry_out(api.post("/api/v1/replays/", edits, format="json").json()["id"])
    before, after = Replay.objects.get().results.values()
    assert [each.by_model["l4"].wait_s.max for each in (before, after)] == [0, HOUR]


def test_a_member_of_a_child_cannot_ask_what_another_owner_holds_below_the_parent(
    db, django_user_model
):
    children = [queue(name, parent="org") for name in ("ours", "theirs")]
    held = gang("secret", gpu=4, queue="theirs", **owned_by("bob"))
    with Site(two_models(), queue("org", notes=each_owner(gpu=4)), children, held).serving():
        api, asked = (
            client_of(person(django_user_model, "member")),
            "/api/v1/fit/?queue=ours&pods=1&gpus=4",
        )
        assert "only members of org" in api.get(f"{asked}&owner=bob").text
        assert api.get(f"{asked}&owner=member").json()["answer"] == "yes"
