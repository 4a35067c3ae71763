import pytest
from playwright.sync_api import expect

from tests.support.browser import signed_in
from tests.support.builders import gang, nodes, queue
from tests.support.processes import eventually, server


def drawn(page, trace):
    """The total length of one kind of bar, as Plotly has it."""
    traces = page.evaluate("document.getElementById('chart').data")
    return sum(next(each["x"] for each in traces if each["name"] == trace))


def test_raising_a_capability_in_the_admin_binds_more_pods_and_moves_the_chart(plane, serve):
    capped = queue("ml", capability={"gpu": 2})
    plane.add(nodes(2, gpu=4), capped, gang("train", 8, minimum=1, queue="ml", gpu=1))
    with serve() as running, signed_in(running) as overview:
        eventually(lambda: len(plane.bound()) == 2 == drawn(overview, "Allocated"))
        overview.evaluate("window.neverReloaded = true")

        admin = overview.context.new_page()
        admin.goto(f"{running.url}/admin/")
        admin.get_by_role("link", name="Queues", exact=True).click()
        admin.get_by_role("link", name="ml", exact=True).click()
        admin.get_by_label("GPUs capability").fill("6")
        admin.get_by_role("button", name="Save").click()
        expect(admin.get_by_text("was saved to the cluster")).to_be_visible()

        overview.bring_to_front()
        eventually(lambda: len(plane.bound()) == 6 == drawn(overview, "Allocated"))
        expect(overview.locator("[data-queue=ml] [data-label=Capability]")).to_have_text("6")
        assert overview.evaluate("window.neverReloaded")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with server(tmp_path_factory.mktemp("demo"), "demo") as running:
        yield running


def test_no_page_is_wider_than_a_phone(demo):
    with signed_in(demo) as page:
        page.set_viewport_size({"width": 390, "height": 800})
        for path in (
            "",
            "capacity/",
            "queues/llm/",
            "queues/llm/edit/",
            "jobs/",
            "pod-groups/",
            *("nodes/", "nodes/l4-01/", "changes/", "usage/"),
        ):
            page.goto(f"{demo.url}/{path}")
            assert page.evaluate("document.documentElement.scrollWidth") == 390, path


def test_a_refresh_keeps_the_focus_even_as_another_link_to_the_same_page_goes(demo):
    with signed_in(demo) as page:
        link = page.locator("[data-queue=speech] a")
        page.evaluate("""() => {
            const live = document.getElementById("live");
            live.insertAdjacentHTML("afterbegin", '<a href="/queues/speech/">A notice</a>');
            live.querySelector("[data-queue=speech] a").focus();
            live.dataset.old = "";
        }""")
        expect(page.locator("#live[data-old]")).to_have_count(0, timeout=30_000)
        expect(link).to_be_focused()


def test_the_chart_follows_the_theme(demo):
    with signed_in(demo) as page:
        colour = "document.getElementById('chart').layout.font.color"
        light = page.evaluate(colour)
        page.emulate_media(color_scheme="dark")
        assert eventually(lambda: page.evaluate(colour) != light)


def test_the_api_docs_work_without_the_internet(demo):
    with signed_in(demo) as page:
        page.goto(f"{demo.url}/api/docs/")
        expect(page.get_by_text("/api/v1/cluster/")).to_be_visible(timeout=30_000)
