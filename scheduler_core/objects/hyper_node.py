"""The two objects that describe the network: HyperNodes, and the ConfigMap that names labels."""

import re
from typing import Annotated, Any, Literal

import msgspec
import yaml

from scheduler_core.errors import InputError
from scheduler_core.objects.labels import LabelSelector, Requirements
from scheduler_core.objects.topology import Count, Name
from scheduler_core.objects.wire import Metadata, Source, Wire, decode

SOURCE_KEY = "volcano.sh/network-topology-source"
DISCOVERY_KEY = "volcano-controller.conf"
_LONGEST_PATTERN = 1000
_LONGEST_DISCOVERY = 2**16
_MOST_LEVELS = 16


class _Exact(Wire, frozen=True):
    name: str = ""


class _Regex(Wire, frozen=True):
    pattern: Annotated[str, msgspec.Meta(max_length=_LONGEST_PATTERN)] = ""


class _Selector(Wire, frozen=True):
    exact_match: _Exact | None = None
    regex_match: _Regex | None = None
    label_match: LabelSelector | None = None


class _Member(Wire, frozen=True):
    type: Literal["Node", "HyperNode"]
    selector: _Selector = _Selector()


class _Spec(Wire, frozen=True):
    tier: Count
    tier_name: Name = ""
    members: tuple[_Member, ...] = ()


class _Status(Wire, frozen=True):
    node_count: int | None = None


class _Document(Wire, frozen=True):
    metadata: Metadata
    spec: _Spec
    status: _Status = _Status()


class HyperNode(msgspec.Struct, frozen=True):
    """Volcano's object for one domain of the network, such as a rack."""

    key: str
    uid: str = ""
    tier: int = 0
    tier_name: str = ""
    nodes: tuple[str, ...] = ()  # by name
    patterns: tuple[str, ...] = ()  # of nodes' names
    selectors: tuple[Requirements, ...] = ()  # of nodes' labels
    children: tuple[str, ...] = ()  # HyperNodes, by name
    is_from_labels: bool = False  # Volcano's controller made it from node labels
    node_count: int | None = None  # as its status has it
    problem: str = ""


def read_hyper_node(source: Source) -> HyperNode:
    document = decode(source, _Document)
    meta, spec = document.metadata, document.spec
    if not spec.members:
        raise InputError("spec.members: there are none; list its nodes, or the HyperNodes below it")
    for position, member in enumerate(spec.members):
        _check(member.selector, f"spec.members[{position}].selector")
    of_nodes = [member.selector for member in spec.members if member.type == "Node"]
    of_children = [member.selector for member in spec.members if member.type == "HyperNode"]
    return HyperNode(
        key=meta.name,
        uid=meta.uid,
        tier=spec.tier,
        tier_name=spec.tier_name,
        nodes=tuple(each.exact_match.name for each in of_nodes if each.exact_match),
        patterns=tuple(each.regex_match.pattern for each in of_nodes if each.regex_match),
        selectors=tuple(each.label_match.requirements for each in of_nodes if each.label_match),
        children=tuple(each.exact_match.name for each in of_children if each.exact_match),
        is_from_labels=meta.labels.get(SOURCE_KEY) == "label",
        node_count=document.status.node_count,
    )


def _check(selector: _Selector, path: str) -> None:
    ways = selector.exact_match, selector.regex_match, selector.label_match
    if sum(each is not None for each in ways) != 1:
        raise InputError(f"{path}: give exactly one of exactMatch, regexMatch and labelMatch")
    if selector.exact_match and not selector.exact_match.name:
        raise InputError(f"{path}.exactMatch.name: missing; name the member")
    if selector.regex_match:
        if not selector.regex_match.pattern:
            raise InputError(f"{path}.regexMatch.pattern: missing; write one such as ^rack1-")
        try:
            re.compile(selector.regex_match.pattern)
        except re.error as error:
            raise InputError(
                f"{path}.regexMatch.pattern: {error.msg}; write one such as ^rack1-"
            ) from None


class _Level(Wire, frozen=True):
    node_label: Name


_Levels = Annotated[tuple[_Level, ...], msgspec.Meta(max_length=_MOST_LEVELS)]


class _Config(Wire, frozen=True):
    network_topology_types: Annotated[dict[Any, _Levels], msgspec.Meta(max_length=64)] = {}


class _Source(Wire, frozen=True):
    source: str = ""
    enabled: bool = False
    config: Any = None


class _ControllerConfiguration(Wire, frozen=True):
    network_topology_discovery: Annotated[tuple[_Source, ...], msgspec.Meta(max_length=64)] = ()


class _ConfigMap(Wire, frozen=True):
    metadata: Metadata
    data: dict[str, Any] | None = None


class Discovery(msgspec.Struct, frozen=True):
    """What a ConfigMap says of finding domains from node labels. Most say nothing."""

    key: str
    hierarchies: tuple[tuple[str, ...], ...] = ()  # each has label keys, the widest first
    other_sources: tuple[str, ...] = ()
    problem: str = ""


def read_discovery(source: Source) -> Discovery:
    document = decode(source, _ConfigMap)
    key, text = document.metadata.key, (document.data or {}).get(DISCOVERY_KEY)
    if not text:
        return Discovery(key)
    if not isinstance(text, str) or len(text) > _LONGEST_DISCOVERY:
        raise InputError(f"data.{DISCOVERY_KEY}: it must be text of 64 KiB at most")
    try:
        given = msgspec.convert(yaml.safe_load(text) or {}, _ControllerConfiguration)
        enabled = [each for each in given.network_topology_discovery if each.enabled]
        configs = [msgspec.convert(e.config or {}, _Config) for e in enabled if e.source == "label"]
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise InputError(f"data.{DISCOVERY_KEY}: {' '.join(str(error).split())}") from None
    # The last entry of each list stands for the node itself.
    hierarchies = [
        tuple(level.node_label for level in levels[:-1])
        for config in configs
        for levels in config.network_topology_types.values()
    ]
    others = tuple(each.source[:40] for each in enabled if each.source != "label")
    return Discovery(key, tuple(filter(None, hierarchies)), others)
