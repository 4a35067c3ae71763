"""The demo's cluster and its teams. Each team keeps a steady number of jobs submitted."""

import json
import random
from collections import Counter
from dataclasses import dataclass, field

from scheduler_core.objects.cards import ALL_CORES, REGISTER_KEY, SHARED_MODE
from scheduler_core.objects.hyper_node import DISCOVERY_KEY
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import (
    CPU,
    GPU,
    MEMORY,
    VGPU_CORES,
    VGPU_MEMORY,
    VGPU_NUMBER,
    VGPU_PERCENT,
)
from scheduler_core.objects.quotas import (
    BUDGET_KEY,
    NAMESPACES_KEY,
    OWNER_CAPABILITY_KEY,
    OWNER_LABEL,
)
from scheduler_core.objects.times import to_timestamp
from scheduler_core.objects.wire import Json, dig, key_of
from scheduler_core.objects.workload import HOLD_KEY
from scheduler_core.simulation.cluster import RUN_SECONDS_KEY, SimulatedCluster

_POOL_LABEL = "node.kubernetes.io/instance-type"
_HOST_LABEL = "kubernetes.io/hostname"
_MODEL_LABEL = "nvidia.com/gpu.product"
_GPU_TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}
# Pool: how many nodes, and the cores, GiB and GPUs of each.
_POOLS = {
    "h100": (12, 192, 1536, 8),
    "a100": (4, 96, 768, 4),
    "l4": (4, 48, 192, 4),
    "a10": (2, 48, 192, 2),
    "cpu": (4, 64, 256, 0),
}
_SHARED_POOL = "a10"  # its GPUs are cards that pods have slices of
_CARD_SLOTS, _CARD_MIB = 10, 24576
_BLOCK_LABEL, _RACK_LABEL = "network.example.com/block", "network.example.com/rack"
# Pool: the block and the rack of each of its nodes. The others are in no domain.
_PLACES = {
    "h100": [(block, rack) for block in ("east", "west") for rack in "12" for _ in range(3)],
    "a100": [("lab", rack) for rack in "1122"],
}
_CORDONED = "h100-12"
_KEEP_FINISHED_S = 60


@dataclass(frozen=True)
class Team:
    queue: str
    spec: Json
    pool: str
    projects: tuple[str, ...]
    sizes: tuple[tuple[int, float], ...]  # pods, and the GPUs of each
    outstanding: int
    run_seconds: tuple[int, int]
    quotas: Json = field(default_factory=dict)  # its queue's annotations


TEAMS = (
    # Two large gangs at a time, with room for one: the other waits.
    Team("llm", {"weight": 4}, "h100", ("pretrain-13b", "long-context"), ((5, 8),), 2, (240, 420)),
    # Wants far more than its share, and borrows what the waiting gang cannot use. At that
    # rate its budget will not last the week.
    Team(
        "vision",
        {"weight": 1},
        "h100",
        ("segmentation", "detr-sweep", "video-diffusion", "ocr-finetune"),
        ((1, 1), (1, 2), (2, 2), (1, 4)),
        19,
        (45, 200),
        {BUDGET_KEY: json.dumps({"hours": {GPU: 2000}, "period": "week", "then": "borrow"})},
    ),
    # Always at its capability.
    Team(
        "speech",
        {"weight": 2, "capability": {GPU: "12"}},
        "h100",
        ("asr-conformer", "tts-vocoder", "diarization"),
        ((1, 2), (2, 1)),
        9,
        (60, 180),
    ),
    # Each of its projects is an owner, and none may take all the L4s.
    Team(
        "inference",
        {"weight": 1, "guarantee": {"resource": {"gpu-model/L4": "16"}}, "capability": {GPU: "24"}},
        "l4",
        ("batch-embeddings", "nightly-eval", "reranker"),
        ((1, 1), (2, 1), (1, 2)),
        7,
        (40, 150),
        {NAMESPACES_KEY: "inference", OWNER_CAPABILITY_KEY: json.dumps({GPU: "4"})},
    ),
    Team(
        "analytics",
        {"weight": 1, "capability": {CPU: "200", MEMORY: "800Gi"}},
        "cpu",
        ("spark-etl", "dedup-corpus", "feature-backfill"),
        ((3, 0), (4, 0), (6, 0)),
        4,
        (30, 120),
    ),
    # They share cards, and leave parts of them free.
    Team(
        "notebooks",
        {"weight": 1},
        _SHARED_POOL,
        ("jupyter-ana", "jupyter-bo", "vscode-chen", "rstudio-dara"),
        ((1, 0.25), (1, 0.25), (1, 0.5), (1, 0.75)),
        7,
        (60, 300),
    ),
)


