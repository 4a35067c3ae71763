"""Seeded nodes with devices, and one pod's claims. No selector here fails on any device.

Each case has its own driver, nodes and classes, so that many can share one API server.

`All` is never an alternative. kube-scheduler 1.34 is no judge of that: it may give only some of the
matches, or devices of two alternatives.
"""

import random
from copy import deepcopy
from typing import NamedTuple

from scheduler_core.objects.device_claims import FINALIZER
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import REQUIRED
from tests.support.builders import node, pod, taint, with_metadata
from tests.support.devices import asking, cel, claim, claiming, device, device_class, resource_slice

_SELECTORS = [
    "{a}.model == 'a'",
    "{a}.model in ['b', 'c']",
    "{a}.model.upperAscii() != 'C'",
    "{a}.index % 2 == 0",
    "{a}.index < 3 && {a}.model.matches('^[ab]$')",
    "{a}.?fast.orValue(false)",
    "!has({a}.root) || {a}.root != 'r1'",
    "'root' in {a}",
    "cel.bind(d, {a}, d.index > 0 || d.model == 'b')",
    "{a}.release.isGreaterThan(semver('1.9.0'))",
    "{a}.release.compareTo(semver('2.0.0')) < 0",
    "{a}.release.minor() != 10",
    "{c}.memory.compareTo(quantity('40Gi')) >= 0",
    "{c}.memory == quantity('40960Mi')",
    "{c}.memory.isLessThan(quantity('43G'))",
    "!has(device.attributes['other.example.com'].numa)",
]
_TOLERATIONS = [
    {"operator": "Exists"},
    {"key": "hot", "operator": "Exists"},
    {"key": "hot", "value": "very"},
    {"key": "hot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5},
    {"key": "old", "operator": "Equal", "effect": "NoSchedule"},
]


class Case(NamedTuple):
    seed: int
    objects: list  # a claim that has a status is already allocated
    probes: dict  # by node, the pod as pinned to it
    incomplete: list  # the slices of pools that have one missing


def case(seed):
    return _Maker(seed).case()


def narrowed(probe, allocated):
    """A copy of the pod, and of its claims, that can be given only the devices that these have."""
    name, twins = f"{probe['metadata']['name']}-narrowed", {}
    for original in allocated:
        spec, results = deepcopy(original["spec"]), original["status"]["allocation"]["devices"]
        for request in spec["devices"]["requests"]:
            options = {
                f"{request['name']}/{e['name']}": e for e in request.get("firstAvailable", ())
            }
            for label, body in (options or {request["name"]: request["exactly"]}).items():
                given = [each for each in results["results"] if each["request"] == label]
                if not given:
                    body["selectors"] = cel("false")
                elif body["allocationMode"] != "All":
                    ids = [f"{each['pool']}/{each['device']}" for each in given]
                    only = cel(f"device.attributes[device.driver].id in {ids}")
                    body["selectors"] = body.get("selectors", []) + only
        twin = Kind.RESOURCE_CLAIM.document(f"default/{name}-{len(twins)}", spec=spec)
        twins[original["metadata"]["name"]] = twin
    copy = with_metadata(deepcopy(probe), name=name)
    for entry in copy["spec"]["resourceClaims"]:
        if twin := twins.get(entry["resourceClaimName"]):
            entry["resourceClaimName"] = twin["metadata"]["name"]
    return copy, list(twins.values())


class _Maker:
    def __init__(self, seed):
        self._seed, self._dice = seed, random.Random(seed)
        self._name, self._driver = f"c{seed}", f"c{seed}.example.com"
        self._nodes = [f"{self._name}-n{i}" for i in range(3)]
        self._devices = []  # each as its node or None, its pool and its name
        self._incomplete = []

    def case(self):
        objects = [node(n, labels={self._name: str(i)}) for i, n in enumerate(self._nodes)]
        objects += [self._class("any", 0), self._class("some", 1)]
        for name in self._nodes:
            objects += self._pool(name)
        if self._chance(0.3):
            objects += self._fabric()
        if self._chance(0.2):
            objects.append(self._taint_rule())
        held = list(self._held())
        own = [self._claim(i) for i in range(self._dice.choice([1, 1, 2]))]
        used = own + (held[:1] if self._chance(0.15) else [])
        spec = claiming(shared=[each["metadata"]["name"] for each in used])
        probes = {name: pod(name, spec=spec | _pinned_to(name)) for name in self._nodes}
        return Case(self._seed, objects + held + own, probes, self._incomplete)

    def _chance(self, odds):
        return self._dice.random() < odds

    def _selectors(self, number):
        maps = {key[0]: f"device.{key}['{self._driver}']" for key in ("attributes", "capacity")}
        return [each.format(**maps) for each in self._dice.sample(_SELECTORS, number)]

    def _opaque(self):
        return {"opaque": {"driver": self._driver, "parameters": {"n": self._dice.randrange(99)}}}

    def _class(self, name, selectors):
        ours, config = f"device.driver == '{self._driver}'", [self._opaque()] * self._chance(0.4)
        name = f"{self._name}-{name}"
        return device_class(name, ours, *self._selectors(selectors), config=config)

    def _taint(self):
        key, value = self._dice.choice([("hot", ""), ("hot", "very"), ("old", "")])
        return taint(key, self._dice.choice(["NoSchedule", "NoExecute"]), value)

    def _device(self, index, counted=False):
        choice = self._dice.choice
        attributes = {"index": index, "model": choice("aabc")}
        attributes["release"] = {"version": choice(["1.9.0", "1.10.0", "2.0.0-rc.1", "2.0.0"])}
        if self._chance(0.85):
            attributes[choice(["root", f"{self._driver}/root"])] = choice(["r0", "r1"])
        if self._chance(0.6):
            attributes["fast"] = self._chance(0.7)
        if self._chance(0.4):
            attributes["other.example.com/numa"] = choice([0, 0, 1])
        fields = {"capacity": {"memory": {"value": choice(["24Gi", "40Gi", "80Gi"])}}}
        if self._chance(0.12):
            fields["taints"] = [self._taint()]
        if counted and self._chance(0.8):
            drawn = {"memory": {"value": str(choice([1, 2, 4]))}}
            fields["consumesCounters"] = [{"counterSet": "card", "counters": drawn}]
        return device(f"d{index}", fields=fields, **attributes)

    def _slice(self, on, devices, part, **spec):
        pool = spec.get("pool", on)
        for each in devices:
            each["attributes"]["id"] = {"string": f"{pool}/{each['name']}"}
        return resource_slice(on, devices, name=f"{pool}-{part}", driver=self._driver, **spec)

    def _pool(self, on):
        counted = self._chance(0.3)
        devices = [self._device(i, counted) for i in range(self._dice.randint(2, 7))]
        self._devices += [(on, on, each["name"]) for each in devices]
        if counted:  # Kubernetes 1.34 looks for counters only in the device's own slice
            counters = [{"name": "card", "counters": {"memory": {"value": "5"}}}]
            return [self._slice(on, devices, "all", sharedCounters=counters)]
        parts = [devices[:1], devices[1:]] if self._chance(0.4) else [devices]
        is_incomplete = self._chance(0.1)
        pool = {"of": len(parts) + is_incomplete, "generation": 2}
        older = [self._slice(on, [self._device(8), self._device(9)], "old")] * self._chance(0.2)
        slices = older + [self._slice(on, part, i, **pool) for i, part in enumerate(parts)]
        self._incomplete += slices * is_incomplete
        return [] if is_incomplete else slices

    def _fabric(self):
        def reach():
            values = self._dice.sample("012", 2)
            term = {"matchExpressions": [{"key": self._name, "operator": "In", "values": values}]}
            return {"nodeSelector": {"nodeSelectorTerms": [term]}}

        devices, pool, spec = [self._device(i) for i in range(2)], f"{self._name}-fabric", reach()
        self._devices += [(None, pool, each["name"]) for each in devices]
        if self._chance(0.4):
            devices = [devices[0] | reach(), devices[1] | reach()]
            spec = {"perDeviceNodeSelection": True}
        return [self._slice(None, devices, "all", pool=pool, **spec)]

    def _taint_rule(self):
        _, pool, name = self._dice.choice(self._devices)
        narrower = self._dice.choice([{"pool": pool}, {"device": name}])
        spec = {"deviceSelector": {"driver": self._driver} | narrower, "taint": self._taint()}
        return Kind.DEVICE_TAINT_RULE.document(self._name, spec=spec)

    def _held(self):
        by_pool = {each[1]: each for each in self._dice.sample(self._devices, 3)}
        for i, (on, pool, name) in enumerate(by_pool.values()):  # two might overdraw a counter
            if self._chance(0.7):
                result = {"request": "gpu", "driver": self._driver, "pool": pool, "device": name}
                allocation = {"devices": {"results": [result]}}
                allocation |= {"nodeSelector": _only(on)} if on else {}
                document = claim(f"{self._name}-held{i}", gpu=asking(of=f"{self._name}-any"))
                protected = with_metadata(document, finalizers=[FINALIZER])
                yield protected | {"status": {"allocation": allocation}}

    def _asking(self, counts=(1, 1, 1, 1, 2, 2, 3)):
        choice = self._dice.choice
        return asking(
            choice(counts),
            *self._selectors(choice([0, 0, 1])),
            of=f"{self._name}-{choice(['any', 'any', 'some'])}",
            tolerations=self._dice.sample(_TOLERATIONS, choice([0, 1])),
        )

    def _claim(self, index):
        requests, names = {}, []
        for name in ("x", "y")[: self._dice.choice([1, 1, 2])]:
            options = {each: self._asking() for each in "pqr"[: self._dice.randint(2, 3)]}
            has_options = self._chance(0.35)
            wants_all = not self._incomplete and self._chance(0.25)
            exactly = self._asking([None]) if wants_all else self._asking()
            requests[name] = options if has_options else exactly
            names += [name, *(f"{name}/{each}" for each in options if has_options)]

        def some_requests():
            return {"requests": [self._dice.choice(names)]} if self._chance(0.5) else {}

        config = [self._opaque() | some_requests() for _ in range(self._dice.randrange(3))]
        document = claim(f"{self._name}-own{index}", config=config, **requests)
        if self._chance(0.35):
            attributes = [f"{self._driver}/{each}" for each in ("root", "model", "release", "fast")]
            attribute = self._dice.choice([*attributes, "other.example.com/numa"])
            constraint = {"matchAttribute": attribute} | some_requests()
            document["spec"]["devices"]["constraints"] = [constraint]
        return document


def _only(name):
    fields = [{"key": "metadata.name", "operator": "In", "values": [name]}]
    return {"nodeSelectorTerms": [{"matchFields": fields}]}


def _pinned_to(name):
    return {"affinity": {"nodeAffinity": {REQUIRED: _only(name)}}}
