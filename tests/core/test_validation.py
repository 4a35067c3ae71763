import pytest
import yaml

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import merge_patch
from scheduler_core.validation import validate
from tests.support.builders import command, factor, job, on, pod, pod_group, queue, task, workload


def check(*documents):
    return validate("f.yaml", yaml.safe_dump_all(documents).encode())


def with_container(**fields):
    return task("w", spec={"containers": [{"name": "c", "image": "i"} | fields]})


def one(**spec):
    return job("j", task("w"), **spec)


MANY = 10**6


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (job("j"), "spec.tasks: there is no task"),
        (job("j", task("w"), task("w")), "spec.tasks[1].name: two tasks"),
        (job("j", task("W_1")), "spec.tasks[0].name: 'W_1' is not a valid name"),
        (job("j" * 60, task("worker")), "over 63 characters"),
        (job("j", task("w", 2, minimum=3)), "spec.tasks[0].minAvailable: 3 is more"),
        (
            job("j", task("w", "2")),
            "spec.tasks[0].replicas: '2' is not a whole number; write it without quotes",
        ),
        (job("j", task("w", -1)), "out of range"),
        (job("j", task("w", MANY)), "more than the 100,000"),
        (job("j", task("a", after=["b"]), task("b", after=["a"])), "is a cycle"),
        (job("j", task("worker"), task("b", after=["workers"])), "did you mean worker?"),
        (job("j", task("w", cpu="500m") | {"topologyPolicy": "restricted"}), "whole cpus"),
        (
            job(
                "j", task("w", 5) | {"partitionPolicy": {"totalPartitions": 2, "partitionSize": 2}}
            ),
            "set it to 4",
        ),
        (one(minAvailable=2), "spec.minAvailable: 2 is more"),
        (one(queue="root"), "takes no Jobs"),
        (one(plugins={"shh": []}), "did you mean ssh?"),
        (one(plugins={"mpi": []}), "a task named 'master'"),
        (one(plugins={"ray": []}), "a task named 'head'"),
        (one(plugins={"ssh": ["--ssh-port=x"]}), "use 1 to 65535"),
        (one(policies=on("PodFaled", "AbortJob")), "did you mean PodFailed?"),
        (one(policies=on("PodFailed", "Restart")), "spec.policies[0].action"),
        (one(policies=on("PodFailed", "AbortJob", exitCode=3)), "give exactly one"),
        (one(policies=on(0, "AbortJob")), "0 is success"),
        (one(policies=on(3, "AbortJob") * 2), "3 has a policy already"),
        (one(policies=on("*", "AbortJob") + on("PodFailed", "RestartJob")), "covers every event"),
        (one(policies=on("PodFailed", "AbortJob", timeout="5 min")), "not a duration"),
        (one(volumes=[{"mountPath": "/a"}]), "either volumeClaim or volumeClaimName"),
        (one(networkTopology={"highestTierAllowed": 1, "highestTierName": "x"}), "keep one"),
        (
            one() | {"apiVersion": "batch.volcano.sh/v1"},
            "with apiVersion batch.volcano.sh/v1alpha1",
        ),
        (one() | {"kind": "job"}, "write kind Job"),
        (
            job("j", task("w", spec={"volumes": [{"name": "My_Data"}]})),
            "volumes[0].name: 'My_Data'",
        ),
        (job("j", with_container(ports=[{"name": "web"}])), "ports[0].containerPort: missing"),
        (
            workload(Kind.DEPLOYMENT, "d", 1) | {"kind": "Job", "apiVersion": "batch/v1"},
            "use Never or OnFailure",
        ),
        (job("j", task("w", spec={"containers": []})), "there is no container"),
        (job("j", with_container(name="Main")), "containers[0].name: 'Main'"),
        (job("j", with_container(image="")), "name the image"),
        (
            job("j", with_container(env=[{"name": "N", "value": 3}])),
            "env[0].value: 3 is not text; put it in quotes",
        ),
        (
            job("j", with_container(volumeMounts=[{"name": "x", "mountPath": "/x"}])),
            "there is no volume 'x'",
        ),
        (
            job("j", with_container(resources={"requests": {"cpu": 2}, "limits": {"cpu": 1}})),
            "above the limit",
        ),
        (
            job("j", with_container(resources={"requests": {"a.io/b": 1}})),
            "set the limit to the request",
        ),
        (
            job("j", with_container(resources={"requests": {"cpu": 1, "hugepages-2Mi": "2Mi"}})),
            "set the limit",
        ),
        (job("j", task("w", gpu=0.5)), "whole units"),
        (
            job("j", task("w", spec={"tolerations": [{"key": 3}]})),
            "template.spec.tolerations[0].key",
        ),
        (pod("p", memory="8 GB"), "spec.containers[0].resources.limits.memory: '8 GB'"),
        (workload(Kind.DEPLOYMENT, "d", 2, minimum="two"), "not a whole number"),
        (workload(Kind.BATCH_JOB, "d", 2, cpu="-1"), "spec.template.spec.containers[0]"),
        (pod_group("g", reserves={"cpu": "1K"}), "spec.minResources.cpu"),
        (queue("q", guarantee={"cpu": 2}, capability={"cpu": "1K"}), "spec.capability.cpu"),
        (queue("q", parent="q"), "its own ancestor"),
        (queue("Q"), "metadata.name"),
        (command("PauseJob", "j"), "action: 'PauseJob' is not known"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_mistake_gets_one_error_with_its_field_and_fix(document, said):
    (error,) = check(document).errors
    assert said in error
    assert "; " in error or "expected" in error


def test_every_problem_is_listed_at_once_with_its_file_and_document():
    errors = check(
        queue("fine"), job("j", task("w", 1, minimum=2, cpu="x"), queue=3), queue("q", weight=-1)
    ).errors
    assert [error.split(": ")[:3] for error in errors] == [
        ["f.yaml, document 2", "Job default/j", "spec.queue"],
        ["f.yaml, document 2", "Job default/j", "spec.tasks[0].minAvailable"],
        [
            "f.yaml, document 2",
            "Job default/j",
            "spec.tasks[0].template.spec.containers[0].resources.limits.cpu",
        ],
        ["f.yaml, document 3", "Queue q", "spec.weight"],
    ]


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (
            one(minAvaliable=1),
            "spec.minAvaliable: unknown field, which is ignored; did you mean minAvailable?",
        ),
        (one(plugins={"svc": ["--no-policy"]}), "unknown argument 'no-policy'"),
        (job("j", with_container(resources={"limit": {}})), "did you mean limits?"),
        (one(plugins={"svc": None}), "write [] after it"),
        (one(policies=on("PodPending", "AbortJob")), "give it a timeout"),
        (job("j", task("w", None)), "it will have no pods"),
        (queue("q", capability={"cpu": 0}), "as unlimited"),
        (workload(Kind.DEPLOYMENT, "d", 2, minimum=3), "no pod will start"),
        (yaml.safe_load(factor(0)), "using 1.2"),
        ({"apiVersion": "v1", "kind": "Service"}, "not checked"),
    ],
)
def test_a_doubt_is_a_warning_and_no_error(document, said):
    findings = check(document)
    assert findings.errors == []
    assert [said in warning for warning in findings.warnings] == [True]


