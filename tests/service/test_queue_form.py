"""The dashboard's form and the admin's are one form, on the API's write path."""

import re

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from tests.service.people import person
from tests.support.html import form_data, text_of
from vcweb.mirror.history import Change
from vcweb.queues import service

CAPABILITY = {"cpu": "8", GPU: "4"}


@pytest.fixture(params=["/queues/ml/edit/", "/admin/mirror/queue/ml/change/"])
def url(request, site):
    return request.param


def submit(client, url, typed, page=None):
    return client.post(url, form_data(page or client.get(url)) | typed)


def spec(site, name="ml"):
    return site.cluster.get(Kind.QUEUE, name)["spec"]


@pytest.mark.parametrize(
    ("typed", "changes"),
    [
        ({}, {}),
        ({"weight": " 5 "}, {"weight": 5}),
        ({f"capability.{GPU}": " 6"}, {"capability": {"cpu": "8", GPU: "6"}}),
        ({"capability.cpu": "Unlimited"}, {"capability": {GPU: "4"}}),
        ({"capability.cpu": ""}, {"capability": {GPU: "4"}}),
        ({"guarantee.memory": "1Gi"}, {"guarantee": {"resource": {"memory": "1Gi"}}}),
    ],
)
def test_only_what_was_changed_is_written_to_the_cluster(admin_client, site, url, typed, changes):
    assert submit(admin_client, url, typed).status_code == 302
    assert spec(site) == {"weight": 3, "capability": CAPABILITY} | changes


@pytest.mark.parametrize(
    ("typed", "field", "said"),
    [
        ({"capability.memory": "8 GB"}, "capability.memory", "write 8Gi"),
        ({"capability.memory": "64"}, "capability.memory", "as in 64Gi"),
        ({"capability.cpu": "0"}, "capability.cpu", "as unlimited"),
        ({"capability.cpu": "1,5"}, "capability.cpu", "use a point"),
        ({"guarantee.cpu": "9"}, "guarantee.cpu", "above the capability"),
        ({"capability.other": "2"}, "capability.other", "name the resource"),
        ({"other": "gpu", "capability.other": "2"}, "capability.other", f"use {GPU}"),
        ({"weight": "0"}, "weight", "from 1 to 65535"),
    ],
)
def test_a_refusal_is_shown_at_its_field_and_loses_nothing(
    admin_client, site, url, typed, field, said
):
    typed = typed | {"priority": "7"}
    page = submit(admin_client, url, typed)
    assert said in page.context["form"].errors[field][0]
    assert typed.items() <= form_data(page).items()
    assert spec(site) == {"weight": 3, "capability": CAPABILITY}


def test_someone_elses_edit_is_shown_and_then_kept(admin_client, site, url):
    opened = admin_client.get(url)
    site.patch(Kind.QUEUE, "ml", spec={"capability": {GPU: "2"}})
    conflict = submit(admin_client, url, {"weight": "9"}, opened)
    assert f"capability.{GPU} 4 → 2" in text_of(conflict, "conflicts")
    assert spec(site)["weight"] == 3
    assert submit(admin_client, url, {}, conflict).status_code == 302
    assert spec(site) == {"weight": 9, "capability": {"cpu": "8", GPU: "2"}}


@pytest.mark.parametrize(
    ("add", "delete"),
    [
        ("/new-queue/", "/queues/new/delete/"),
        ("/admin/mirror/queue/add/", "/admin/mirror/queue/new/delete/"),
    ],
)
def test_a_queue_is_created_and_deleted_in_the_cluster(admin_client, site, add, delete):
    submit(admin_client, add, {"name": "new", "capability.cpu": "2"})
    assert spec(site, "new") == {"weight": 1, "reclaimable": True, "capability": {"cpu": "2"}}
    admin_client.post(delete)
    assert "new" not in site.settle().report.queues


def test_a_refused_delete_says_why(admin_client, site):
    assert "still has 2 pod groups" in admin_client.post("/queues/ml/delete/", follow=True).text


def test_the_admin_has_no_bulk_delete(admin_client, site):
    page = admin_client.get("/admin/mirror/queue/").text
    assert "spare" in page
    assert "delete_selected" not in page


def test_after_a_conflict_the_value_that_the_form_first_had_can_be_saved(admin_client, site, url):
    opened, field = admin_client.get(url), f"capability.{GPU}"
    submit(admin_client, url, {field: "2"})
    conflict = submit(admin_client, url, {field: "6"}, opened)
    assert submit(admin_client, url, {field: "4"}, conflict).status_code == 302
    assert spec(site)["capability"][GPU] == "4"
    assert [each.after["capability"][GPU] for each in Change.objects.all()] == ["4", "2"]


