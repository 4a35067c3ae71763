"""What the webhook answers, on a simulated cluster."""

import json
from base64 import b64decode

import pytest
import yaml

from scheduler_core.admission.names import check_labels
from scheduler_core.admission.owners import owner_label_for
from scheduler_core.admission.schema import Findings
from scheduler_core.errors import UnavailableError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quotas import BUDGET_KEY, OWNER_LABEL
from scheduler_core.objects.wire import dig, merge_patch
from scheduler_core.objects.workload import QUEUE_KEY
from scheduler_core.validation import validate
from scheduler_core.webhook.request import Settings
from tests.support import builders as b
from tests.support.builders import gang, job, node, queue, task
from tests.support.quotas import only, owned_by
from tests.support.webhook import review_of
from tests.support.world import World
from vcweb.webhook.application import Application
from vcweb.webhook.cluster_view import WatchedCluster

CONTROLLER = "system:serviceaccount:kube-system:job-controller"
TRAIN = job("train", task("w", 2, gpu=1), queue="ml")


class Webhook:
    def __init__(self):
        queues = queue("org"), queue("ml", parent="org"), queue("shut", state="Closed")
        self.world = World(node("n1"), *queues, queue("theirs", notes=only("other")))
        self.view = WatchedCluster(self.world.cluster)
        self.stop_watching = self.world.cluster.watch(self.view.receive)
        settings = Settings(["vcweb"], OWNER_LABEL, ["system:serviceaccount:*"])
        self.application = Application(settings, self.view, lambda: True)

    def ask(self, path, *objects, **options):
        body = json.dumps(review_of(*objects, **options)).encode()
        return self.application.review(path, body).body["response"]

    def refusal(self, *objects, **options):
        return dig(self.ask("/validate", *objects, **options), "status", "message")

    def warnings(self, *objects, **options):
        response = self.ask("/validate", *objects, **options)
        assert response["allowed"]
        return response["warnings"]

    def mutated(self, new, *old, **options):
        new = json.loads(json.dumps(new))
        response = self.ask("/mutate", new, *old, **options)
        for step in json.loads(b64decode(response.get("patch", "W10="))):
            *above, last = step["path"].split("/")[1:]
            dig(new, *above)[last] = step["value"]
        return new


@pytest.fixture
def webhook():
    return Webhook()


def owner(holder):
    return dig(holder, "metadata", "labels", OWNER_LABEL)


@pytest.mark.parametrize(
    "mistaken",
    [
        job("j", task("w", 2, minimum=3)),
        b.cron_job("c", "every day"),
        b.job_flow("f", first=["missing"]),
        b.pod_group("g", reserves={"cpu": "lots"}),
        queue("q", capability={"memory": "5GB"}),
        queue("q", notes={BUDGET_KEY: "5000"}),
    ],
    ids=lambda document: document["kind"],
)
def test_it_refuses_what_validate_refuses_in_the_same_words(webhook, mistaken):
    (said,) = validate("file", yaml.safe_dump(mistaken).encode()).errors
    assert said.endswith(f": {webhook.refusal(mistaken)}")
    assert webhook.refusal(mistaken, user="vcweb") is None


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("absent", "does not exist"),
        ("shut", "is not open"),
        ("org", "has queues below it"),
        ("theirs", "may not use queue theirs. It may use default, ml."),
    ],
)
def test_it_refuses_a_queue_that_cannot_be_used_on_creation_and_when_that_changes(
    webhook, name, why
):
    moved = merge_patch(TRAIN, {"spec": {"queue": name}})
    assert why in webhook.refusal(moved)
    assert why in webhook.refusal(moved, TRAIN)
    assert why in webhook.refusal(b.pod_group("g", queue=name))
    assert webhook.refusal(merge_patch(moved, {"spec": {"minAvailable": 1}}), moved) is None
    assert why in webhook.warnings(b.cron_job("c", job_spec=moved["spec"]))[0]


def test_a_queue_that_the_watch_has_yet_to_show_is_asked_for(webhook):
    webhook.stop_watching()
    webhook.world.add(queue("new"))
    assert webhook.refusal(b.pod_group("g", queue="new")) is None


def test_while_the_cluster_does_not_answer_it_lets_the_object_through(webhook, monkeypatch):
    def down(kind):
        raise UnavailableError("the cluster does not answer")

    monkeypatch.setattr(webhook.world.cluster, "items", down)
    assert "does not answer" in webhook.warnings(b.pod_group("g", queue="absent"))[0]


def test_it_refuses_to_delete_a_queue_that_has_work_in_it_or_below_it(webhook):
    webhook.world.add(gang("g", queue="ml", cpu=1))
    assert "still has 1 pod group" in webhook.refusal(None, queue("org"))
    assert webhook.refusal(None, queue("shut")) is None
    webhook.world.finish("g")
    assert webhook.refusal(None, queue("ml")) is None


