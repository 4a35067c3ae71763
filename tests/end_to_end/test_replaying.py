import json

import pytest
import yaml
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from scheduler_core.simulation.cluster import RUN_SECONDS_KEY
from tests.support.browser import new_page, signed_in
from tests.support.builders import conf, flatten, gang, nodes, queue
from tests.support.processes import eventually, server, vcweb

HOSTILE = "</script><b>%{x}[red]"
TRACE = f"at;s;n;team\n0;3600;8;a\n0;3600;8;a\n1800;3600;8;{HOSTILE}\n"
COLUMNS = "--columns", "submit=at,duration=s,gpus=n,queue=team"


def serious(page):
    found = Axe().run(page).response["violations"]
    return [each["id"] for each in found if each["impact"] in ("serious", "critical")]


@pytest.fixture
def replay(tmp_path):
    (tmp_path / "nodes.yaml").write_text(yaml.safe_dump_all(nodes(2, gpu=8)))
    (tmp_path / "lend.conf").write_bytes(conf())
    (tmp_path / "reclaim.conf").write_bytes(conf("enqueue, allocate, reclaim"))
    both = [f"--scheduler-conf={tmp_path / name}.conf" for name in ("lend", "reclaim")]
    return lambda *flags, trace=TRACE: vcweb(
        "replay", "-", "-f", tmp_path / "nodes.yaml", *COLUMNS, *both, *flags, stdin=trace
    )


def test_json_is_alone_on_standard_output_and_has_each_configuration(replay):
    done = replay("-o", "json")
    result = json.loads(done.stdout)
    assert (result["jobs"], result["finished"], result["gpu_hours"]) == (3, 3, 24)
    assert (
        result["by_queue"][HOSTILE]["wait_s"]["max"]
        == result["by_size"]["8"]["wait_s"]["max"]
        == 1800
    )
    assert result["configurations"]["reclaim.conf"]["wait_s"]["max"] == 0
    assert "Added 2 queues with the weight 1" in done.stderr


def test_a_bad_row_stops_it_unless_it_is_told_to_go_on(replay):
    refused, skipped = (replay(*f, trace=f"{TRACE}9;soon;1;a\n") for f in ([], ["--skip-bad-rows"]))
    assert (refused.returncode, skipped.returncode) == (1, 0)
    assert "line 5: s 'soon' is no duration" in refused.stderr
    assert "skipped line 5" in skipped.stderr
    assert HOSTILE in skipped.stdout


def test_times_that_look_like_day_numbers_are_read_as_seconds_when_it_is_told_to(replay):
    trace = TRACE.splitlines()[0] + "\n40000.5;60;1;a\n40010.5;60;1;a\n"
    refused = replay(trace=trace)
    assert (refused.returncode, "give --submit-as-seconds" in refused.stderr) == (1, True)
    done = replay("--submit-as-seconds", "-o", "json", trace=trace)
    assert json.loads(done.stdout)["finished"] == 2


def test_a_report_compares_two_configurations_and_needs_no_other_file(replay, tmp_path):
    report = tmp_path / "report.html"
    assert replay("--report", report).returncode == 0
    with new_page() as page:
        asked, faults = [], []
        page.on("request", lambda sent: asked.append(sent.url))
        page.on("pageerror", faults.append)
        page.goto(report.as_uri())
        expect(page.locator(".chart .plot-container")).to_have_count(4)
        rows = page.locator("#outcome tbody tr")
        expect(rows).to_contain_text(["lend.conf", "reclaim.conf"])
        # Under reclaim it is the evicted job that waits, and for as long.
        expect(rows.locator("b")).to_have_text(["10.0 min", "10.0 min"])
        expect(rows.locator("[data-label=Evictions]")).to_have_text(["0", "1"])
        expect(page.get_by_role("heading", name=HOSTILE)).to_be_visible()
        assert (asked, faults, serious(page)) == ([report.as_uri()], [], [])


def test_an_operator_replays_recorded_history_under_an_edited_weight(tmp_path):
    runs = {RUN_SECONDS_KEY: "2"}
    jobs = [gang(f"{q}{n}", queue=q, gpu=1, annotations=runs) for q in "ab" for n in range(4)]
    objects = list(flatten([nodes(1, gpu=4), queue("a"), queue("b"), jobs]))
    for each in objects:
        each["metadata"].pop("creationTimestamp", None)
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump_all(objects))
    flags = "-f", tmp_path / "cluster.yaml", "--data-dir", tmp_path / "data"
    with server(tmp_path, "demo", *flags) as demo, signed_in(demo) as page:
        done = f"{demo.url}/api/v1/pod-groups/?phase=Completed"
        eventually(lambda: page.request.get(done).json()["count"] == 8)
        page.get_by_role("link", name="Replay").click()
        page.get_by_label("Weight of a").fill("3")
        assert serious(page) == []
        page.get_by_role("button", name="Replay").click()
        expect(page.get_by_role("heading", name="8 jobs on 4 GPUs")).to_be_visible(timeout=60_000)
        expect(page.locator(".chart .plot-container")).to_have_count(4)
        expect(page.get_by_text("Edited: a, weight 3.")).to_be_visible()
        result = page.request.get(f"{demo.url}/api/v1/replays/1/").json()
        deserved = [
            max(result[side]["curves"]["a"]["deserved"][:1]) for side in ("before", "after")
        ]
        assert (deserved, serious(page)) == ([2, 3], [])
