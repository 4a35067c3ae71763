"""The dashboard's form and the admin's are one form, on the API's write path."""

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from tests.support.html import form_data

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
        (
            {"other": "a.io/fpga", "capability.other": "2"},
            {"capability": CAPABILITY | {"a.io/fpga": "2"}},
        ),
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
    assert f"{GPU} 2" in conflict.context["form"].non_field_errors()[0]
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
