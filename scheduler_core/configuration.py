"""Volcano's scheduler configuration, bare or in its ConfigMap, as a `Policy`.

A misspelling or a wrong type is refused. What Volcano has and vcweb lacks is a warning.
"""

import math
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any

import yaml

from scheduler_core.actions import ACTIONS
from scheduler_core.admission.documents import parse_documents
from scheduler_core.errors import InputError
from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.hooks import FairShare
from scheduler_core.framework.plugin import EXTENSION_POINTS
from scheduler_core.framework.policy import GATHER_AFTER_S, MOST_DOMAINS, Policy
from scheduler_core.objects.pod_group import EvictionRule
from scheduler_core.objects.wire import Json, text_at
from scheduler_core.plugins import PLUGINS

DEFAULT_CONFIGURATION = b"""\
actions: "enqueue, allocate, backfill"
tiers:
- plugins: [{name: priority}, {name: gang, enablePreemptable: false}, {name: conformance}]
- plugins: [{name: overcommit}, {name: drf, enablePreemptable: false}, {name: predicates},
            {name: proportion}, {name: nodeorder}, {name: binpack}]
"""
RECOMMENDED_CONFIGURATION = b"""\
# The recommended configuration: fair share for a GPU cluster, with no eviction.
# docs/replay.md has the evidence for it.
actions: "enqueue, allocate, backfill"
configurations:
- name: allocate
  arguments: {gather-multi-node-after: 1h, gather-after: 48h, gather-against-all-after: 90h}
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins:
  - {name: overcommit}
  - {name: drf}
  - {name: predicates}
  # Each GPU model is shared out by itself. NVIDIA's GPU Feature Discovery sets this label.
  - name: proportion
    arguments: {gpu-model-label: nvidia.com/gpu.product}
  # It is here for pods' own preferences. The next plugin judges how full a node is.
  - name: nodeorder
    arguments: {leastrequested.weight: 0, balancedresource.weight: 0}
  # Small GPU jobs share nodes, so that whole ones stay free for gangs. Other pods spread out.
  - name: resource-strategy-fit
    arguments:
      resourceStrategyFitWeight: 1
      resources:
        nvidia.com/gpu: {type: MostAllocated, weight: 10}
        amd.com/gpu: {type: MostAllocated, weight: 10}
        cpu: {type: LeastAllocated}
        memory: {type: LeastAllocated}
  # These two act only on nodes whose cards Volcano's vGPU device plugin shares out.
  - name: deviceshare
    arguments: {deviceshare.VGPUEnable: true}
  - {name: fragmentation}
"""
LARGEST_CONFIGURATION = 2**20
SHORTEST_GATHER_AFTER_S = 120.0

ALIASES = {"gangpreempt": EvictionRule.PREEMPT, "gangreclaim": EvictionRule.RECLAIM}
ABSENT_ACTIONS = ("shuffle",)
ABSENT_PLUGINS = (
    *("extender", "numa-aware", "rescheduling"),
    *("task-topology", "tdm", "usage"),
)
_ACTION_NAMES = (*ACTIONS, *ALIASES, *ABSENT_ACTIONS)
_FLAGS = (
    *dict.fromkeys(point.flag for point in EXTENSION_POINTS),
    *("enablePreemptive", "enabledOverused", "enableBestNode", "enableTargetJob"),
    *("enableReservedNodes", "enabledClusterOrder", "enabledSubJobReady", "enabledSubJobOrder"),
    *("enabledSubJobPipelined", "enabledHyperNodeOrder", "enabledHyperNodeGradient"),
)
_KEYS = ("actions", "tiers", "configurations", "metrics")
_CONFIG_MAP_KEY = "volcano-scheduler.conf"


def read_policy(data: bytes = DEFAULT_CONFIGURATION) -> Policy:
    """The policy that a configuration file gives. A bad one is an `InputError`."""
    return policy_from(_parse(data))


