import gzip
import json
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone
from plotly.graph_objects import Figure

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from tests.service.conftest import Site
from tests.support.builders import conf, factor, gang, job, node, nodes, queue, taint, task
from vcweb.dashboard.charts import Bullet, shared_axis
from vcweb.mirror.models import ClusterStatus

LISTS = ["/", "/jobs/", "/capacity/", "/queues/default/", "/pod-groups/", "/nodes/"]
LISTS += ["/usage/", "/changes/"]


def traces(figure):
    return {trace["name"]: trace for trace in figure["data"]}


def words(page):
    return {each.queue.name: each.word.text for each in page.context["queues"]}


def test_segments_stack_without_overlap_and_unlimited_has_no_bracket():
    drawn = traces(shared_axis([Bullet("q", GPU, allocated=10, inqueue=4, pending=1, deserved=6)]))
    spans = [
        (drawn[n]["base"], drawn[n]["x"]) for n in ("Allocated", "Borrowed", "Inqueue", "Pending")
    ]
    assert spans == [([0], [6]), ([6], [4]), ([10], [4]), ([14], [1])]
    assert (drawn["Deserved"]["x"][0], drawn["Capability"]["x"]) == (6, [])


def test_a_huge_demand_or_capability_is_clipped_and_labelled():
    figure = shared_axis([Bullet("q", GPU, allocated=10, inqueue=0, pending=990, capability=5000)])
    assert figure["layout"]["xaxis"]["range"][1] < 12
    assert figure["layout"]["annotations"][0]["text"] == "wants 1,000, cap 5,000 →"


def test_memory_is_drawn_in_gib():
    figure = shared_axis([Bullet("q", "memory", allocated=3 * 2**30, inqueue=0)])
    assert traces(figure)["Allocated"]["x"] == [3]


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("/", "chart"),
        ("/queues/ml/", "chart"),
        ("/capacity/", "histogram"),
        ("/queues/ml/", "history"),
    ],
)
def test_plotly_accepts_every_figure(admin_client, site, url, name):
    figure = admin_client.get(url).context[name]
    assert Figure(figure["data"], figure["layout"]).data


def test_the_overview_opens_on_the_contended_resource_and_gives_each_queue_a_word(admin_client, db):
    Site(
        nodes(2, gpu=8),
        [
            queue("over"),
            queue("under"),
            queue("full", capability={"gpu": 2}),
            queue("shut", state="Closed"),
        ],
        [gang("a", 7, queue="over", on="n1", gpu=1), gang("b", 3, queue="over", on="n2", gpu=1)],
        [gang("c", queue="under", gpu=6), gang("d", 3, minimum=1, queue="full", gpu=1)],
    )
    page = admin_client.get("/")
    assert page.context["resource"] == GPU
    expected = {"over": "Borrowing", "under": "Starved", "full": "At limit", "shut": "Closed"}
    assert words(page) == expected | {"default": "Idle"}
    assert "under has work waiting, and holds 0 GPUs while it deserves 6 GPUs" in page.text


def test_a_configuration_warning_and_a_job_that_can_never_fit_are_on_the_overview(admin_client, db):
    Site(node("n1", gpu=8), gang("huge", gpu=9), conf=factor("lots"))
    page = admin_client.get("/").text
    assert "overcommit-factor" in page
    assert "1 pod group can never fit" in page


def test_holders_come_largest_first(admin_client, db):
    Site(
        node("n1", gpu=16),
        [gang(name, gpu=gpus) for name, gpus in {"a": 2, "b": 10, "c": 3}.items()],
    )
    holders = admin_client.get("/queues/default/", {"resource": GPU}).context["holdings"].by_group
    assert [each.group[-1] for each in holders] == ["b", "c", "a"]


@pytest.mark.parametrize("configuration", [conf(), conf(without=["proportion", "overcommit"])])
@pytest.mark.parametrize("url", LISTS)
def test_an_empty_cluster_has_helpful_pages(admin_client, db, url, configuration):
    Site(conf=configuration)
    assert "empty" in admin_client.get(url).text


