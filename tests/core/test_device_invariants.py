"""Seeded histories of a cluster with cards and devices, and what must hold after every step."""

import random
from collections import Counter

from scheduler_core.objects import cards as wire
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import GROUP_KEY
from scheduler_core.objects.quantity import GPU, VGPU_MEMORY
from scheduler_core.objects.wire import dig, key_of
from scheduler_core.preview import Preview
from tests.support.builders import gang, job, node, priority_class, queue, taint, task
from tests.support.claims import OURS, partitioned
from tests.support.devices import (
    allocations,
    asking,
    card_node,
    check_devices,
    claim,
    claim_gang,
    claiming,
    containers,
    device,
    device_class,
    device_node,
    devices_of,
    resource_slice,
    sharing,
    slices,
    slices_of,
    template,
)
from tests.support.properties import exercised
from tests.support.uncached import uncached
from tests.support.world import World

MODEL = "nvidia.com/gpu.product"
SIZES = {"c0": [1000, 1000], "c1": [2000, 2000, 2000], "c2": [1000, 4000]}
TEMPLATES = {
    "one": {},
    "two": {"gpu": asking(2), "matching": "root"},
    "all": {"gpu": asking(None, f"{OURS}.type == 'gpu'")},
    "either": {"gpu": {"many": asking(3), "few": asking(1)}},
    "mig": {"gpu": asking(1, f"{OURS}.type == 'mig'")},
    "nic": {"gpu": asking(), "nic": asking(of="nic")},
}


