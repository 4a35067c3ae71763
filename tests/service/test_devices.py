"""Shared cards and claimed devices, as people see them."""

import re
import time

import pytest
import yaml
from django.db import connection
from django.test.utils import CaptureQueriesContext

from scheduler_core.admission.manifests import read_manifests
from scheduler_core.configuration import RECOMMENDED_CONFIGURATION
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU, VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER, VGPU_PERCENT
from scheduler_core.objects.units import listing, phrase
from scheduler_core.validation import validate
from tests.service.conftest import Site, client_of
from tests.service.people import person
from tests.service.test_replays import played
from tests.support.builders import HOUR, flatten, gang, node, queue
from tests.support.devices import (
    card_node,
    claim_gang,
    device_class,
    device_node,
    slices,
    template,
)
from tests.support.html import form_data, text_of
from vcweb.cli.tables import print_report
from vcweb.cluster.demo import Demo
from vcweb.mirror.models import PodGroup
from vcweb.mirror.upkeep import roll_up

CLASS = "deviceclass/gpu.nvidia.com"
MODEL = "nvidia.com/gpu.product"


def notebook(name, percent, team):
    return gang(name, queue=team, **slices(percent=percent))


def objects():
    """One card of `shared` is three quarters full, and one device of `claimed` is taken."""
    return [
        card_node("shared", 2, labels={MODEL: "A10"}),
        card_node("resting", labels={MODEL: "A10"}, cordoned=True),
        device_node("claimed", 2, labels={MODEL: "H100"}),
        device_class("gpu.nvidia.com"),
        Kind.CLAIM_TEMPLATE.document("default/one", spec=ONE),
        queue("ours", capability={VGPU_MEMORY: 40000}),
        queue("theirs"),
        notebook("mine", 25, "ours"),
        notebook("secret-a", 25, "theirs"),
        notebook("secret-b", 25, "theirs"),
        claim_gang("secret-train", queue="theirs"),
    ]


ONE = template(gpu={"deviceClassName": "gpu.nvidia.com"})["spec"]


@pytest.fixture
def site(db):
    with Site(objects(), conf=RECOMMENDED_CONFIGURATION).serving() as site:
        yield site


def fit(api, **size):
    return api.get("/api/v1/fit/", {"queue": "theirs", "pods": 1} | size).json()


def test_a_node_shows_each_card_and_device_with_who_holds_what(api, admin_client):
    cards = api.get("/api/v1/nodes/shared/").json()["devices"]
    used, empty = sorted(cards, key=lambda card: card["free"])
    assert (used["free"], empty["free"], empty["holders"]) == (0.25, 1, [])
    assert [(each["group"], each["gpus"], each["memory"]) for each in used["holders"]] == [
        (f"default/{name}", 0.25, 6144) for name in ("mine", "secret-a", "secret-b")
    ]
    page = admin_client.get("/nodes/shared/")
    assert "0.25 18,432 of 24,576 0 of 100 3 of 10 0.25 mine-w-0 in default" in text_of(
        page, "cards"
    )
    assert "vgpu" not in text_of(page)
    devices = text_of(admin_client.get("/nodes/claimed/"), "devices")
    assert (
        "Claimed 1 GPU secret-train-w-0 in default, queue theirs, claim secret-train-w-0-one"
        in devices
    )
    assert "Free 1 GPU" in devices


def test_other_teams_holders_are_added_up_under_their_queue(site, client, django_user_model):
    client.force_login(member := person(django_user_model, "member"))
    api = client_of(member)
    for name in ("shared", "claimed"):
        assert "secret" not in client.get(f"/nodes/{name}/").text
        assert "secret" not in api.get(f"/api/v1/nodes/{name}/").text
    cards = api.get("/api/v1/nodes/shared/").json()["devices"]
    holders = (each for card in cards for each in card["holders"])
    assert [(h["queue"], h["namespace"], h["pod"], h["gpus"], h["slices"]) for h in holders] == [
        ("ours", "default", "mine-w-0", 0.25, 1),
        ("theirs", None, None, 0.5, 2),
    ]


