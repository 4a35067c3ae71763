"""Work goes by the name under which it was submitted, and can be found while it has history."""

import re

import pytest

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.simulation.workloads import expand
from tests.service.conftest import Site
from tests.service.people import person, two_teams
from tests.support.builders import gang, job, node, pod, queue, task, workload
from tests.support.eviction import RECLAIM
from tests.support.html import text_of

pytestmark = pytest.mark.django_db


def deploy(site, kind, *about, **options):
    expand(site.cluster, kind, site.cluster.create(kind, workload(kind, *about, **options)))
    return site.settle()


@pytest.fixture
def read(admin_client):
    return lambda url, element="main", **query: text_of(admin_client.get(url, query), element)


@pytest.mark.parametrize("kind", [Kind.DEPLOYMENT, Kind.STATEFUL_SET, Kind.BATCH_JOB])
def test_a_workload_is_listed_and_explained_under_its_own_kind_and_name(admin_client, read, kind):
    deploy(Site(node("n1", gpu=1)), kind, "web", 2, gpu=1)
    for url in ("/", "/pod-groups/", "/queues/default/", "/nodes/n1/"):
        assert f"web {kind.title} in default" in read(url)
        assert "podgroup-" not in read(url)
    why = admin_client.get("/api/v1/pod-groups/default/web/explanation/").json()
    assert (why["workload"], f"{kind.title} default/web" in why["text"]) == (
        f"{kind.title}/web",
        True,
    )


def test_a_plain_pod_is_found_after_it_was_evicted(admin_client, read):
    notebook = pod("notebook", gpu=8, annotations={"scheduling.volcano.sh/queue-name": "a"})
    site = Site(node("n1", gpu=8), queue("a"), queue("b"), notebook, conf=RECLAIM)
    site.add(gang("owner", queue="b", gpu=4)).wait(60)
    assert "Gone from the cluster notebook Pod in default" in read("/search/", q="noteb")
    (key,) = admin_client.get("/api/v1/search/?q=notebook").json()["gone"]
    page = read(f"/pod-groups/{key}/")
    assert page.count("Pod default/notebook Gone") == 1
    assert "Evicted whole, by reclaim, for PodGroup default/owner" in page


def test_a_job_is_found_by_a_pod_that_has_gone_and_keeps_its_page(admin_client, read):
    site = Site(node("n1"), job("train", task("worker", cpu=1)))
    assert re.fullmatch(
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", site.report.jobs["default/train"].uid
    )
    site.delete(Kind.JOB, "default/train").wait(60)
    assert "train Job in default" in read("/search/", q="train-worker-0")
    assert "Job default/train Gone" in text_of(
        admin_client.get("/jobs/default/train/", follow=True)
    )


def test_search_and_the_holders_lead_to_the_rest(admin_client, read):
    Site(node("n1", gpu=30), [gang(f"run{number:02}", gpu=1) for number in range(30)])
    assert read("/search/", q="run").endswith("Show all 30")
    assert read("/search/", q="run", kind="pod_groups").count("PodGroup in") == 30
    page = admin_client.get("/queues/default/", {"resource": GPU}).text
    assert 'all=1">All the rest</a>' in page
    assert read("/queues/default/", "holders", resource=GPU, all=1).count("PodGroup in") == 30


def test_a_members_waiting_work_has_their_own_first_and_jobs_without_pods(
    client, django_user_model
):
    older = [gang(f"old{number}", queue="ours", gpu=8, age=99) for number in range(20)]
    mine = gang("my-run", queue="ours", gpu=8, labels={"vcweb/owner": "member"})
    claim = [{"mountPath": "/data", "volumeClaimName": "absent"}]
    stuck = job("stuck", task("w"), queue="ours", volumes=claim)
    Site(node("n1", gpu=8), queue("ours"), older, mine, stuck)
    client.force_login(person(django_user_model, "member"))
    said = text_of(client.get("/"), "waiting")
    assert said.index("my-run") < said.index("stuck Job") < said.index("old1")
    assert "1 without pods 20 waiting" in said
    assert re.findall(r"(\S+) PodGroup in", text_of(client.get("/?mine=1"), "waiting")) == [
        "my-run"
    ]


def test_a_member_gets_no_banner_about_another_teams_work(client, read, django_user_model):
    two_teams().add(gang("huge", queue="theirs", gpu=64))
    client.force_login(person(django_user_model, "member"))
    assert "can never fit" in read("/")
    assert "can never fit" not in text_of(client.get("/"))
