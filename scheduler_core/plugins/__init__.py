"""The plugins that a configuration may name. Each answers some hooks of `framework.hooks`."""

from scheduler_core.framework.plugin import Plugin
from scheduler_core.plugins.binpack import Binpack
from scheduler_core.plugins.capacity import Capacity
from scheduler_core.plugins.cdp import Cooldown
from scheduler_core.plugins.conformance import Conformance
from scheduler_core.plugins.deviceshare import DeviceShare
from scheduler_core.plugins.drf import Drf
from scheduler_core.plugins.fragmentation import Fragmentation
from scheduler_core.plugins.gang import Gang
from scheduler_core.plugins.network_topology import NetworkTopologyAware
from scheduler_core.plugins.nodegroup import NodeGroup
from scheduler_core.plugins.nodeorder import NodeOrder
from scheduler_core.plugins.overcommit import Overcommit
from scheduler_core.plugins.pdb import DisruptionBudgets
from scheduler_core.plugins.predicates import Predicates
from scheduler_core.plugins.priority import Priority
from scheduler_core.plugins.proportion import Proportion
from scheduler_core.plugins.resource_strategy_fit import ResourceStrategyFit
from scheduler_core.plugins.resourcequota import ResourceQuotas
from scheduler_core.plugins.sla import Sla

PLUGINS: dict[str, type[Plugin]] = {
    plugin.name: plugin
    for plugin in (
        Binpack,
        Capacity,
        Cooldown,
        Conformance,
        DeviceShare,
        Drf,
        Fragmentation,
        Gang,
        NetworkTopologyAware,
        NodeGroup,
        NodeOrder,
        Overcommit,
        DisruptionBudgets,
        Predicates,
        Priority,
        Proportion,
        ResourceQuotas,
        ResourceStrategyFit,
        Sla,
    )
}