def is_configuration(document: object) -> bool:
    """Whether a document is a scheduler configuration, bare or in its ConfigMap."""
    bare = (
        isinstance(document, dict)
        and "kind" not in document
        and not document.keys().isdisjoint(_KEYS)
    )
    return bare or bool(text_at(document, "data", _CONFIG_MAP_KEY))


def policy_from(documents: list[Any]) -> Policy:
    """`read_policy`, for a file that is parsed already."""
    document = _unwrap(documents)
    for key in document:
        if key not in _KEYS:
            raise _misspelt(str(key), "key", _KEYS)
    actions, warnings = _actions(document.get("actions"))
    warnings += ["vcweb does not read metrics."] * ("metrics" in document)

    arguments: dict[str, Json] = {}
    for entry in _entries(document, "configurations"):
        name = _name(entry, "action", _ACTION_NAMES)
        arguments.setdefault(ALIASES.get(name, name), {}).update(_mapping(entry, "arguments"))
    readers = {name: Arguments(name, arguments.get(name, {})) for name in ACTIONS}
    breaks = frozenset(
        r for r in EvictionRule if readers[r].boolean("allowWholeBundle", default=True)
    )
    gathering = _gathering(readers["allocate"])
    patience = readers["allocate"].duration("topology-patience", 0.0)
    most_domains = {rule: readers[rule].integer("maxDomains", 0) for rule in EvictionRule}
    can_grow = readers["enqueue"].boolean("cluster-can-grow", default=False)
    warnings += [warning for reader in readers.values() for warning in _leftovers(reader)]

    answers: dict[str, Any] = {point.field: [] for point in EXTENSION_POINTS}
    for tier in _entries(document, "tiers"):
        if strays := [key for key in tier if key != "plugins"]:
            raise InputError(f"a tier has the key {strays[0]!r}; it takes only plugins")
        for entry in _entries(tier, "plugins"):
            warnings += _add_plugin(entry, answers)
    answers["preempt_orders"].sort(key=lambda plugin: not plugin.binds_in_every_tier)
    plugins = [plugin for listed in answers.values() for plugin in listed]
    group_fields = [field for plugin in plugins for field in getattr(plugin, "reads", ())]
    by_plugin = max([getattr(plugin, "most_domains", 0) for plugin in plugins], default=0)
    by_size = [plugin for plugin in plugins if plugin.bounds_by_size and not can_grow]
    if can_grow:
        answers["admission_tests"] = [p for p in answers["admission_tests"] if not p.bounds_by_size]
    if len({type(plugin) for plugin in answers["fair_shares"]}) > 1:
        warnings.append(
            "More than one of proportion, capacity and drf with enableHierarchy divides the "
            "cluster, and only the first is heard; remove the others."
        )
    said = tuple(dict.fromkeys(warnings))
    source = yaml.safe_dump(document, sort_keys=False, default_flow_style=None)
    return Policy(
        actions,
        **gathering,
        topology_patience=patience,
        most_domains={r: max(n, 0) or by_plugin or MOST_DOMAINS for r, n in most_domains.items()},
        cluster_can_grow=can_grow,
        size_bounds_admission=bool(by_size),
        ceiling_bounds_admission=any(FairShare in plugin.hooks for plugin in by_size),
        **answers,
        group_fields=tuple(dict.fromkeys(group_fields)),
        breaks_gangs=breaks,
        warnings=said,
        source=source,
    )


def _gathering(allocate: Arguments) -> dict[str, Any]:
    """The fields of `Policy` that say when gangs gather."""
    gather_after = allocate.duration("gather-after", GATHER_AFTER_S)
    multi_node = allocate.duration("gather-multi-node-after", math.inf)
    against_all = allocate.duration("gather-against-all-after", math.inf)
    for name, seconds in {
        "gather-after": gather_after,
        "gather-multi-node-after": multi_node,
    }.items():
        if seconds < SHORTEST_GATHER_AFTER_S:
            raise allocate.wrong(name, f"{seconds:g}s", "2m or more")
    if against_all < gather_after:
        raise allocate.wrong(
            "gather-against-all-after", f"{against_all:g}s", "no less than gather-after"
        )
    return {
        "gathers": allocate.boolean("gather", default=True),
        "gather_after": gather_after,
        "gather_multi_node_after": multi_node,
        "gather_against_all_after": against_all,
    }