class Story:
    """A small cluster of every kind of GPU, and things that happen to it."""

    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.capabilities = {name: dice.choice([1500, 3000, 99_000]) for name in "ab"}
        self.minimums = {}
        shares = {"arguments": {"gpu-model-label": dice.choice(["", MODEL])}}
        configuration = sharing(
            dice.choice(["enqueue, allocate", "enqueue, allocate, preempt, reclaim"]),
            policy=dice.choice([None, None, "binpack", "spread"]),
            gather_after="2m",
            proportion=shares,
            **({"fragmentation": {}} if dice.random() < 0.5 else {}),
        )
        self.world = World(self.cluster(), conf=configuration)

    def cluster(self):
        def labels():
            return {MODEL: self.dice.choice("xy")}

        gpus = [device(f"gpu-{i}", type="gpu", root=i // 2) for i in range(4)]
        return [
            [queue(q, capability={"gpu": f"{most}m"}) for q, most in self.capabilities.items()],
            [queue("default"), priority_class("high", 9), node("plain", gpu=2, labels=labels())],
            [card_node(n, memory=sizes, slots=3, labels=labels()) for n, sizes in SIZES.items()],
            [device_node(name, gpus, cpu=6, labels=labels()) for name in ("d0", "d1")],
            [partitioned("m0"), resource_slice(None, 2, driver="nic", pool="net", allNodes=True)],
            [device_class(), device_class("nic", "device.driver == 'nic'")],
            [template(name, **requests) for name, requests in TEMPLATES.items()],
            [claim("s0"), claim("s1", gpu=asking(of="nic"))],
        ]

    def limits(self):
        dice = self.dice
        amount = dice.choice([{"memory": dice.choice([300, 600, 1500])}, {"percent": 50}, {}])
        return slices(**amount, number=dice.choice([1, 1, 2]), cores=dice.choice([0, 0, 40, 100]))

    def submit(self, name):
        dice, pods = self.dice, self.dice.randint(1, 3)
        self.minimums[name] = least = dice.choice([1, pods, pods])
        options = {"queue": dice.choice(["a", "b", "default"]), "minimum": least}
        options |= {"priorityClassName": "high"} if dice.random() < 0.3 else {}
        wanted = dice.choice(list(TEMPLATES))
        match dice.randrange(8):
            case 0:
                return gang(name, pods, gpu=1, **options)
            case 1 | 2:
                notes = {wire.SPREAD_KEY: dice.choice(["", "spread"])}
                return gang(name, pods, annotations=notes, **self.limits(), **options)
            case 3:
                return gang(name, pods, spec=containers(self.limits(), self.limits()), **options)
            case 4:
                return claim_gang(
                    name,
                    pods,
                    *[wanted] * dice.randrange(2),
                    shared=[dice.choice(["s0", "s1"])],
                    **options,
                )
            case 5:
                first = task("x", pods, **self.limits())
                second = task("y", after=dice.choice([None, ["x"]]), spec=claiming(wanted), cpu=1)
                return job(name, first, second, queue=options["queue"])
        return claim_gang(name, pods, wanted, cpu=dice.randint(1, 3), **options)

    def step(self, number):
        dice, world = self.dice, self.world
        match dice.randrange(12):
            case 0 | 1 if world.running:
                world.finish(dice.choice(sorted(world.running)))
            case 2:
                world.wait(dice.choice([10, 200]))
            case 3:
                world.restart()
            case 4:
                key = dice.choice(sorted(map(key_of, world.cluster.items(Kind.RESOURCE_SLICE))))
                devices = world.cluster.get(Kind.RESOURCE_SLICE, key)["spec"].get("devices", [])
                shuffled = dice.sample(devices, len(devices))
                changed = [d | {"taints": [taint("hot")] * (dice.random() < 0.2)} for d in shuffled]
                world.patch(Kind.RESOURCE_SLICE, key, spec={"devices": changed})
            case 5:
                name = dice.choice(list(SIZES))
                new = card_node(name, memory=SIZES[name], slots=3, sick=[dice.randrange(4)])
                world.patch(
                    Kind.NODE, name, metadata={"annotations": new["metadata"]["annotations"]}
                )
            case _:
                world.add([self.submit(f"g{number}x{i}") for i in range(dice.randint(1, 3))])

    def running_pods(self):
        pods = self.world.cluster.items(Kind.POD)
        return [pod for pod in pods if dig(pod, "status", "phase") == "Running"]

    def gpus_by_queue(self):
        """In thousandths, from the cluster's objects alone. Shared claims are left out."""
        held, cluster = Counter(), self.world.cluster
        for pod in self.running_pods():
            group = cluster.get(
                Kind.POD_GROUP, f"default/{pod['metadata']['annotations'][GROUP_KEY]}"
            )
            gpus = 1000 * int(pod["spec"]["containers"][0]["resources"]["limits"].get(GPU, 0))
            for uuid, memory, cores in slices_of(pod):
                gpus += max(1000 * memory // SIZES[uuid[:2]][int(uuid[3:])], 10 * cores)
            for each in dig(pod, "status", "resourceClaimStatuses") or []:
                made = cluster.get(Kind.RESOURCE_CLAIM, f"default/{each['resourceClaimName']}")
                names = [name for name in devices_of(made) if not name.startswith("net/")]
                gpus += sum(428 if name in ("m0/low", "m0/high") else 1000 for name in names)
            held[group["spec"]["queue"]] += gpus
        return held

    def check(self):
        world, cluster = self.world, self.world.cluster
        check_devices(cluster)
        for name, held in self.gpus_by_queue().items():
            charged = round(1000 * world.queue(name).allocated.get(GPU, 0))
            assert charged - held in (0, 428, 1000), "only the shared claim may differ"
        for name, most in self.capabilities.items():
            assert self.gpus_by_queue()[name] <= most
        for name, pods in world.running.items():
            is_finished = any(dig(p, "status", "phase") == "Succeeded" for p in world.pods(name))
            assert is_finished or pods >= self.minimums.get(name, 0), f"{name} is half started"
            if wire.SPREAD_KEY in world.pods(name)[0]["metadata"]["annotations"]:
                cards = [
                    e[0] for p in self.running_pods() if p in world.pods(name) for e in slices_of(p)
                ]
                assert len(cards) == len(set(cards))
        running = {pod["metadata"]["uid"] for pod in self.running_pods()}
        for each in filter(devices_of, cluster.items(Kind.RESOURCE_CLAIM)):
            assert running & {c["uid"] for c in each["status"]["reservedFor"]}, "a claim has leaked"
        for group in filter(None, world.report.groups.values()):
            is_waiting = group.placed < group.pods and group.phase.value != "Completed"
            assert group.cause or not is_waiting or group.placed, f"{group.key} waits with no cause"

    def outcome(self):
        pods = {key_of(p): (p["spec"]["nodeName"], slices_of(p)) for p in self.running_pods()}
        return pods, allocations(self.world.cluster), self.world.evicted


@exercised(at_least=5)
def test_no_card_device_or_capability_is_ever_overdrawn_and_no_claim_leaks(seed):
    story = Story(seed)
    for number in range(14):
        story.step(number)
        story.check()
        if allocations(story.world.cluster) or VGPU_MEMORY in story.world.report.totals.allocated:
            yield


@exercised(at_least=0.5)
def test_devices_are_given_alike_with_every_cache_off(seed):
    def outcomes():
        story = Story(seed)
        return [story.step(number) or story.outcome() for number in range(4)]

    with uncached():
        expected = outcomes()
    assert outcomes() == expected
    if expected[-1][0]:
        yield


@exercised(at_least=0.3)
def test_a_preview_starts_the_gangs_that_raising_a_capability_really_starts(seed):
    story = Story(seed)
    world = story.world.add([story.submit(f"g{i}") for i in range(8)])
    raised = queue("a", capability={"gpu": 99})
    snapshot = world.simulation.scheduler.snapshot()
    before = {key for key, group in world.report.groups.items() if group and group.placed}
    world.cluster.patch(Kind.QUEUE, "a", {"spec": raised["spec"]})
    edited = world.cluster.record(Kind.QUEUE, "a")
    foreseen = Preview(snapshot, world.cluster.now, lambda: None).edit_queue(edited)
    after = {key for key, group in world.settle().report.groups.items() if group and group.placed}
    assert bool(foreseen.would_start) == bool(after - before)
    if after - before:
        yield
