"""What the report says of the network: each node's domains, each group's, and what is wrong."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler_core.framework.request import GangRequest, Minimum, into_pod_sets
from scheduler_core.framework.units import Unit, Units
from scheduler_core.objects.hyper_node import DISCOVERY_KEY
from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.objects.topology import SOFT, NetworkTopology
from scheduler_core.reporting.report import DomainName, TopologyReport
from scheduler_core.session.session import Session
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.columns import Columns
from scheduler_core.state.groups import Group
from scheduler_core.state.network import Domain, Network


def name_of(network: Network, domain: Domain) -> DomainName:
    """The domain, as the report gives one."""
    return DomainName(domain.name, domain.tier, network.word_for(domain.tier))


def domains_by_node(columns: Columns) -> dict[str, list[DomainName]]:
    """The domains of each node that is in any, the widest first."""
    network = columns.network
    if not network.exists:
        return {}
    paths = {d: [name_of(network, each) for each in d.lineage][-2::-1] for d in network.named}
    lowest = ((node, network.lowest_of(row)) for node, row in columns.rows.items())
    return {node: paths[domain] for node, domain in lowest if domain in paths}


def unusable_limit(network: Network, topology: NetworkTopology) -> str:
    """A sentence on why no domain could ever be within a hard limit, or nothing if one could."""
    if topology.problem:
        return f"Its network topology cannot be read: {topology.problem}."
    if (limit := network.limit_of(topology)) is not None and limit >= network.tiers.min():
        return ""
    if not network.exists:
        return "It has a hard network topology, and no HyperNode or node label gives any domain."
    names = {tier: name for name, tiers in network.tiers_by_name.items() for tier in tiers}
    known = ", ".join(f"{t} ({names[t]})" if t in names else str(t) for t in network.by_tier)
    if limit is not None:
        return f"It must stay within tier {limit}, and no domain is so low. The tiers are {known}."
    has = "several tiers have" if topology.tier_name in network.tiers_by_name else "no tier has"
    return f"Its limit is {topology.tier_name[:70]!r}, and {has} that name. The tiers are {known}."


def topology_report(session: Session, group: Group) -> TopologyReport | None:
    """None for a group that has no topology."""
    if not group.topology:
        return None
    columns, topology = session.nodes.columns, group.topology
    network, limit = columns.network, columns.network.limit_of(topology)
    report = TopologyReport("soft", "")
    if topology.is_hard:
        given = topology.tier_name or ("" if topology.tier is None else f"tier {topology.tier}")
        report = TopologyReport(
            "hard", given if limit is None else f"one {network.word_for(limit)}", limit
        )
    holding = [pod for pod in _holding(group) if pod.node in columns.rows]
    if not holding or not network.exists:
        return replace(report, is_over_limit=is_over_its_limit(columns, group))
    rows = {columns.rows[pod.node] for pod in holding}
    domain, lowest = network.lowest_with(rows), {network.lowest_of(row) for row in rows}
    ideal = ideal_tier_of(session, holding)
    ideal = domain.tier if ideal is None else min(ideal, domain.tier)  # a node may be down
    return replace(
        report,
        domain=name_of(network, domain),
        lowest_domains=sorted(each.name for each in lowest if each is not network.root),
        ideal=network.word_for(ideal),
        is_ideal=domain.tier == ideal,
        is_over_limit=is_over_its_limit(columns, group),
    )


def ideal_tier_of(session: Session, pods: list[Pod]) -> int | None:
    """The lowest tier that could hold all of these pods."""
    pod_sets = into_pod_sets(replace(p, sub_group=None) if p.sub_group else p for p in pods)
    units = Units(Unit(SOFT, frozenset()), (), ())
    return session.nodes.ideal_tier(GangRequest(pod_sets, Minimum(len(pods)), units=units))


def is_over_its_limit(columns: Columns, group: Group) -> bool:
    """Whether the placed pods of one of its hard units lie in no allowed domain."""
    rows: dict[tuple[object, NetworkTopology | None], list[int]] = {}
    for pod in _holding(group):
        if (row := columns.rows.get(pod.node)) is not None:
            rows.setdefault((None, group.topology), []).append(row)
            if name := pod.sub_group:
                topology = group.sub_group_policies[name.policy].topology
                rows.setdefault((name, topology), []).append(row)
    network = columns.network
    for (_, topology), own in rows.items():
        if topology and topology.is_hard and not topology.problem:
            limit = network.limit_of(topology)
            if limit is None or network.lowest_with(own).tier > limit:
                return True
    return False


def network_warnings(state: ClusterState) -> Iterator[str]:
    """What is wrong with the objects that describe the network."""
    sources = state.nodes.network
    for each in sources.discoveries.values():
        if each.problem:
            yield f"ConfigMap {each.key} cannot be read, and gives no domains: {each.problem}."
        for source in each.other_sources:
            yield (
                f"The {DISCOVERY_KEY} of ConfigMap {each.key} names the source {source!r}. vcweb "
                "finds domains only from labels, so HyperNodes from it are not kept up to date."
            )
    if sources.hyper_nodes or sources.discoveries:
        for name, why in state.nodes.view()[0].network.left_out.items():
            kind = "HyperNode" if name in sources.hyper_nodes else "Domain"
            yield f"{kind} {name} is left out: {why}."


def _holding(group: Group) -> list[Pod]:
    return [pod for pod in group.pods.values() if pod.standing is Standing.HOLDING]
