"""A valid object of every watched kind, and the ways in which any field of one can be bent."""

import msgspec

from scheduler_core.objects import cards
from scheduler_core.objects.device_claims import FINALIZER
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.wire import PREFERRED, REQUIRED
from tests.support import builders as b
from tests.support import devices as d
from tests.support import network
from tests.support.storage import own_volume

MOMENT = "2027-01-15T07:00:00Z"
_DEEP = "\0deep"  # Python could not write such JSON, so this stands for it until it is text


def deep(levels):
    return f"{_DEEP}{levels}"


def as_json(document):
    text = msgspec.json.encode(document)
    for levels in (150, 2000):
        nested = b'{"a":' * levels + b"1" + b"}" * levels
        text = text.replace(msgspec.json.encode(deep(levels)), nested)
    return text


BENDS = {
    "depth": [deep(150), deep(2000), '{"a":' * 2000 + "1" + "}" * 2000, "[" * 5000],
    "size": [
        "x" * 200_000,
        "9" * 5000,
        {f"example.com/r{i}": "1" for i in range(2000)},
        ["x"] * 2000,
    ],
    "type": [None, True, 7, 1.5, "text", "", [], {}, [{}], [None], {"a": None}, "a/b", "\0", "²"],
    "range": [
        0,
        -1,
        2**31,
        2**63 - 1,
        -(2**63),
        10**30,
        1e308,
        "-1",
        "7Ei",
        "1e30",
        "9" * 40 + "h",
    ],
    "devices": [
        *("a,1,1", "a,0,0,t,true,hami-core:", "cards-0,10,1,t,true,mig:", ";;:", "x,NVIDIA,1,1:"),
        *(f"cards-0,{'9' * 12},{'9' * 12},t,true:", f"cards-0,NVIDIA,{'9' * 12},{'9' * 12}:"),
        *("cards-0,NVIDIA,-1,²:", "cards-0,NVIDIA,1,0:" * 2000, "allocating", "home", "All"),
        *("device.nope", "1 / 0 == 1", "quantity('x') == semver('y')", "(" * 3000, "'\\ud800'"),
    ],
    "time": [
        *("9999-12-31T23:59:59-10:00", "9999-12-31T23:59:59Z", "0001-01-01T00:00:00+10:00"),
        *("0001-01-01T00:00:00Z", "0000-01-01T00:00:00Z", "2027-01-15"),
    ],
}


def paths(value, at=()):
    """Every field, list item and map entry, but for those that say which object it is."""
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for step, child in children:
        if (*at, step) not in _IDENTITY:
            yield (*at, step)
        if isinstance(child, dict | list):
            yield from paths(child, (*at, step))


_IDENTITY = {
    ("kind",),
    ("apiVersion",),
    ("metadata",),
    ("metadata", "name"),
    ("metadata", "namespace"),
}


def bent(value, path, replacement):
    if not path:
        return replacement
    copy = value.copy()
    copy[path[0]] = bent(value[path[0]], path[1:], replacement)
    return copy


def _complete(document, notes=None, **fields):
    """In the namespace `odd`, with all the metadata that vcweb reads."""
    meta = document["metadata"]
    document = document | fields
    extra = {"namespace": "odd"} if "namespace" in meta else {}
    return b.with_metadata(
        document,
        uid=f"uid-{meta['name']}",
        resourceVersion="1",
        generation=1,
        creationTimestamp=MOMENT,
        labels={"app": "odd"} | meta.get("labels", {}),
        annotations=meta.get("annotations", {}) | (notes or {}),
        managedFields=[{"manager": "kubectl", "fieldsV1": {}}],
        **extra,
    )


def _condition(kind):
    return {
        "type": kind,
        "status": "True",
        "reason": "r",
        "message": "m",
        "lastTransitionTime": MOMENT,
    }


def _pods():
    term = {"matchExpressions": [{"key": "zone", "operator": "Gt", "values": ["1"]}]}
    own = b.selecting("zone", app="odd")
    rules = {
        "priority": 1,
        "priorityClassName": "odd",
        "activeDeadlineSeconds": 100,
        "nodeSelector": {"zone": "2"},
        "overhead": {"cpu": "1"},
        "tolerations": [{"key": "odd", "operator": "Exists", "effect": "NoSchedule"}],
        "initContainers": [
            {"name": "init", "restartPolicy": "Always", "ports": [{"hostPort": 80}]}
        ],
        "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "odd"}}],
        "affinity": {
            "nodeAffinity": {
                REQUIRED: {"nodeSelectorTerms": [term]},
                PREFERRED: [{"weight": 1, "preference": term}],
            },
            "podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": own}]},
            "podAntiAffinity": {REQUIRED: [b.selecting(app="none")]},
        },
    } | b.spread(own, minDomains=1)
    notes = {"volcano.sh/cooldown-time": "1m", "volcano.sh/task-priority": "1"}
    notes |= {"volcano.sh/job-version": "0", "vcweb/admitted-in": "odd"}
    ended = {"terminated": {"exitCode": 0, "finishedAt": MOMENT}}
    status = {
        "phase": "Running",
        "nominatedNodeName": "odd",
        "conditions": [_condition("PodScheduled"), _condition("Ready")],
        "containerStatuses": [{"name": "main", "restartCount": 1, "state": ended}],
    }
    owners = [Kind.REPLICA_SET.owner("odd", "uid-odd")]
    foreign = b.pod("foreign", on="odd", spec={"schedulerName": "other"}, cpu=1)
    yield _complete(b.pod("waits", "odd", role="w", spec=rules, gpu=1), notes)
    yield _complete(b.pod("runs", "odd", role="w", on="odd", gpu=1), notes, status=status)
    yield _complete(b.with_metadata(foreign, deletionTimestamp=MOMENT), status=status)
    plain = b.pod("plain", annotations={"scheduling.volcano.sh/queue-name": "odd"}, cpu=1)
    yield _complete(b.with_metadata(plain, ownerReferences=owners))