class DemoWorkload:
    def __init__(self, cluster: SimulatedCluster, seed: int = 0) -> None:
        self._cluster = cluster
        self._random = random.Random(seed)

    def build_cluster(self) -> None:
        for pool, (nodes, cores, gib, gpus) in _POOLS.items():
            for number in range(1, nodes + 1):
                name = f"{pool}-{number:02}"
                labels = {_POOL_LABEL: pool, _HOST_LABEL: name}
                if gpus:
                    labels[_MODEL_LABEL] = pool.upper()
                if pool in _PLACES:
                    block, rack = _PLACES[pool][number - 1]
                    labels |= {_BLOCK_LABEL: block, _RACK_LABEL: f"r{rack}"}
                node = Kind.NODE.document(
                    name,
                    metadata={"labels": labels},
                    spec={"taints": [_GPU_TAINT] * bool(gpus), "unschedulable": name == _CORDONED},
                    status={"allocatable": _resources(cores, gib, gpus)},
                )
                if pool == _SHARED_POOL:
                    _share_cards(node, gpus)
                self._cluster.create(Kind.NODE, node)
                self._cluster.create(Kind.POD, _node_agent(name))
        for team in TEAMS:
            metadata = {"annotations": team.quotas}
            queue = Kind.QUEUE.document(team.queue, metadata=metadata, spec=team.spec)
            self._cluster.create(Kind.QUEUE, queue)
        for team in TEAMS:
            for _ in range(team.outstanding):
                self._submit(team, age=self._random.randint(20, 900))
        self._cluster.restore(_waiting_for_a_rack(self._cluster.now))
        self._cluster.restore(_workflows())
        self._cluster.restore(_to_act_on())

    def step(self) -> None:
        """Perhaps submit new Jobs. Call it about once a second."""
        jobs = self._cluster.items(Kind.JOB)
        queues = {key_of(queue): queue for queue in self._cluster.items(Kind.QUEUE)}
        unfinished = Counter(
            job["spec"].get("queue")
            for job in jobs
            if dig(job, "status", "state", "phase") != "Completed"
            and not dig(job, "metadata", "ownerReferences")
        )
        for team in TEAMS:
            is_open = dig(queues.get(team.queue), "status", "state") == "Open"
            if is_open and unfinished[team.queue] < team.outstanding:
                self._submit(team)

    def _submit(self, team: Team, age: int = 0) -> None:
        """The first Jobs come with an age, and part of their run behind them."""
        pods, gpus = self._random.choice(team.sizes)
        per_gpu = (20, 160) if team.pool == "h100" else (8, 32)
        cores, gib = (int(each * gpus) for each in per_gpu) if gpus else (8, 32)
        least, most = team.run_seconds
        seconds = self._random.randint(least // 8 if age else least, most)
        template = _template(team.pool, _resources(cores, gib, gpus), seconds)
        tasks = [{"name": "worker", "replicas": pods, "template": template}]
        if not gpus:
            driver = {"name": "driver", "replicas": 1, "template": template}
            tasks = [driver, tasks[0] | {"replicas": pods - 1, "dependsOn": {"name": ["driver"]}}]
        project = self._random.choice(team.projects)
        metadata: Json = {"creationTimestamp": to_timestamp(self._cluster.now - age)}
        if OWNER_CAPABILITY_KEY in team.quotas:
            metadata["labels"] = {OWNER_LABEL: project}
        spec = {"queue": team.queue, "ttlSecondsAfterFinished": _KEEP_FINISHED_S, "tasks": tasks}
        if gpus and pods > 1 and team.pool in _PLACES:
            spec["networkTopology"] = {"mode": "soft"}
        job = Kind.JOB.document(
            f"{team.queue}/{project}-{self._random.getrandbits(24):06x}",
            metadata=metadata,
            spec=spec,
        )
        self._cluster.create(Kind.JOB, job)


def _waiting_for_a_rack(now: float) -> list[Json]:
    """The network, and a gang that needs a whole rack while each has a long job on one node."""

    def job(name: str, pods: int, hours: int, node: str = "", **spec: object) -> Json:
        template = _template("a100", _resources(40, 320, 4), hours * 3600)
        if node:
            template["spec"]["nodeSelector"][_HOST_LABEL] = node
        tasks = [{"name": "worker", "replicas": pods, "template": template}]
        return Kind.JOB.document(
            f"robotics/{name}",
            metadata={"creationTimestamp": to_timestamp(now - (900 if node else 600))},
            spec={"queue": "robotics", "runningEstimate": f"{hours}h", "tasks": tasks, **spec},
        )

    levels = [{"nodeLabel": each} for each in (_BLOCK_LABEL, _RACK_LABEL, _HOST_LABEL)]
    source = {"source": "label", "enabled": True, "config": {"networkTopologyTypes": {"a": levels}}}
    return [
        Kind.CONFIG_MAP.document(
            "volcano-system/volcano-controller-configmap",
            data={DISCOVERY_KEY: json.dumps({"networkTopologyDiscovery": [source]})},
        ),
        Kind.QUEUE.document("robotics", spec={"weight": 1}),
        job("grasp-sim", 1, 9, "a100-01"),
        job("terrain-sim", 1, 6, "a100-03"),
        job("world-model", 2, 12, networkTopology={"highestTierName": _RACK_LABEL}),
    ]


def _to_act_on() -> list[Json]:
    """Priority classes, and a Job that waits to be released."""
    tasks = [
        {"name": "main", "replicas": 1, "template": _template("l4", _resources(8, 32, 1), 120)}
    ]
    return [
        *(
            Kind.PRIORITY_CLASS.document(name, value=v)
            for name, v in {"low": -10, "high": 10}.items()
        ),
        Kind.JOB.document(
            "inference/canary",
            metadata={"annotations": {HOLD_KEY: "admin"}},
            spec={"queue": "inference", "tasks": tasks},
        ),
    ]


def _workflows() -> list[Json]:
    """A CronJob, and a JobFlow that takes a few minutes."""

    def job(seconds: int) -> Json:
        template = _template("cpu", _resources(4, 16, 0), seconds)
        return {
            "queue": "analytics",
            "tasks": [{"name": "main", "replicas": 1, "template": template}],
        }

    every_other_minute = {"schedule": "*/2 * * * *", "concurrencyPolicy": "Forbid"}
    steps = {
        "extract": [],
        "clean": ["extract"],
        "tokenize": ["extract"],
        "publish": ["clean", "tokenize"],
    }
    flows = [{"name": name, "dependsOn": {"targets": after}} for name, after in steps.items()]
    return [
        Kind.CRON_JOB.document(
            "analytics/usage-report", spec=every_other_minute | {"jobTemplate": {"spec": job(40)}}
        ),
        *(Kind.JOB_TEMPLATE.document(f"analytics/{name}", spec=job(90)) for name in steps),
        Kind.JOB_FLOW.document("analytics/corpus", spec={"flows": flows}),
    ]


def _template(pool: str, resources: Json, seconds: int) -> Json:
    return {
        "metadata": {"annotations": {RUN_SECONDS_KEY: str(seconds)}},
        "spec": {
            "restartPolicy": "Never",
            "nodeSelector": {_POOL_LABEL: pool},
            "tolerations": [{"key": GPU, "operator": "Exists"}],
            "containers": [_container(resources)],
        },
    }


def _resources(cores: int, gib: int, gpus: float) -> Json:
    """Less than one GPU is a slice of a card."""
    resources = {CPU: str(cores), MEMORY: f"{gib}Gi"}
    if 0 < gpus < 1:
        percent = str(round(100 * gpus))
        return resources | {VGPU_NUMBER: "1", VGPU_PERCENT: percent, VGPU_CORES: percent}
    return resources | ({GPU: str(gpus)} if gpus else {})


def _share_cards(node: Json, cards: int) -> None:
    """Offer the node's GPUs as Volcano's vGPU device plugin would."""
    metadata, allocatable = node["metadata"], node["status"]["allocatable"]
    about = f"{_CARD_SLOTS},{_CARD_MIB},NVIDIA A10,true,{SHARED_MODE}"
    register = "".join(f"GPU-{metadata['name']}-{index},{about}:" for index in range(cards))
    metadata["annotations"] = {REGISTER_KEY: register}
    del allocatable[GPU]
    of_one = {VGPU_NUMBER: _CARD_SLOTS, VGPU_MEMORY: _CARD_MIB, VGPU_CORES: ALL_CORES}
    allocatable |= {name: str(amount * cards) for name, amount in of_one.items()}


def _container(requests: Json) -> Json:
    return {"name": "main", "image": "busybox", "resources": {"limits": requests}}


def _node_agent(node: str) -> Json:
    spec = {"nodeName": node, "containers": [_container(_resources(2, 4, 0))]}
    return Kind.POD.document(f"kube-system/node-agent-{node}", spec=spec)