def test_an_old_mistake_stops_no_other_edit(webhook):
    old = job("j", task("w", 2, minimum=3))
    assert webhook.warnings(b.with_metadata(old, finalizers=[]), old) == []
    assert (
        "minAvailable" in webhook.warnings(merge_patch(old, {"spec": {"minAvailable": 1}}), old)[0]
    )


def test_an_edit_that_only_volcano_would_refuse_gets_a_warning(webhook):
    assert webhook.warnings(job("train", task("w", 5, gpu=1), queue="ml"), TRAIN) == []
    (warning,) = webhook.warnings(job("train", task("w", 2, gpu=8), queue="ml"), TRAIN)
    assert warning.startswith("spec.tasks: Volcano would refuse this edit")


def test_it_writes_volcanos_defaults_and_the_namespaces_queue(webhook):
    webhook.world.add(
        Kind.NAMESPACE.document("default", metadata={"annotations": {QUEUE_KEY: "ml"}})
    )
    spec = webhook.mutated(job("j", task("w", 2)))["spec"]
    assert (spec["schedulerName"], spec["queue"], spec["minAvailable"]) == ("volcano", "ml", 2)
    assert webhook.mutated(b.pod_group("g", queue="default"))["spec"]["queue"] == "ml"
    tree = {"volcano.sh/hierarchy": "eng/ml", "volcano.sh/hierarchy-weights": "2/3"}
    made = webhook.mutated(queue("q", notes=tree))
    assert made["spec"] == {"weight": 1, "reclaimable": True}
    assert list(made["metadata"]["annotations"].values()) == ["root/eng/ml", "1/2/3"]


def test_the_owner_of_a_new_job_and_of_its_pods_is_whoever_submits_it(webhook):
    forged = json.loads(json.dumps(b.with_metadata(TRAIN, **owned_by("bob"))))
    forged["spec"]["tasks"][0]["template"]["metadata"] = owned_by("bob")
    made = webhook.mutated(forged)
    assert (owner(made), owner(made["spec"]["tasks"][0]["template"])) == ("ann", "ann")
    assert "'bob' is ignored" in webhook.ask("/mutate", forged)["warnings"][0]


def test_so_it_is_with_pod_groups_pod_templates_and_plain_pods_of_ours(webhook):
    deployment = webhook.mutated(b.workload(Kind.DEPLOYMENT, "d", 2, cpu=1))
    assert owner(deployment["spec"]["template"]) == "ann"
    assert [owner(webhook.mutated(each)) for each in (b.pod_group("g"), b.pod("p"))] == ["ann"] * 2
    assert owner(webhook.mutated(b.pod("p", spec={"schedulerName": "default-scheduler"}))) is None


@pytest.mark.parametrize("labels", [{OWNER_LABEL: "bob"}, {}])
def test_no_one_else_can_change_the_owner_or_take_it_off(webhook, labels):
    old = webhook.mutated(b.pod("p"))
    assert owner(webhook.mutated(b.with_metadata(old, labels=labels), old, user="bob")) == "ann"


def test_what_a_controller_makes_keeps_its_parents_owner_but_a_person_cannot_pose_as_one(webhook):
    made = b.with_metadata(b.pod("p", **owned_by("ann")), ownerReferences=[{"controller": True}])
    assert owner(webhook.mutated(made, user=CONTROLLER)) == "ann"
    assert owner(webhook.mutated(made, user="bob")) == "bob"


def test_the_jobs_of_a_flow_belong_to_whoever_submitted_the_flow(webhook):
    template = b.job_template("step")
    template["spec"]["tasks"][0]["template"]["metadata"] = owned_by("bob")
    world = webhook.world.add(webhook.mutated(template, user="bob"))
    world.add(webhook.mutated(b.job_flow("f", step=[])))
    (pod,), (group,) = (world.cluster.items(kind) for kind in (Kind.POD, Kind.POD_GROUP))
    assert (owner(pod), owner(group)) == (None, "ann")


def test_any_user_name_becomes_a_valid_label_and_unlike_names_stay_apart():
    names = ["ann", "ann@example.com", "ann_example.com", "oidc:ann", "é", "a" * 99, "a" * 98, "-"]
    labels, findings = [owner_label_for(name) for name in names], Findings()
    check_labels(dict(zip("abcdefgh", labels, strict=True)), "labels", findings)
    assert (findings.errors, len(set(labels)), labels[0]) == ([], len(names), "ann")


@pytest.mark.parametrize("body", [b"", b"[]", b'{"request": {}}', b"\xff", b"[" * 100_000])
def test_a_body_that_is_no_review_is_refused(webhook, body):
    assert webhook.application.review("/validate", body).status == 400


@pytest.mark.parametrize(
    "spec", [None, 5, {"tasks": 5}, {"tasks": [5, {"template": {"metadata": 5}}]}]
)
def test_a_malformed_job_is_refused_and_breaks_neither_webhook(webhook, spec):
    made = webhook.mutated(TRAIN | {"spec": spec})
    assert (owner(made), webhook.refusal(made)[:4]) == ("ann", "spec")