def test_a_conflict_says_who_changed_each_setting_and_renews_what_was_not_typed(
    admin_client, site, url, django_user_model
):
    opened, other = admin_client.get(url), person(django_user_model, "operator")
    edit = {"parent": "spare", "deserved": {"cpu": 2}, "reclaimable": False}
    service.update_queue(other, "ml", edit | {"dequeue_strategy": "fifo"}, reason="a reshuffle")
    conflict = submit(admin_client, url, {"weight": "9"}, opened)
    said = text_of(conflict, "conflicts")
    assert said.startswith("operator at ")
    for part in ("a reshuffle", "parent unset → spare", "deserved.cpu unset → 2"):
        assert part in said
    assert ("reclaimable yes → no" in said, "order traverse → fifo" in said) == (True, True)
    shown = form_data(conflict)
    assert (shown["parent"], shown["weight"], "reclaimable" in shown) == ("spare", "9", False)
    submit(admin_client, url, {}, conflict)
    assert (spec(site)["weight"], spec(site)["reclaimable"]) == (9, False)


def test_a_row_that_someone_else_removed_keeps_what_was_typed_in_it(admin_client, site, url):
    site.patch(Kind.QUEUE, "ml", spec={"capability": {"a.io/fpga": "1"}})
    opened = admin_client.get(url)
    site.patch(Kind.QUEUE, "ml", spec={"capability": {"a.io/fpga": None}})
    conflict = submit(admin_client, url, {"capability.a.io/fpga": "3"}, opened)
    if conflict.context["form"].doubts:
        conflict = submit(admin_client, url, {}, conflict)
    assert form_data(conflict)["capability.a.io/fpga"] == "3"


@pytest.mark.parametrize(
    ("page", "typed"), [("/queues/ml/edit/", {"weight": "9"}), ("/new-queue/", {"name": "new"})]
)
def test_a_double_click_on_save_does_not_conflict_with_itself(admin_client, site, page, typed):
    opened = admin_client.get(page)
    assert [submit(admin_client, page, typed, opened).status_code for _ in "12"] == [302, 302]
    assert Change.objects.count() == 1


@pytest.mark.parametrize(
    ("typed", "doubt"),
    [
        ({f"guarantee.{GPU}": "1000", f"capability.{GPU}": ""}, "more than the 16 GPUs"),
        ({"capability.cpu": "64G"}, "did you mean 64?"),
        ({"other": "nvidia.com/gpus", "capability.other": "2"}, f"did you mean {GPU}?"),
    ],
)
def test_an_amount_that_cannot_be_meant_is_saved_only_the_second_time(
    admin_client, site, url, typed, doubt
):
    warned = submit(admin_client, url, typed)
    assert doubt in text_of(warned, "doubts")
    assert not Change.objects.exists()
    assert submit(admin_client, url, {}, warned).status_code == 302
    assert Change.objects.count() == 1


def test_no_refusal_in_the_form_speaks_of_the_api(admin_client, site, url):
    errors = submit(admin_client, url, {"capability.cpu": "0"}).context["form"].errors
    assert not {"API", "null", "close/"} & set(re.findall(r"[\w/]+", errors.as_text()))


def test_closing_and_opening_ask_for_a_reason_and_log_it(admin_client, site):
    for verb in ("close", "open"):
        submit(admin_client, f"/queues/ml/{verb}/", {"reason": f"time to {verb}"})
    assert [each.reason for each in Change.objects.all()] == ["time to open", "time to close"]
    assert "state Open → Closed" in text_of(admin_client.get("/changes/"))


@pytest.mark.parametrize("delete", ["/queues/spare/delete/", "/admin/mirror/queue/spare/delete/"])
def test_delete_keeps_the_reason_that_was_typed_in_the_form(admin_client, site, delete):
    asked = submit(
        admin_client,
        delete,
        {"reason": "retired", "_ask": ""},
        admin_client.get("/queues/spare/edit/"),
    )
    assert not Change.objects.exists()
    submit(admin_client, delete, {}, asked)
    assert (Change.objects.get().reason, Change.objects.get().after) == ("retired", None)


def test_a_manager_whose_queue_has_jobs_is_told_how_to_divide_it(client, site, django_user_model):
    manager = django_user_model.objects.create_user("lead")
    manager.roles.create(kind="manager", queue="ml")
    client.force_login(manager)
    way = "close it, let its jobs end, open it and then divide it"
    assert way in text_of(client.get("/queues/ml/"), "dividing")
    assert way in text_of(submit(client, "/new-queue/", {"name": "part", "parent": "ml"}))
