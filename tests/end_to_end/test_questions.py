"""What people come to the dashboard to do, each within its clicks from the landing page."""

import re

import pytest
import yaml
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.browser import signed_in
from tests.support.builders import conf, flatten, gang, node, nodes, pod_group, queue
from tests.support.processes import eventually, server


def cluster():
    """ml has reclaimed one GPU from vision, which still borrows; and ml's next job waits."""
    owned = {"labels": {"vcweb/owner": "ann"}}
    objects = [
        [nodes(2, gpu=8), node("off", gpu=8, cordoned=True)],
        [queue("ml", capability={"gpu": 6}), queue("vision"), queue("old"), queue("slow")],
        gang("sweep", 14, minimum=1, queue="vision", on=["n1"] * 8 + ["n2"] * 6, gpu=1, **owned),
        [gang("train", 3, queue="ml", age=9, gpu=1), gang("next", 4, queue="ml", gpu=1)],
        [gang("last", queue="old", cpu=1), pod_group("ghost", queue="slow", reserves={"cpu": 5})],
    ]
    for each in flatten(objects):
        each["metadata"].pop("creationTimestamp", None)
        yield each | (
            {"spec": each["spec"] | {"priorityClassName": "high"}}
            if each["metadata"]["name"] == "train"
            else {}
        )
    yield {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "high"},
        "value": 9,
    }


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions")
    (folder / "cluster.yaml").write_text(yaml.safe_dump_all(cluster()))
    (folder / "conf").write_bytes(conf("enqueue, allocate, reclaim"))
    flags = "-f", folder / "cluster.yaml", "--scheduler-conf", folder / "conf"
    with server(folder, "demo", *flags) as running, signed_in(running) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        expect(page.get_by_role("heading", name="Evictions")).to_be_visible(timeout=30_000)
        yield running, page


class Visit:
    """Fails at the click that is one too many."""

    def __init__(self, demo, clicks):
        running, self.page = demo
        self._left = clicks
        self.page.goto(running.url)

    def click(self, name, role="link", within="body"):
        assert self._left > 0, f"{name} is one click too many"
        self._left -= 1
        self.page.locator(within).get_by_role(role, name=name, exact=True).first.click()
        return self

    def type(self, **values):
        for label, value in values.items():
            self.page.get_by_label(label.replace("_", " "), exact=True).fill(value)
        return self

    def shows(self, where, pattern):
        expect(self.page.locator(where).first).to_contain_text(
            re.compile(pattern, re.S), timeout=30_000
        )
        return self


def a_queue(demo, name, clicks=1):
    return Visit(demo, clicks).click(name, within=".bullets")


def test_why_is_my_job_waiting_and_when_will_it_start(demo):
    visit = (
        Visit(demo, 1).click("next").shows("#why", r"Wait Needs 4 GPUs.*may hold 6 GPUs.*3 left")
    )
    visit.shows("#in-the-way", "train PodGroup in default").shows(
        "#when", "number 1 in its queue.*1 job of its size"
    )


def test_who_evicted_me(demo):
    visit = Visit(demo, 2).type(**{"Find a queue, job or pod": "sweep"})
    visit.page.keyboard.press("Enter")
    visit.click("sweep").shows(
        "#timeline", "Lost 1 pod, by reclaim, for PodGroup default/train in queue ml"
    )


def test_would_this_size_start_now(demo):
    visit = Visit(demo, 3).click("Would it start?").type(Queue="ml", Pods="7", GPUs="1")
    visit.click("Ask", "button").shows("#answer", "Never").shows("#why", "may hold 6 GPUs")


def test_who_is_using_our_quota_and_what_could_we_lose(demo):
    visit = a_queue(demo, "vision").shows("#holders", r"its 13 GPUs.*ann\s+vision\s+13")
    visit.shows("#at-risk", "3 GPUs of that are above").shows(
        "#holders", r"sweep PodGroup in default\s+Exposed"
    )


def test_why_is_our_share_this_size(demo):
    a_queue(demo, "ml", 2).shows("#share", r"16 × 1/5 = 3.2 by weight, plus 2.8 of the")


def test_is_all_healthy_and_fair(demo):
    visit = (
        Visit(demo, 0)
        .shows("[data-queue=vision]", "Borrowing")
        .shows("[data-queue=ml]", "At limit")
    )
    visit.shows("#age", r"\d s ago")


def test_why_do_gpus_idle_and_what_is_clogging_admission(demo):
    visit = Visit(demo, 1).click("Capacity").shows("#idle", r"Why 8 GPUs stand idle.*Unusable\s*8")
    visit.shows("#reservations", r"ghost PodGroup in default\s+No pods\s+slow")


def test_add_and_retire_a_team(demo):
    Visit(demo, 4).click("New queue").type(Name="new").click("Save to the cluster", "button").shows(
        "h1", "new"
    )
    a_queue(demo, "old", 4).click("Close").click("Close", "button").shows("#remaining", "1 Running")


def test_change_a_capability_and_find_and_revert_the_change(demo):
    visit = a_queue(demo, "ml", 4).click("Edit").type(GPUs_capability="7", Reason="a deadline")
    visit.click("Preview", "button").shows("#preview", "Would start: PodGroup default/next")
    visit.click("Save to the cluster", "button").shows("#confirmed", "in effect").shows(
        "#holders", "7 GPUs"
    )
    visit = Visit(demo, 2).click("Changes").shows("tbody tr", r"admin.*gpu 6 → 7.*a deadline")
    visit.click("Revert", "button").shows("tbody tr", "gpu 7 → 6")


def test_what_did_we_use_last_month(demo):
    def downloaded():
        visit = Visit(demo, 3).click("Usage")
        with visit.page.expect_download() as download:
            visit.click("CSV", "button")
        return re.search(r"vision,ann,nvidia.com/gpu,0\.\d+", download.value.path().read_text())

    assert eventually(downloaded, 120)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_no_serious_violation(demo, scheme):
    running, page = demo
    page.emulate_media(color_scheme=scheme)
    paths = ["", "capacity/", "queues/vision/", "queues/ml/edit/", "jobs/", "pod-groups/", "nodes/"]
    paths += [
        "pod-groups/default/sweep/",
        *("usage/", "nodes/n1/", "password/", "queues/old/", "pod-groups/default/next/hold/"),
        *("changes/", "nodes/?map=queue&pod_group=default/sweep", "nodes/?map=table"),
        "tokens/",
        "search/?q=e",
        "fit/?queue=ml&pods=9&gpus=1",
    ]
    found = []
    for path in paths:
        page.goto(f"{running.url}/{path}")
        violations = Axe().run(page).response["violations"]
        found += [
            (path, v["id"], v["nodes"][0]["html"])
            for v in violations
            if v["impact"] in ("serious", "critical")
        ]
    assert found == []
