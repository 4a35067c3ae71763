import json

import pytest
import yaml

from scheduler_core.admission.manifests import read_manifests
from scheduler_core.errors import InputError
from scheduler_core.objects.kinds import Kind
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.loading import load, moment_of
from tests.support.builders import NOW, node, pod_group, queue

OBJECTS = [node("n1"), pod_group("g")]
AS_YAML = yaml.safe_dump_all(OBJECTS)
AS_LIST = json.dumps({"apiVersion": "v1", "kind": "List", "items": OBJECTS}, indent="\t")


def manifests(*objects):
    return read_manifests("f.yaml", yaml.safe_dump_all(objects).encode())


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(f"---\n# nothing\n---\n{AS_YAML}---\n".encode(), id="empty documents"),
        pytest.param(AS_YAML.replace("\n", "\r\n").encode("utf-8-sig"), id="Notepad"),
        pytest.param(AS_YAML.encode("utf-16"), id="PowerShell"),
        pytest.param(AS_YAML.replace("'2027", "2027").replace("Z'", "Z").encode(), id="bare times"),
        pytest.param(AS_LIST.encode("utf-8-sig"), id="a JSON List"),
        pytest.param(AS_LIST.encode("utf-16"), id="the same from PowerShell"),
        pytest.param("\n".join(map(json.dumps, OBJECTS)).encode(), id="a JSON stream"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    assert [manifest.document for manifest in read_manifests("f", data)] == OBJECTS


BOMB = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1},' * 9}]\n" for i in range(1, 12))


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"kind: Pod\n\tname: x", "f: line 2: not valid YAML"),
        (b"\x89PNG\x00", "save the file as UTF-8"),
        (b"just words", "give it an apiVersion and a kind"),
        (b"{apiVersion: v1, kind: List, items: [3]}", "f, item 1: not a Kubernetes object"),
        (b"[" * 100_000, "nested over 100 deep"),
        (b"- " * 101 + b"x", "nested over 100 deep"),
        (b"kind: Pod\nspec: {}\nkind: Node", "line 3: the key kind is given twice"),
        (b"&a [*a]", "inside itself"),
        (BOMB.encode(), "aliases expand"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_the_place_and_the_fix(data, said):
    with pytest.raises(InputError, match=said):
        read_manifests("f", data)


def test_every_mistake_is_listed_with_its_document_and_field():
    wrong = manifests(node("n1", memory="8 GB"), queue("fine"), queue("q", capability={"cpu": -1}))
    with pytest.raises(InputError) as refusal:
        load(SimulatedCluster(), wrong)
    assert [line.partition(" is ")[0] for line in str(refusal.value).splitlines()] == [
        "f.yaml, document 3: Queue q: spec.capability.cpu: '-1'",
        "f.yaml, document 1: Node n1: status.allocatable.memory: '8 GB'",
    ]


def test_json_that_is_nested_too_deeply_is_refused():
    deep = json.dumps(queue("q", extra="HERE")).replace('"HERE"', "[" * 600 + "]" * 600)
    with pytest.raises(InputError, match="nested over 100 deep"):
        load(SimulatedCluster(), read_manifests("f", deep.encode()))


def test_a_malformed_object_printed_from_a_cluster_is_kept():
    printed = pod_group("g", reserves={"cpu": "1e1.5"})
    printed["metadata"]["resourceVersion"] = "7"
    load(cluster := SimulatedCluster(), manifests(printed))
    assert len(cluster.items(Kind.POD_GROUP)) == 1


def test_a_later_document_changes_an_earlier_and_other_kinds_are_noted():
    service = {"apiVersion": "v1", "kind": "Service"}
    notes = load(
        cluster := SimulatedCluster(),
        manifests(queue("q", weight=2), queue("q", priority=1), service),
    )
    assert cluster.get(Kind.QUEUE, "q")["spec"] == {"weight": 2, "priority": 1}
    assert "given twice" in notes[0]
    assert notes[1:] == ["Skipped 1 object of the kind Service (v1)."]


def test_a_dump_is_simulated_at_its_own_time():
    dump = [pod_group("old", age=100), pod_group("new", age=10)]
    assert moment_of(manifests(*dump), otherwise=0) == NOW - 10
    assert moment_of(manifests(*dump, Kind.POD_GROUP.document("default/g")), otherwise=0) == 0


def test_a_misspelt_field_is_warned_of():
    (note,) = load(SimulatedCluster(), manifests(queue("q", capabilty={})))
    assert note.endswith("did you mean capability?")


@pytest.mark.parametrize(
    ("limit", "data", "said"),
    [
        ("LARGEST_YAML", b"a: 1\nb: 2\nc: 3\n", "larger than .* or give it as valid JSON"),
        ("MOST_YAML_VALUES", b"- 1\n" * 20, "over 10 values"),
        ("MOST_JSON_VALUES", b"[" + b"{}," * 20 + b"1]", "over 10 values"),
    ],
)
def test_a_file_that_would_take_too_much_memory_is_refused(monkeypatch, limit, data, said):
    monkeypatch.setattr(f"scheduler_core.admission.documents.{limit}", 10)
    with pytest.raises(InputError, match=said):
        read_manifests("f", data)