def test_a_guarantee_needs_no_deserved_and_a_whole_float_is_a_whole_number():
    findings = check(
        queue("q", guarantee={"cpu": 1}, weight=2.0, parent="elsewhere"), job("j", task("w", 2.0))
    )
    assert (findings.errors, findings.warnings) == ([], [])


def paths(value, path=()):
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, item in items:
        yield (*path, key)
        yield from paths(item, (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


@pytest.mark.parametrize(
    "junk", [None, "x", -1, 1.5, True, [], [None], [[1]], {}, {1: None}], ids=repr
)
def test_junk_in_any_field_gives_findings_and_never_an_exception(junk):
    spec = {"volumes": [{"name": "v"}], "nodeSelector": {"a": "b"}, "tolerations": [{"key": "k"}]}
    rich = task(
        "master",
        2,
        minimum=2,
        after=["b"],
        policies=on(3, "AbortJob", timeout="1m"),
        spec=spec,
        cpu=1,
    )
    rich = merge_patch(
        rich,
        {
            "topologyPolicy": "restricted",
            "partitionPolicy": {"totalPartitions": 1, "partitionSize": 2},
        },
    )
    documents = [
        job(
            "j",
            rich,
            task("b"),
            plugins={"mpi": ["--port=1"]},
            volumes=[{"mountPath": "/", "volumeClaim": {}}],
        ),
        workload(Kind.DEPLOYMENT, "d", 2, minimum=2, cpu=1),
        queue("q", capability={"cpu": 2}, guarantee={"cpu": 1}, parent="p"),
        pod_group("g", reserves={"cpu": 1}, minTaskMember={"a": 1}),
        command("AbortJob", "j"),
    ]
    assert check(*documents).errors == []
    assert any([check(replaced(d, path, junk)).errors for d in documents for path in paths(d)])
