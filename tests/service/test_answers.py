import math

import pytest
from prometheus_client.parser import text_string_to_metric_families

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from tests.service.conftest import Site, client_of
from tests.support.builders import gang, node, nodes, pod_group, queue
from tests.support.eviction import HIGH, PRIORITIES
from tests.support.html import form_data
from vcweb.answers import previews
from vcweb.mirror.models import ClusterStatus
from vcweb.mirror.volcano import read_deserved


def get(api, path, **query):
    return api.get(f"/api/v1/{path}/", query).json()


def test_an_explanation_gives_the_verdict_its_sum_the_gates_and_who_is_in_the_way(api, site):
    site.add(gang("more", 3, queue="ml", gpu=1))
    why = get(api, "pod-groups/default/more/explanation")
    assert why["sums"] == {"limit": 4, "allocated": 4, "inqueue": 0, "elastic": 2, "queue": ""}
    assert why["text"].splitlines() == [
        "Wait: Needs 3 GPUs. Queue ml may hold 4 GPUs, its capability. It has 4 allocated "
        "(of which 2 elastic, not counted), 2 left.",
        "This is about PodGroup default/more, in queue ml.",
        "Gates: Queue open passed; Queue limit failed; Cluster overcommit not reached; "
        "Gang not reached; Node fit not reached; Share not reached.",
        "In the way: ml.",
        "  4 GPUs: PodGroup default/train",
        "It is about number 2 in its queue; a smaller job may pass it.",
    ]


@pytest.mark.parametrize(
    ("objects", "verdict"),
    [
        (gang("g", queue="ml", gpu=5), "change the job"),
        (gang("g", queue="missing", gpu=1), "change the job"),
        ([queue("shut", state="Closed"), gang("g", queue="shut", gpu=1)], "ask an operator"),
        ([queue("lost", parent="gone"), gang("g", queue="lost", gpu=1)], "ask an operator"),
        (gang("g", 2, gpu=8), "wait"),
    ],
)
def test_the_verdict_says_who_can_end_the_wait_in_the_api_and_on_the_pod(
    api, site, objects, verdict
):
    site.add(objects)
    assert get(api, "pod-groups/default/g")["cause"]["verdict"] == verdict
    assert site.pods("g")[0]["status"]["conditions"][0]["message"].startswith(verdict.capitalize())


def test_the_place_in_line_follows_the_scheduler_and_past_waits_are_of_like_jobs(admin_user, db):
    site = Site(node("n1", gpu=4), PRIORITIES, [gang(f"old{i}", gpu=4) for i in range(3)])
    site.wait(100).finish("old0").wait(200).finish("old1").add(
        gang("a", gpu=3), gang("b", gpu=3, **HIGH)
    )
    a, b = (get(client_of(admin_user), f"pod-groups/default/{name}/explanation") for name in "ab")
    assert (a["place_in_line"], b["place_in_line"]) == (2, 1)
    assert a["past_waits"] == {"jobs": 3, "median_s": 100, "p90_s": 260}


@pytest.mark.parametrize(
    ("size", "answer", "code"),
    [
        ({"queue": "spare", "pods": 2, "gpus": 4}, "yes", None),
        ({"queue": "spare", "pods": 2, "gpus": " 8 "}, "later", "Overcommit"),
        ({"queue": "ml", "pods": 1, "gpus": 5}, "never", "QueueCapability"),
        ({"queue": "spare", "pods": 1, "other": f"{GPU}=9"}, "never", "NeverFits"),
        (
            {"queue": "spare", "pods": 1, "cpu": 1, "node_selector": "pool=none"},
            "never",
            "NeverFits",
        ),
    ],
)
def test_a_size_starts_now_later_or_never(api, site, size, answer, code):
    found = get(api, "fit", **size)
    assert (found["answer"], found["why"] and found["why"]["code"]) == (answer, code)


def test_a_size_that_is_mistyped_is_refused_at_its_field(api):
    assert "64Gi" in get(api, "fit", queue="ml", pods=1, memory="64 GB")["memory"][0]


def preview(api, name, **edit):
    return api.post(f"/api/v1/queues/{name}/preview/", edit, format="json")


def test_a_preview_gives_the_figures_before_and_after_and_writes_nothing(api, site):
    objects = site.cluster.dump()
    effect = preview(api, "ml", capability={GPU: 10}).json()
    assert (effect["would_start"], effect["would_grow"]) == (["default/big"], ["default/train"])
    assert [effect["queues"]["ml"][side]["deserved"][GPU] for side in ("before", "after")] == [
        4,
        10,
    ]
    assert preview(api, "ml", capability={GPU: 3}).json()["would_stall"] == ["default/big"]
    assert site.cluster.dump() == objects
    assert [preview(api, "ml", weight=0).status_code, preview(api, "none").status_code] == [
        400,
        404,
    ]


def test_a_preview_names_the_jobs_that_a_smaller_share_exposes(api, site):
    site.add(gang("other", 16, minimum=1, queue="spare", gpu=1))
    assert preview(api, "spare", weight=99).json()["reclaimable"] == ["default/train"]


def test_a_preview_that_runs_out_of_time_says_so(api, monkeypatch):
    monkeypatch.setattr(previews, "DEADLINE_S", 0)
    assert preview(api, "ml", capability=None).status_code == 503


