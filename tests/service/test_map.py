"""The map of the cluster, and what pages and the API say of network topology."""

import pytest

from tests.service.conftest import Site, client_of
from tests.service.people import person
from tests.support.builders import conf, gang, node, queue
from tests.support.network import ONE_RACK, SOFT, block, hyper_node, racks
from vcweb.dashboard import cluster_map
from vcweb.replays.running import carry_out

FIT = "/api/v1/fit/?queue=ours&pods=2&gpus=8"


@pytest.fixture
def site(db):
    site = Site(
        [racks(a=2, b=2), block("x", "a", "b"), node("spare", gpu=8, cordoned=True)],
        [queue("ours"), queue("theirs")],
        gang("secret", 2, on=["a-0", "b-0"], queue="theirs", gpu=6, networkTopology=SOFT),
        gang("waits", 2, queue="ours", gpu=8, networkTopology=ONE_RACK),
        conf=conf(without=["overcommit"]),
    )
    with site.serving():
        yield site


def figures(domain):
    return [domain[name] for name in ("name", "node_count", "allocatable", "free", "held")]


def test_each_domain_has_the_sums_of_its_nodes(api):
    cluster = api.get("/api/v1/map/?pod_group=default/secret").json()["cluster"]
    (x,) = cluster["children"]
    assert [figures(each) for each in (cluster, x, *x["children"])] == [
        ["cluster", 5, 32, 20, 10],
        ["x", 4, 32, 20, 10],
        ["a", 2, 16, 10, 10],
        ["b", 2, 16, 10, 0],
    ]
    first = x["children"][0]["nodes"][0]
    assert (first["queues"], first["pods"], x["pods"]) == ({"theirs": 6}, 1, 2)
    assert [each["name"] for each in cluster["nodes"]] == ["spare"]


def test_a_domain_narrows_the_map_and_the_list(api, admin_client):
    assert api.get("/api/v1/map/?domain=b").json()["cluster"]["node_count"] == 2
    listed = api.get("/api/v1/nodes/?domain=b").json()["results"]
    assert [each["name"] for each in listed] == ["b-0", "b-1"]
    assert listed[0]["domains"][1] == {"name": "b", "tier": 1, "kind": "rack"}
    assert "a-0" not in admin_client.get("/nodes/?domain=b").text


def test_a_tile_says_in_words_what_its_colours_show(site, admin_client):
    page = admin_client.get("/nodes/?map=queue&pod_group=default/waits").text
    assert 'aria-label="a-0: 2 of 8 GPUs free, theirs has 6, held for this job"' in page
    assert 'aria-label="spare: cordoned"' in page


def test_a_large_cluster_is_entered_through_its_domains(site, admin_client, monkeypatch):
    monkeypatch.setattr(cluster_map, "MOST_LARGE_TILES", 4)
    assert 'aria-label="a-0' not in (page := admin_client.get("/nodes/").text)
    assert 'aria-label="rack a: 10 GPUs free, 10 held"' in page
    assert 'aria-label="a-0' in admin_client.get("/nodes/?domain=a").text


def test_no_one_can_pick_out_a_job_that_they_may_not_see(site, client, django_user_model):
    client.force_login(member := person(django_user_model, "member"))
    assert client_of(member).get("/api/v1/map/?pod_group=default/secret").status_code == 404
    page = client.get("/nodes/?pod_group=default/secret").text
    assert ("not one that you may see" in page, "of this job" in page) == (True, False)


def test_a_tiers_name_stays_text(admin_client):
    Site(node("n", gpu=8), hyper_node("r", 1, nodes=["n"], tier_name="<script>x"))
    for url in ("/nodes/", "/nodes/?map=table", "/nodes/n/", "/fit/"):
        assert "&lt;script&gt;x" in admin_client.get(url).text


def test_a_group_shows_its_domain_its_racks_and_its_ideal_tier(api, admin_client):
    topology = api.get("/api/v1/pod-groups/default/secret/").json()["topology"]
    assert (topology["domain"]["name"], topology["lowest_domains"]) == ("x", ["a", "b"])
    assert "Its ideal is one rack." in admin_client.get("/pod-groups/default/secret/").text


def test_a_wait_for_a_rack_has_its_figures(api, admin_client):
    domains = api.get("/api/v1/pod-groups/default/waits/").json()["cause"]["domains"]
    assert domains["closest"][0] == {"name": "a", "now": 1, "when_empty": 2}
    assert 'id="domains"' in admin_client.get("/pod-groups/default/waits/").text


@pytest.mark.parametrize("asked", ["highest_tier=Rack", "topology=hard&highest_tier=1"])
def test_would_it_start_takes_a_hard_limit_by_name_or_number(api, asked):
    fit = api.get(f"{FIT}&{asked}").json()
    assert (fit["answer"], fit["why"]["code"]) == ("later", "NoDomainFits")


def test_and_says_in_which_domain_it_would(api):
    assert api.get(f"{FIT}&topology=soft").json()["domain"]["name"] == "x"


@pytest.mark.parametrize(
    ("asked", "said"),
    [("highest_tier=row", "use one of 1 (rack), 2 (block)"), ("topology=hard", "give the limit")],
)
def test_a_limit_that_means_nothing_is_refused(api, asked, said):
    assert said in api.get(f"{FIT}&{asked}").json()["highest_tier"][0]


def test_a_replay_of_history_keeps_the_domains_and_each_jobs_topology(api, site):
    site.finish("secret").wait(60).finish("waits")
    number = api.post("/api/v1/replays/", {}, format="json").json()["id"]
    carry_out(number)
    closeness = api.get(f"/api/v1/replays/{number}/").json()["before"]["topology"]
    assert (closeness["gangs"], closeness["in_ideal_tier"]) == (2, 1)