def test_a_claim_that_no_pod_runs_on_is_named_only_to_those_who_see_everything(
    site, api, django_user_model
):
    result = {"request": "gpu", "driver": "gpu.nvidia.com", "pool": "claimed", "device": "gpu-1"}
    site.add(Kind.RESOURCE_CLAIM.document("secret-lab/secret-kept", spec=ONE["spec"]))
    status = {"allocation": {"devices": {"results": [result]}}}
    site.patch(Kind.RESOURCE_CLAIM, "secret-lab/secret-kept", status=status)
    assert "secret-kept" in api.get("/api/v1/nodes/claimed/").text
    member = client_of(person(django_user_model, "member"))
    assert "secret" not in member.get("/api/v1/nodes/claimed/").text


def test_lists_of_nodes_do_not_read_the_devices(api, admin_client):
    with CaptureQueriesContext(connection) as queries:
        assert "devices" not in api.get("/api/v1/nodes/").json()["results"][0]
        for address in ("/nodes/", "/capacity/", "/api/v1/map/"):
            assert admin_client.get(address).status_code == 200
    assert not [each for each in queries if '"devices"' in each["sql"]]


def test_capacity_shows_free_parts_of_cards_as_fragmentation(site, api, admin_client):
    site.add(notebook("large", 50, "theirs"), notebook("last", 1, "ours")).finish("last", "mine")
    page = admin_client.get("/capacity/", {"resource": GPU})
    assert "Fragmented: parts of cards 1 " in text_of(page, "idle")
    assert "Another 1 GPU is free in parts" in text_of(page, "in-parts")
    buckets = api.get("/api/v1/fragmentation/", {"resource": GPU}).json()["results"]
    assert [(each["pool"], each["free"]) for each in buckets] == [("A10", 0), ("H100", 1)]


@pytest.mark.parametrize(
    ("size", "answer"),
    [
        ({"gpus": "0.25", "pods": 5}, "yes"),
        ({"gpus": "250m", "pods": 6}, "later"),
        ({"gpus": "0.6", "pods": 2}, "later"),
        ({"gpus": "0.5", "gpu_model": "H100"}, "never"),
        ({"gpus": "1", "gpu_model": "A10"}, "yes"),
        ({"gpus": "2", "gpu_model": "A10"}, "later"),
        ({"gpus": "1", "gpu_model": "H100"}, "yes"),
        ({"gpus": "2", "node_selector": f"{MODEL}=H100"}, "later"),
        ({"gpus": "3", "gpu_model": "H100"}, "never"),
        ({"other": f"{CLASS}=1"}, "yes"),
        ({"other": f"{CLASS}=1", "pods": 2}, "later"),
        ({"other": f"{CLASS}=99"}, "never"),
        ({"other": "deviceclass/missing=1"}, "never"),
    ],
    ids=str,
)
def test_a_size_is_tried_card_by_card_and_device_by_device(api, size, answer):
    assert fit(api, **size)["answer"] == answer


def test_the_answer_says_how_the_gpus_were_asked_for(site, api, admin_client):
    assert fit(api, gpus="0.25")["gpu_request"] == {VGPU_NUMBER: 1, VGPU_PERCENT: 25}
    assert fit(api, gpus=2)["gpu_request"] == {VGPU_NUMBER: 2, VGPU_PERCENT: 100, VGPU_CORES: 100}
    page = admin_client.get("/fit/", {"queue": "ours", "pods": 1, "gpus": 1, "gpu_model": "H100"})
    assert "ask for a claim on 1 gpu.nvidia.com device." in text_of(page, "answer")
    site.add(node("plain", gpu=2))
    assert fit(api, gpus=2)["gpu_request"] == {GPU: 2}


def test_a_fraction_that_no_pod_could_ask_for_is_refused_with_the_reason(api):
    assert "use 1, 2, or less than 1" in fit(api, gpus="1.5")["gpus"][0]
    assert "hundredths" in fit(api, gpus="0.125")["gpus"][0]
    assert "only one of the two" in fit(api, gpus="0.5", other=f"{VGPU_MEMORY}=100")["gpus"][0]


def test_the_narrower_keys_show_only_where_a_queue_names_them(site, admin_client):
    for address in (
        "/",
        "/capacity/",
        "/nodes/",
        "/usage/",
        "/queues/theirs/",
        "/queues/theirs/edit/",
    ):
        text = text_of(admin_client.get(address))
        assert "GPUs" in text
        assert not re.search("vgpu|deviceclass", text), address
    page = admin_client.get("/queues/ours/")
    assert f"{VGPU_MEMORY} 6,144 –" in text_of(page)