def _volcanos():
    limits = {"cpu": 8, "gpu": 4}
    yield _complete(
        b.queue("odd", weight=1, priority=1, parent="root", capability=limits, deserved=limits),
        {
            "vcweb/recent-use": '{"at": 1, "average": {"cpu": 1}}',
            "volcano.sh/nodegroup-resource-limits": '{"odd": {"cpu": "8"}}',
            "volcano.sh/hierarchy": "root/odd",
            "volcano.sh/hierarchy-weights": "1/1",
        },
        status={"state": "Open", "running": 1, "allocated": {"cpu": "1"}},
    )
    group = b.pod_group("odd", 2, reserves={"gpu": 2}, queue="odd", minTaskMember={"w": 2})
    policy = {"name": "w", "subGroupSize": 1, "minSubGroups": 1, "matchLabelKeys": ["group"]}
    policy |= {"labelSelector": {"matchLabels": {"group": "odd"}}, "networkTopology": network.SOFT}
    group["spec"] |= {"networkTopology": network.ONE_BLOCK, "subGroupPolicy": [policy]}
    yield _complete(
        group | {"spec": group["spec"] | {"priorityClassName": "odd"}},
        {"vcweb/evicted-whole": '{"times": 1, "at": 1}', "sla-waiting-time": "1h"},
        status={"phase": "Inqueue", "running": 1, "conditions": [_condition("Other")]},
    )
    policy = b.on("PodPending", "RestartJob", timeout="1h")
    tasks = b.task("a", 1, minimum=1, cpu=1), b.task("b", after=["a"], policies=policy, cpu=1)
    spec = {"queue": "odd", "maxRetry": 1, "ttlSecondsAfterFinished": 1, "minAvailable": 2}
    spec |= {"plugins": {"env": [], "svc": []}, "volumes": [own_volume()], "runningEstimate": "1h"}
    status = {"state": {"phase": "Running", "lastTransitionTime": MOMENT}, "version": 0}
    status |= {"retryCount": 0, "taskStatusCount": {"a": {"phase": {"Running": 1}}}}
    status |= {"controlledResources": {"last-valid-spec": ""}, "runningDuration": "1s"}
    status |= {"conditions": [{"status": "Running", "lastTransitionTime": MOMENT}]}
    yield _complete(b.job("odd", *tasks, **spec), status=status)
    yield _complete(b.command("SyncJob", "odd"), message="m")
    job_spec = {"queue": "odd", "tasks": [b.task("w", cpu=1)]}
    yield _complete(
        b.cron_job("odd", "0 * * * *", job_spec, timeZone="UTC", startingDeadlineSeconds=9000),
        status={
            "lastScheduleTime": MOMENT,
            "lastSuccessfulTime": MOMENT,
            "active": [{"name": "x"}],
        },
    )
    yield _complete(b.job_template("odd", queue="odd"), status={"jobDependsOnList": ["x"]})
    spans = [{"state": "Running", "startTimestamp": MOMENT}]
    step = {"name": "odd-odd", "state": "Running", "restartCount": 0, "runningHistories": spans}
    status = {"state": {"phase": "Running"}, "jobStatusList": [step]}
    yield _complete(b.job_flow("odd", odd=[]), status=status)


def _storage():
    modes, size = {"accessModes": ["ReadWriteOnce"], "storageClassName": "odd"}, {"storage": "1Gi"}
    zone = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["2"]}]}
    yield Kind.CLAIM.document("odd/odd", spec=modes | {"resources": {"requests": size}})
    yield Kind.VOLUME.document(
        "odd",
        spec=modes
        | {"capacity": size, "csi": {"driver": "odd", "volumeHandle": "h"}}
        | {"nodeAffinity": {"required": {"nodeSelectorTerms": [zone]}}},
        status={"phase": "Available"},
    )
    zones = [{"matchLabelExpressions": [{"key": "zone", "values": ["2"]}]}]
    yield Kind.STORAGE_CLASS.document(
        "odd", provisioner="odd", volumeBindingMode="WaitForFirstConsumer", allowedTopologies=zones
    )
    yield Kind.CSI_DRIVER.document("odd", spec={"storageCapacity": True})
    yield Kind.CSI_NODE.document(
        "odd", spec={"drivers": [{"name": "odd", "allocatable": {"count": 1}}]}
    )
    yield Kind.STORAGE_CAPACITY.document(
        "odd/odd",
        storageClassName="odd",
        capacity="9Gi",
        maximumVolumeSize="9Gi",
        nodeTopology=zone,
    )


