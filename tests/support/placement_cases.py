"""Small random clusters, each with one pod to place. The same seed gives the same case.

Labels and ports come from short lists, so that rules often meet something that they match.
"""

from itertools import cycle
from random import Random
from typing import NamedTuple

from scheduler_core.objects.kinds import Kind
from tests.support.builders import node, taint

ZONE, RACK, HOST = "topology.kubernetes.io/zone", "example.com/rack", "kubernetes.io/hostname"
NAMESPACES = [
    {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
    for name, labels in {
        "red": {"team": "ml", "stage": "live"},
        "blue": {"team": "ml"},
        "grey": {"team": "web", "stage": "trial"},
    }.items()
]
_NAMES = [each["metadata"]["name"] for each in NAMESPACES]
_NAMESPACE_LABELS = {
    "team": ["ml", "web"],
    "stage": ["live", "trial"],
    "kubernetes.io/metadata.name": _NAMES,
}
_NODE_LABELS = {ZONE: ["a", "b", "c"], RACK: ["r1", "r2", ""], "model": ["2", "9", "10", "new"]}
_POD_LABELS = {"app": ["db", "web"], "tier": ["front", "back"]}
# Apart from the others, because a key may not be in both a selector and `matchLabelKeys`.
_KEYED_LABELS = {"release": ["v1", "v2"], "tenant": ["x", "y"]}
_TAINTS = {"gpu": ["", "big"], "spot": ["", "yes"]}
_EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
_OPERATORS = ["In", "NotIn", "Exists", "DoesNotExist"]
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_FAMILIES = [
    "taints",
    "node",
    "affinity",
    "anti",
    "shunned",
    "spread",
    "ports",
    "spread",
    "policies",
]


class Resident(NamedTuple):
    pod: dict
    state: str  # "running", "terminating" or "finished"


class Case(NamedTuple):
    seed: int
    nodes: list  # at least two are not cordoned
    residents: list  # at least one is running
    probe: dict


def case(seed):
    dice = _Dice(seed)
    names = [f"n{i}-of-{seed}" for i in range(dice.randint(3, 6))]
    nodes = [dice.node(name, may_cordon=i >= 2) for i, name in enumerate(names)]
    number = dice.randint(6, 11) if "spread" in dice.families else dice.randint(2, 7)
    others = dice.choices(["running", "terminating", "finished"], [7, 2, 1], k=number)
    probe, homes = dice.probe(names), dice.choices(names, k=number + 1)
    if "policies" in dice.families:
        dice.bar(probe, nodes[-1])
        if dice.chance(0.8):  # the barred node alone is empty, so it matters whether it counts
            homes = cycle(names[:-1])
    residents = [
        Resident(dice.resident(f"resident-{i}", home), state)
        for i, (state, home) in enumerate(zip(["running", *others], homes, strict=False))
    ]
    return Case(seed, nodes, residents, probe)


def _given(**fields):
    return {name: value for name, value in fields.items() if value is not None}


class _Dice(Random):
    def __init__(self, seed):
        super().__init__(seed)
        # With every rule at once nearly all nodes refuse, and one rule hides a fault in another.
        self.families = {each for each in _FAMILIES if self.chance(0.06)}
        self.families.add(_FAMILIES[seed % len(_FAMILIES)])
        if "policies" in self.families:
            self.families.add("spread")
        # Skew takes many like pods to show, and the other rules want variety.
        self.signature = 0.8 if "spread" in self.families else 0.35

    def chance(self, share):
        return self.random() < share

    def maybe(self, share, value):
        return value if self.chance(share) else None

    def some(self, choices):
        return self.sample(list(choices), self.randint(1, 2))

    def few(self):
        return range(self.choices([1, 2, 3], [6, 3, 1])[0])

    def usual(self, values):
        return values[0] if self.chance(self.signature) else self.choice(values)

    def labels(self, choices, share):
        return {key: self.choice(values) for key, values in choices.items() if self.chance(share)}

    def node(self, name, may_cordon):
        labels = self.labels(_NODE_LABELS, 0.88) | self.labels({HOST: [name]}, 0.93)
        tainted = "taints" in self.families
        taints = self.labels(_TAINTS, 0.35 * tainted)
        return node(
            name,
            labels=labels,
            taints=[taint(key, self.choice(_EFFECTS), value) for key, value in taints.items()],
            cordoned=may_cordon and self.chance(0.25 if tainted else 0.02),
        )

    def pod(self, name, **spec):
        namespace = self.usual(_NAMES)
        spec = {"containers": [{"name": "main", "image": "none"}]} | _given(**spec)
        if "ports" in self.families and self.chance(0.9):
            self.open_ports(spec)
        choices = _POD_LABELS | _KEYED_LABELS
        labels = {key: self.usual(values) for key, values in choices.items() if self.chance(0.87)}
        return Kind.POD.document(f"{namespace}/{name}", metadata={"labels": labels}, spec=spec)

    def resident(self, name, on):
        affinity = _given(
            podAntiAffinity=self.maybe(0.6 * ("shunned" in self.families), self.pod_terms()),
            podAffinity=self.maybe(0.05, self.pod_terms()),  # binds nobody but the resident
        )
        scheduler = self.choice(["volcano", "another"])
        return self.pod(name, nodeName=on, schedulerName=scheduler, affinity=affinity or None)

    def probe(self, names):
        def within(family, value, share=1):
            return self.maybe(share * (family in self.families), value)

        selector = within("node", self.one_label(_NODE_LABELS), 0.2)
        affinity = _given(
            nodeAffinity=within("node", self.node_terms(names), 0.4 if selector else 1),
            podAffinity=within("affinity", self.pod_terms()),
            podAntiAffinity=within("anti", self.pod_terms()),
        )
        keys = self.sample([ZONE, RACK, HOST], self.choice([1, 1, 2]))
        tolerations = [self.toleration() for _ in range(self.randint(1, 4))]
        return self.pod(
            "probe",
            schedulerName="volcano",
            tolerations=within("taints", tolerations, 0.8),
            nodeSelector=selector,
            affinity=affinity or None,
            topologySpreadConstraints=within("spread", [self.spread(key) for key in keys]),
        )

    def toleration(self):
        key = self.choices([*_TAINTS, "node.kubernetes.io/unschedulable", None], [4, 4, 2, 1])[0]
        operator = self.choice(["Exists", "Equal", None]) if key else "Exists"
        value = None if operator == "Exists" else self.choice(_TAINTS.get(key, [""]))
        effect = self.maybe(0.5, self.choice(_EFFECTS))
        return _given(key=key, operator=operator, value=value or None, effect=effect)

    def one_label(self, choices):
        key = self.choice(list(choices))
        return {key: self.usual(choices[key])}

    def expression(self, choices):
        key, operator = self.choice(list(choices)), self.choices(_OPERATORS, [3, 3, 3, 1])[0]
        values = self.some(choices[key]) if operator.endswith("In") else None
        return _given(key=key, operator=operator, values=values)

    def node_terms(self, names):
        def expression():
            if self.chance(0.7):
                return self.expression(_NODE_LABELS)
            bound = self.choice(["2", "9", "10"])
            return {"key": "model", "operator": self.choice(["Gt", "Lt"]), "values": [bound]}

        def term():
            operator, name = self.choice(["In", "NotIn"]), self.choice(names)
            field = {"key": "metadata.name", "operator": operator, "values": [name]}
            return _given(
                matchExpressions=self.maybe(0.9, [expression() for _ in self.few()]),
                matchFields=self.maybe(0.2, [field]),
            )

        return {_REQUIRED: {"nodeSelectorTerms": [term() for _ in range(self.randint(1, 3))]}}

    def selector(self, choices, empty=0.15):
        if self.chance(empty):
            return {}
        labels = self.maybe(0.55, self.one_label(choices))
        expressions = self.maybe(0.15 if labels else 1, [self.expression(choices)])
        return _given(matchLabels=labels, matchExpressions=expressions)

    def namespace_selector(self):
        """kube-scheduler 1.34 takes one that only excludes to mean every namespace; we do not."""
        selector = self.selector(_NAMESPACE_LABELS, empty=0.3)
        operators = {each["operator"] for each in selector.get("matchExpressions", ())}
        excludes = "matchLabels" not in selector and operators & {"NotIn", "DoesNotExist"}
        return {} if excludes else selector

    def pod_terms(self):
        def term():
            selector = self.maybe(0.93, self.selector(_POD_LABELS))
            keyed = 0 if selector is None else 0.25
            same, other = self.sample(list(_KEYED_LABELS), 2)
            return _given(
                topologyKey=self.choice([ZONE, RACK, HOST]),
                labelSelector=selector,
                namespaces=self.maybe(0.3, self.some(_NAMES)),
                namespaceSelector=self.maybe(0.35, self.namespace_selector()),
                matchLabelKeys=self.maybe(keyed, [same]),
                mismatchLabelKeys=self.maybe(keyed, [other]),
            )

        return {_REQUIRED: [term() for _ in self.few()]}

    def spread_selector(self):
        """Mostly one that matches the usual pod, or there would be little to count."""
        if self.chance(0.6):
            return {"matchLabels": self.one_label(_POD_LABELS)}
        return self.selector(_POD_LABELS)

    def spread(self, key):
        hard, selector = self.chance(0.93), self.maybe(0.95, self.spread_selector())
        return _given(
            topologyKey=key,
            whenUnsatisfiable="DoNotSchedule" if hard else "ScheduleAnyway",
            maxSkew=self.choice([1, 1, 1, 1, 2, 3]),
            labelSelector=selector,
            minDomains=self.maybe(0.35 * hard, self.randint(2, 5)),
            nodeAffinityPolicy=self.choice(["Honor", "Ignore", None]),
            nodeTaintsPolicy=self.choice(["Honor", "Ignore", None]),
            matchLabelKeys=self.maybe(0 if selector is None else 0.3, self.some(_KEYED_LABELS)),
        )

    def bar(self, probe, node):
        """Keep the probe off a node, by one of the two means that spread has a policy for."""
        if self.chance(0.8):
            node["metadata"]["labels"] |= {ZONE: "apart", RACK: "apart"}
        if self.chance(0.5):
            node["spec"]["taints"].append(taint("barred", self.choice(_EFFECTS[:2])))
        else:
            node["metadata"]["labels"]["barred"] = "yes"
            term = {"matchExpressions": [{"key": "barred", "operator": "DoesNotExist"}]}
            affinity = probe["spec"].setdefault("affinity", {})
            affinity["nodeAffinity"] = {_REQUIRED: {"nodeSelectorTerms": [term]}}

    def open_ports(self, spec):
        if on_host := self.chance(0.25):
            spec["hostNetwork"] = True
        for number in self.some([80, 443]):
            port = _given(
                containerPort=number if on_host else 8000,
                hostPort=self.maybe(0.3 if on_host else 0.9, number),
                protocol=self.choice([None, None, "TCP", "TCP", "UDP", "SCTP"]),
                hostIP=self.choice([None, "0.0.0.0", "192.0.2.1", "192.0.2.1", "192.0.2.2"]),
            )
            container = {"name": f"port-{number}", "image": "none", "ports": [port]}
            place = self.choice(["containers", "containers", "initContainers"])
            if place == "initContainers" and self.chance(0.5):
                container["restartPolicy"] = "Always"  # a sidecar
            spec.setdefault(place, []).append(container)