def test_a_queue_takes_fractions_and_the_narrower_keys_without_doubts(api, admin_client):
    edit = {"capability": {GPU: "2.5", CLASS: "1", VGPU_MEMORY: "9000"}}
    reply = api.patch("/api/v1/queues/theirs/", edit, format="json")
    assert (reply.status_code, reply.json()["warnings"]) == (200, [])
    typed = form_data(admin_client.get("/queues/theirs/edit/"))
    typed |= {f"capability.{GPU}": "0.75", f"capability.{CLASS}": "2"}
    assert admin_client.post("/queues/theirs/edit/", typed).status_code == 302
    slip = api.patch(
        "/api/v1/queues/ours/", {"guarantee": {"volcano.sh/vgpu-core": "1"}}, format="json"
    )
    assert f"did you mean {VGPU_CORES}?" in slip.json()["warnings"][0]


def test_usage_budgets_and_metrics_count_fractions(site, api):
    api.patch("/api/v1/queues/ours/", {"budget": {"hours": {GPU: 10}}}, format="json")
    site.settle().wait(HOUR).wait(60)
    budget = api.get("/api/v1/queues/ours/").json()["status"]["budget"]
    assert budget["resources"][GPU]["spent"] == pytest.approx(0.25, abs=0.03)
    roll_up()
    days = {"queue": "ours", "since": "2027-01-01", "until": "2027-02-01"}
    (gpus,) = api.get("/api/v1/usage/", days | {"resource": GPU}).json()["results"]
    assert gpus["hours"] == pytest.approx(0.25, abs=0.01)
    (memory,) = api.get("/api/v1/usage/", days | {"resource": VGPU_MEMORY}).json()["results"]
    assert memory["borrowed"] == 0 < memory["hours"]
    metrics, allocated = api.get("/metrics").text, "volcano_queue_allocated_scalar_resources"
    assert f'{allocated}{{queue_name="ours",resource="{GPU}"}} 250.0' in metrics
    assert f'{allocated}{{queue_name="theirs",resource="{CLASS}"}} 1000.0' in metrics
    assert f'vcweb_idle{{reason="parts of cards",resource="{GPU}"}} 0.25' in metrics


def test_room_that_awaits_devices_is_said_to_be_promised(site, admin_client):
    held = {"shared": {GPU: 0.25, VGPU_NUMBER: 1}}
    PodGroup.objects.filter(name="mine").update(cause_code="AwaitingDevices", held_room=held)
    text = text_of(admin_client.get("/pod-groups/default/mine/"))
    assert "It is promised: nothing else may take it. Node Held shared 0.25 GPUs " in text


def test_a_quarter_of_a_card_is_not_rounded_away():
    assert [phrase(GPU, n) for n in (1, 12.25, 40 / 3)] == ["1 GPU", "12.25 GPUs", "13.3 GPUs"]
    assert listing({GPU: 0.5, VGPU_NUMBER: 2, "cpu": 1}) == "0.5 GPUs, 1 core"


def test_history_with_slices_and_claims_replays_as_gpus_and_says_so(site, api, admin_client):
    site.wait(HOUR).finish("mine", "secret-a", "secret-b", "secret-train")
    replay = played(api)
    assert (replay["before"]["overall"]["finished"], replay["before"]["never_started"]) == (4, {})
    assert replay["before"]["overall"]["hours"] == pytest.approx(1.75, abs=0.01)
    assert any("which 4 jobs had, count only as GPUs" in note for note in replay["notes"])
    assert "0.25" in text_of(admin_client.get(f"/replays/{replay['id']}/"))


def test_simulate_lists_a_narrower_key_only_for_the_queue_that_it_limits(site, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    print_report(site.report, site.state)
    (line,) = (each for each in capsys.readouterr().out.splitlines() if "vgpu" in each)
    assert [word for word in line.split() if word.isascii()][1:3] == ["-", "6,144"]


def test_manifests_with_cards_and_claims_load_without_warnings(tmp_path):
    data = yaml.safe_dump_all(flatten(objects())).encode()
    assert validate("all.yaml", data).warnings == []
    assert Demo(tmp_path / "cluster.json", read_manifests("all.yaml", data)).notes == []


def test_a_demo_that_was_saved_before_it_had_notebooks_goes_on_without_them(tmp_path):
    (saved := tmp_path / "cluster.json").write_text(
        '{"format": 1, "workload": true, "objects": []}'
    )
    (demo := Demo(saved, [])).step(time.time())
    assert demo.cluster.items(Kind.JOB) == []