def test_before_the_first_session_the_page_says_so(admin_client):
    assert "Waiting for the first session" in admin_client.get("/").text


def test_old_figures_raise_a_banner(admin_client, site):
    ClusterStatus.objects.update(as_of=timezone.now())
    assert "These figures are" not in admin_client.get("/").text
    ClusterStatus.objects.update(as_of=timezone.now() - timedelta(minutes=5))
    assert "These figures are 5 min old" in admin_client.get("/").text


@pytest.mark.parametrize("url", LISTS)
def test_nonsense_in_the_url_breaks_no_page(admin_client, site, url):
    nonsense = dict.fromkeys(["resource", "page", "ordering", "phase", "state", "search"], "\"'%\0")
    assert admin_client.get(url, nonsense).status_code == 200


@pytest.mark.parametrize(
    "url", [*LISTS, "/pod-groups/default/g/", "/jobs/default/j/", "/queues/default/edit/"]
)
def test_the_clusters_text_stays_text(admin_client, db, url):
    evil = "<script>%{x}"
    pool = {"volcano.sh/nodegroup-name": evil}
    Site(
        node("n1", labels=pool, taints=[taint(evil)], **{f"a.io/{evil}": 1}),
        gang("g", cpu=1, spec={"nodeSelector": {evil: evil}}),
        job("j", task(evil), **{evil: evil}),
    )
    page = admin_client.get(url)
    assert page.status_code == 200
    assert evil not in page.text
    assert evil not in json.dumps([page.context.get(name) for name in ("chart", "histogram")])


@pytest.mark.parametrize("url", LISTS)
def test_a_page_takes_as_many_queries_however_large_the_cluster(admin_client, site, url):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            admin_client.get(url)
        return len(captured)

    def teams(numbers):
        return [
            [queue(f"q{i}"), gang(f"g{i}", cpu=1), job(f"j{i}", task("w", gpu=99))] for i in numbers
        ]

    site.add(teams(range(2)), gang("ghost", 0, minimum=1, cpu=1))
    few = queries()
    site.add(nodes(60, "m"), teams(range(2, 60)))
    assert queries() == few


def test_many_queues_are_paged_and_searchable(admin_client, site):
    site.add([queue(f"team-{i:02}") for i in range(40)])
    assert list(words(admin_client.get("/"))) == ["ml"]
    assert len(words(admin_client.get("/", {"idle": 1}))) == 25
    assert list(words(admin_client.get("/", {"search": "m-39"}))) == ["team-39"]


def test_queues_come_in_tree_order(admin_client, site):
    site.add(queue("a-child", parent="spare")).patch(Kind.QUEUE, "ml", spec={"parent": "gone"})
    rows = [(each.queue.name, each.depth) for each in admin_client.get("/").context["queues"]]
    assert rows == [("default", 0), ("ml", 0), ("spare", 0), ("a-child", 1)]


def test_plotly_is_served_locally_and_compressed(admin_client):
    reply = admin_client.get(reverse("plotly"), headers={"Accept-Encoding": "gzip"})
    assert b"plotly.js" in gzip.decompress(reply.getvalue())[:200]


def test_among_many_queues_parents_are_collapsed_and_only_leaves_are_compared(admin_client, site):
    teams = [queue(f"team-{i:02}", parent="org") for i in range(30)]
    site.add(queue("org"), teams, gang("loan", 12, minimum=1, queue="team-00", gpu=1))
    site.add(gang("wants", 4, queue="team-01", gpu=1))
    page = admin_client.get("/")
    assert list(words(page)) == ["ml", "org"]
    assert [(gap.queue, gap.amount) for gap in page.context["extremes"]] == [
        ("team-01", -4),
        ("team-00", 4),
    ]
    assert list(words(admin_client.get("/?open=org"))) == ["ml", "org", "team-00", "team-01"]
