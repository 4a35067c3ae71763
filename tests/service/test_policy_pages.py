"""Trees, unread fields and evictions, on the pages and in the API."""

import pytest
from django.core.management import call_command

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from tests.service.conftest import Site
from tests.support.builders import conf, gang, node, queue
from tests.support.eviction import RECLAIM_BY_CAPACITY
from tests.support.html import form_data
from vcweb.mirror.models import Queue


@pytest.fixture
def site(db):
    """Queue b has taken back two of the four GPUs that a borrowed."""
    teams = [queue(name, parent="lab", deserved={"gpu": 2}) for name in "ab"]
    tree = queue("org"), queue("lab", parent="org", deserved={"gpu": 4}), teams
    loan = gang("loan", 4, minimum=1, queue="a", on="n1", cpu=1, gpu=1)
    site = Site(node("n1", gpu=4), *tree, loan, conf=RECLAIM_BY_CAPACITY)
    with site.serving():
        yield site.add(gang("owner", 2, queue="b", cpu=1, gpu=1))


def test_the_api_lists_each_eviction_with_who_for_whom_and_by_which_rule(api):
    (found,) = api.get("/api/v1/evictions/?queue=a").json()["results"]
    assert found | {"at": None} == {
        "at": None,
        "rule": "reclaim",
        "group": "default/loan",
        "queue": "a",
        "whole": False,
        "pods": {"default/loan-w-3": "n1", "default/loan-w-2": "n1"},
        "for_group": "default/owner",
        "for_queue": "b",
        "workload": "PodGroup/loan",
        "for_workload": "PodGroup/owner",
    }
    assert api.get("/api/v1/evictions/?queue=b").json()["count"] == 0


@pytest.mark.parametrize("path", ["/queues/a/", "/queues/b/", "/pod-groups/default/loan/"])
def test_an_eviction_shows_on_the_pages_of_both_sides(site, admin_client, path):
    assert "<h2>Evictions</h2>" in admin_client.get(path).text
    assert "<h2>Evictions</h2>" not in admin_client.get("/queues/default/").text


def test_a_queues_page_shows_its_subtree_and_its_ancestors(site, admin_client):
    below = admin_client.get("/queues/org/").context["below"]
    assert [(each.queue.name, each.depth) for each in below] == [("lab", 0), ("a", 1), ("b", 1)]
    context = admin_client.get("/queues/a/").context
    assert ([each.name for each in context["ancestors"]], list(context["below"])) == (
        ["org", "lab"],
        [],
    )


def test_under_capacity_a_resource_that_deserved_leaves_out_is_not_drawn_as_borrowed(
    site, admin_client
):
    bullets = admin_client.get("/queues/a/").context["bullets"]
    assert {each.resource: each.deserved for each, _ in bullets} == {
        GPU: 2,
        "cpu": None,
        "memory": None,
    }


@pytest.mark.parametrize(
    ("configuration", "unread", "said"),
    [
        (RECLAIM_BY_CAPACITY, ["weight"], "only the plugin proportion reads it"),
        (conf(), ["deserved", "reclaimable"], "only capacity reads it"),
    ],
)
def test_fields_that_the_configuration_does_not_read_are_marked(
    api, admin_client, configuration, unread, said
):
    Site(node("n1"), queue("a"), conf=configuration)
    assert api.get("/api/v1/cluster/").json()["unread_queue_fields"] == unread
    page = admin_client.get("/new-queue/").text
    assert (said in page, page.count("No effect now")) == (True, len(unread))


def test_the_form_makes_a_fifo_queue_below_another(site, admin_client):
    page = admin_client.get("/new-queue/?parent=org")
    assert page.context["form"].parents == ["lab", "org"]
    admin_client.post("/new-queue/", form_data(page) | {"name": "c", "dequeue_strategy": "fifo"})
    spec = site.cluster.get(Kind.QUEUE, "c")["spec"]
    assert (spec["parent"], spec["dequeueStrategy"]) == ("org", "fifo")


def test_the_dequeue_strategy_is_set_by_name_and_survives_a_put_that_does_not_know_it(api):
    url = "/api/v1/queues/org/"
    assert "dequeue_strategy" in api.patch(url, {"dequeue_strategy": "lifo"}, format="json").json()
    api.patch(url, {"dequeue_strategy": "fifo"}, format="json")
    assert api.put(url, {"weight": 2}, format="json").json()["dequeue_strategy"] == "fifo"
    assert (
        api.patch(url, {"dequeue_strategy": None}, format="json").json()["dequeue_strategy"]
        == "traverse"
    )


@pytest.mark.parametrize(
    ("name", "gpus", "status"), [("a", 3, 400), ("lab", 3, 400), ("a", 1, 200), ("org", 4, 200)]
)
def test_children_together_deserve_no_more_than_their_parent(api, name, gpus, status):
    reply = api.patch(f"/api/v1/queues/{name}/", {"deserved": {GPU: gpus}}, format="json")
    assert (reply.status_code, "the queues below lab" in reply.text) == (status, status == 400)


def test_a_database_from_before_the_dequeue_strategy_learns_it_from_the_cluster(transactional_db):
    site = Site(node("n1"), queue("q", dequeueStrategy="fifo"))
    call_command("migrate", "mirror", "0002", verbosity=0)
    call_command("migrate", "mirror", verbosity=0)
    assert Queue.objects.get(name="q").dequeue_strategy == "traverse"
    site.settle()
    assert Queue.objects.get(name="q").dequeue_strategy == "fifo"


def test_a_queue_without_a_parent_is_listed_below_root(api):
    listed = api.get("/api/v1/queues/?parent=root").json()["results"]
    assert [each["name"] for each in listed] == ["default", "org"]
