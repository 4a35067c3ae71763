"""Edits and actions in Chromium, where a page can be stale, sent twice, or cut off."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import signed_in
from tests.support.processes import server


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with server(tmp_path_factory.mktemp("demo"), "demo") as running, signed_in(running) as page:
        yield running.url, page


def save(page, capability):
    page.get_by_label("GPUs capability", exact=True).fill(capability)
    page.get_by_role("button", name="Save to the cluster").dblclick()


def test_after_a_conflict_the_first_value_is_saved_and_a_double_click_saves_once(demo):
    url, page = demo
    with page.context.new_page() as other:
        for each in (page, other):
            each.goto(f"{url}/queues/speech/edit/")
        save(other, "4")
        expect(other.get_by_text("was saved to the cluster")).to_have_count(1)
    save(page, "16")
    expect(page.locator("#conflicts")).to_contain_text("12 → 4")
    save(page, "12")
    expect(page.locator(".bullets [data-label=Capability]").first).to_have_text(
        "12", timeout=30_000
    )
    page.goto(f"{url}/changes/?search=speech")
    expect(page.locator("tbody .differences")).to_contain_text(["4 → 12", "12 → 4"])


def test_a_waiting_job_is_held_and_released_from_its_page(demo):
    url, page = demo
    page.goto(f"{url}/jobs/?queue=vision&phase=Pending")
    page.locator("tbody th a").first.click()
    for verb, then in (("Hold", "Release"), ("Release", "Change priority")):
        page.get_by_role("link", name=verb, exact=True).click(timeout=30_000)
        page.get_by_label("Reason").fill("a check")
        page.get_by_role("button", name=verb).click()
        expect(page.get_by_role("link", name=then, exact=True)).to_be_visible(timeout=30_000)
    page.goto(f"{url}/changes/?kind=job")
    expect(page.locator("tbody .differences")).to_contain_text(["admin → unset", "unset → admin"])


def test_reloading_the_page_with_a_new_token_makes_no_other(demo):
    url, page = demo
    page.goto(f"{url}/tokens/")
    page.get_by_label("What is it for?").fill("ci")
    page.get_by_role("button", name="Create").click()
    expect(page.locator("#secret")).to_be_visible()
    page.reload()
    expect(page.get_by_role("button", name="Revoke")).to_have_count(1)


def test_the_age_badge_goes_stale_and_counts_on_when_the_server_is_gone(demo):
    url, signed = demo
    with signed.context.new_page() as page:
        page.clock.install()
        page.goto(f"{url}/nodes/")
        expect(page.locator("#age.stale")).to_have_count(0)
        page.route("**/nodes/", lambda route: route.abort())
        page.clock.run_for(2000)
        page.clock.fast_forward(120_000)
        expect(page.locator("#age.stale")).to_contain_text("2 min ago")