def _parse(data: bytes) -> list[Any]:
    if len(data) > LARGEST_CONFIGURATION:
        raise InputError("a scheduler configuration may be 1 MiB at most; is this the right file?")
    return parse_documents(data)


def _unwrap(parsed: list[Any]) -> Json:
    documents = [each for each in parsed if isinstance(each, dict)]
    for document in documents:
        if text := text_at(document, "data", _CONFIG_MAP_KEY):
            try:
                return _unwrap(_parse(text.encode()))
            except InputError as error:
                raise InputError(f"in {_CONFIG_MAP_KEY}, {error}") from None
    if len(documents) != 1 or "kind" in documents[0]:
        raise InputError(
            "not a scheduler configuration; give one with actions and tiers, "
            f"or a ConfigMap with the key {_CONFIG_MAP_KEY}"
        )
    return documents[0]


def _actions(listed: object) -> tuple[tuple[str, ...], list[str]]:
    if not isinstance(listed, str) or not listed.strip(", "):
        raise InputError('actions must be one string, such as "enqueue, allocate, backfill"')
    given = [_known(n.strip(), "action", _ACTION_NAMES) for n in listed.split(",") if n.strip()]
    names = [str(ALIASES.get(name, name)) for name in given]
    warnings = [f"vcweb lacks the action {n}, and skips it." for n in names if n not in ACTIONS]
    if "allocate" not in names:
        warnings.append("Without the action allocate, no pod that requests anything will start.")
    return tuple(name for name in names if name in ACTIONS), warnings


def _add_plugin(entry: Json, answers: dict[str, Any]) -> list[str]:
    name = _name(entry, "plugin", (*PLUGINS, *ABSENT_PLUGINS))
    if name not in PLUGINS:
        return [f"vcweb lacks the plugin {name}, and skips it."]
    flags = Arguments(name, {k: v for k, v in entry.items() if k not in ("name", "arguments")})
    enabled = {flag: flags.boolean(flag, default=True) for flag in _FLAGS}
    hierarchy = flags.boolean("enableHierarchy", default=False)
    arguments = Arguments(name, _mapping(entry, "arguments"), hierarchy=hierarchy)
    plugin = PLUGINS[name].configured(arguments)
    for field, hook, flag in EXTENSION_POINTS:
        if hook in plugin.hooks and enabled[flag]:
            answers[field].append(plugin)
    return [*_leftovers(arguments), *_leftovers(flags)]


def _leftovers(arguments: Arguments) -> Iterator[str]:
    yield from arguments.warnings
    for name in arguments.unread:
        yield f"{arguments.owner}: vcweb does not read {name}, so it has no effect."
    for section in arguments.sections:
        yield from _leftovers(section)


def _entries(parent: Json, key: str) -> list[Json]:
    entries = parent.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        example = "plugins: [...]" if key == "tiers" else "name: ..."
        raise InputError(f"{key} must be a list; write each entry as '- {example}'")
    return entries


def _mapping(entry: Json, key: str) -> Json:
    value = entry.get(key) or {}
    if not isinstance(value, dict):
        raise InputError(f"{entry['name']}: {key} must be a mapping; write each as 'key: value'")
    return value


def _name(entry: Json, what: str, known: Collection[str]) -> str:
    if not (name := text_at(entry, "name")):
        raise InputError(f"a {what} entry has no name; write it as '- name: ...'")
    return _known(name, what, known)


def _known(name: str, what: str, known: Collection[str]) -> str:
    if name.lower() not in known:
        raise _misspelt(name, what, known)
    return name.lower()


def _misspelt(name: str, what: str, known: Collection[str]) -> InputError:
    close = get_close_matches(name.lower(), known, n=1)
    fix = f"did you mean {close[0]}?" if close else f"use one of {', '.join(sorted(known))}"
    return InputError(f"there is no {what} {name!r}; {fix}")