def _cards():
    def slices(name, **options):
        return b.pod(name, "cards", spec=d.containers({}, d.slices(100, cores=10)), **options)

    node = d.card_node("cards", 2)
    yield _complete(node, {cards.LOCK_KEY: MOMENT})
    yield _complete(b.pod_group("cards", queue="odd", reserves=d.slices(100)))
    narrowing = "A10", "T4", "cards-0", "cards-1", "hami-core", "spread"
    yield _complete(slices("wants"), dict(zip(cards.REQUEST_KEYS, narrowing, strict=True)))
    yield _complete(b.pod("half", "cards", **d.slices(percent=50)))
    given = cards.bind_annotations([[], [cards.Slice("cards-1", 100, 10)]], "cards", b.NOW)
    yield _complete(slices("has", on="cards"), given | {cards.PHASE_KEY: "success"})


def _claims():
    config = [{"opaque": {"driver": d.DRIVER, "parameters": {"a": 1}}}]
    counters = {"counters": {"memory": {"value": "1"}}}
    zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "Exists"}]}]}
    fields = {"capacity": {"memory": {"value": "1Gi"}}, "taints": [b.taint("odd")]}
    fields |= {"consumesCounters": [{"counterSet": "card"} | counters], "nodeName": "odd"}
    attributes = {"type": "mig", "profile": "1g.5gb", "index": 0, "fast": True}
    devices = [
        d.device("part", fields=fields, release={"version": "1.0.0"}, **attributes),
        d.device("held", fields={"nodeSelector": zone}),
        d.device("spare", fields={"allNodes": True}, type="gpu"),
    ]
    shared = {"sharedCounters": [{"name": "card"} | counters], "perDeviceNodeSelection": True}
    yield d.resource_slice(None, devices, pool="odd", **shared)
    yield d.device_class("odd", config=config, extendedResourceName="example.com/odd")
    selector = {"driver": d.DRIVER, "pool": "odd", "device": "part"}
    rule = {"deviceSelector": selector, "taint": b.taint("odd", "NoExecute")}
    yield Kind.DEVICE_TAINT_RULE.document("odd", spec=rule)
    tolerations = [{"key": "odd", "operator": "Exists", "tolerationSeconds": 1}]
    one = d.asking(1, "device.driver != ''", of="odd", tolerations=tolerations)
    options = {"all": d.asking(None, of="odd"), "one": one}
    config = [config[0] | {"requests": ["gpu"]}]
    yield d.template("odd", gpu=one)
    yield d.claim("wanted", gpu=options, matching="type", config=config)
    result = {"request": "gpu", "driver": d.DRIVER, "pool": "odd", "device": "held"}
    status = {"allocation": {"devices": {"results": [result]}, "nodeSelector": zone}}
    status["reservedFor"] = [{"resource": "pods", "name": "holds", "uid": "uid-holds"}]
    held = b.with_metadata(d.claim("held", gpu=d.asking(of="odd")), finalizers=[FINALIZER])
    yield held | {"status": status}
    yield b.pod_group("claims", queue="odd")
    yield b.pod("claims", "claims", spec=d.claiming(shared=["wanted"]))
    yield b.pod("templated", "claims", spec=d.claiming("odd"))
    made = {"resourceClaimStatuses": [{"name": "odd", "resourceClaimName": "held"}]}
    yield b.pod("holds", "claims", on="odd", spec=d.claiming("odd")) | {"status": made}


def _others():
    yield b.node("odd", gpu=4, labels={"zone": "2"}, taints=[b.taint("odd", "PreferNoSchedule")])
    yield b.priority_class("odd", 1, preemptionPolicy="Never", globalDefault=False)
    yield Kind.NAMESPACE.document("odd")
    members = {"nodes": ["odd"], "pattern": "^odd", "labels": {"zone": "2"}, "children": ["x"]}
    yield network.hyper_node("odd", 1, **members) | {"status": {"nodeCount": 1}}
    yield network.discovery("odd")
    amounts = {"hard": {f"requests.{GPU}": "4"}, "used": {f"requests.{GPU}": "1"}}
    yield Kind.RESOURCE_QUOTA.document("odd/odd", spec={"hard": amounts["hard"]}, status=amounts)
    yield b.disruption_budget("odd", 1)
    for kind in (Kind.REPLICA_SET, Kind.STATEFUL_SET, Kind.DAEMON_SET, Kind.BATCH_JOB):
        notes = {"scheduling.volcano.sh/group-min-member": "1"}
        spec = {"replicas": 1, "activeDeadlineSeconds": 100}
        yield kind.document("odd/odd", metadata={"annotations": notes}, spec=spec)


SPECIMENS = [
    *_pods(),
    *_volcanos(),
    *_cards(),
    *map(_complete, [*_storage(), *_claims(), *_others()]),
]
FIELDS = [(index, path) for index, each in enumerate(SPECIMENS) for path in paths(each)]