@pytest.mark.parametrize("url", ["/queues/ml/edit/", "/admin/mirror/queue/ml/change/"])
def test_the_form_previews_warns_of_gitops_and_then_saves_what_was_typed(admin_client, site, url):
    site.patch(Kind.QUEUE, "ml", metadata={"labels": {"kustomize.toolkit.fluxcd.io/name": "x"}})
    typed = {f"capability.{GPU}": "10", "reason": "a deadline", "_preview": ""}
    page = admin_client.post(url, form_data(admin_client.get(url)) | typed)
    assert all(
        said in page.text
        for said in ("Would start:</b> PodGroup default/big", "Flux manages", "kind: Queue")
    )
    assert site.settle().running == {"train": 4}
    admin_client.post(url, form_data(page))
    assert site.settle().running == {"train": 6, "big": 2}


def test_holders_add_up_to_allocated_by_owner_and_by_job_and_show_what_could_be_lost(api, site):
    safe = gang("safe", 2, queue="spare", gpu=1, annotations={"volcano.sh/preemptable": "false"})
    site.add(safe, gang("ann", 10, minimum=1, queue="spare", gpu=1, labels={"vcweb/owner": "ann"}))
    site.add(gang("w", 8, gpu=1))
    found = get(api, "queues/spare/holders", resource=GPU)
    assert [(each["owner"], each["allocated"]) for each in found["by_owner"]] == [
        ("ann", 10),
        ("default", 2),
    ]
    assert (found["allocated"], found["borrowed"]) == (12, 6)
    assert [each["exposed"] for each in found["by_group"]] == [True, False]


def test_idle_gpus_are_split_by_cause(db):
    cluster = (
        nodes(4, gpu=8),
        node("off", gpu=8, cordoned=True),
        queue("kept", guarantee={"gpu": 2}),
    )
    capped = queue("capped", capability={"gpu": 1}), gang("c", 4, minimum=1, queue="capped", gpu=1)
    busy = gang("busy", 4, on=["n1", "n2", "n3", "n4"], gpu=3)
    Site(*cluster, *capped, busy, gang("wide", gpu=6))
    idle = ClusterStatus.objects.get().idle[GPU]
    assert {reason: gpus for reason, gpus in idle.items() if gpus} == {
        "unusable": 8,
        "held": 5,
        "guaranteed": 2,
        "blocked": 3,
        "fragmented": 6,
        "unwanted": 3,
    }


def test_reservations_come_oldest_first_with_those_that_cannot_start_flagged(api, site):
    site.add(
        pod_group("ghost", reserves={"cpu": 1}, age=500),
        gang("huge", reserves=None, gpu=9, age=100),
    )
    listed = [(each["group"], each["flag"]) for each in get(api, "reservations")["results"]]
    assert listed == [("default/ghost", "No pods"), ("default/huge", "Can never fit")]


def test_search_finds_a_group_by_one_of_its_pods_and_after_it_has_gone(api, site):
    assert get(api, "search", q="train-w-5")["pod_groups"] == ["default/train"]
    site.delete(Kind.POD_GROUP, "default/big")
    assert get(api, "search", q=" BIG")["gone"] == ["default/big"]


def test_metrics_have_volcanos_names_and_units_and_our_own(api):
    text = api.get("/metrics", headers={"Accept": "text/plain"}).text
    families = text_string_to_metric_families(text)
    found = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert found["volcano_queue_allocated_milli_cpu", "ml"] == 4000
    assert found["volcano_queue_request_scalar_resources", "ml", GPU] == 10_000
    assert found["volcano_queue_capacity_memory_bytes", "ml"] == math.inf
    assert found["volcano_queue_pod_group_pending_count", "ml"] == 1
    assert found["vcweb_overcommit_budget", GPU] == 19.2
    assert found["vcweb_waiting_groups", "QueueCapability", "ml"] == 2
    assert read_deserved(text)["ml"] == {"cpu": 6, "memory": 0, GPU: 4}


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("usage/?resource=gpu", GPU),
        ("usage/csv/?queue=lm", "no queue lm"),
        ("fit/?queue=ml&pods=1&gpu=800", "what each pod needs"),
        ("fit/?queue=ml&pods=1&gpus=1&priority_class=hihg", "no PriorityClass hihg"),
        ("changes/?since=0001-01-01T00:00:00%2B10:00", "since"),
    ],
)
def test_a_slip_in_a_question_is_named_and_not_answered(api, path, named):
    reply = api.get(f"/api/v1/{path}")
    assert (reply.status_code, named in reply.text) == (400, True)


def test_a_preview_of_a_stale_version_is_refused(api):
    reply = api.post("/api/v1/queues/ml/preview/", {"version": "old.1"}, format="json")
    assert reply.status_code == 409


def test_a_group_is_not_in_its_own_way(api, site):
    site.add(gang("wide", 2, queue="spare", gpu=7))
    why = get(api, "pod-groups/default/wide/explanation")
    assert [holder["group"] for holder in why["holders"]] == ["default/train"]


def test_fragmentation_counts_nodes_by_what_they_have_free(api):
    buckets = get(api, "fragmentation", resource=GPU)["results"]
    assert sum(each["free"] * each["nodes"] for each in buckets) == 12
    assert sum(each["nodes"] for each in buckets) == 2


def test_an_inherited_capability_names_its_source(admin_client, site):
    site.add(queue("org", capability={"gpu": 2}), queue("team", parent="org"))
    assert "capability from org" in admin_client.get("/queues/team/").text
