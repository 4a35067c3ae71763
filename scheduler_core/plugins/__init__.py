"""The policy, as small values that answer the hooks of `framework.hooks`."""

from collections.abc import Callable

from scheduler_core.framework.arguments import Arguments
from scheduler_core.plugins.binpack import Binpack
from scheduler_core.plugins.capacity import Capacity
from scheduler_core.plugins.cdp import Cooldown
from scheduler_core.plugins.conformance import Conformance
from scheduler_core.plugins.drf import Drf
from scheduler_core.plugins.gang import Gang
from scheduler_core.plugins.nodegroup import NodeGroup
from scheduler_core.plugins.nodeorder import NodeOrder
from scheduler_core.plugins.overcommit import Overcommit
from scheduler_core.plugins.pdb import DisruptionBudgets
from scheduler_core.plugins.predicates import Predicates
from scheduler_core.plugins.priority import Priority
from scheduler_core.plugins.proportion import Proportion
from scheduler_core.plugins.resourcequota import ResourceQuotas
from scheduler_core.plugins.sla import Sla

PLUGINS: dict[str, Callable[[Arguments], object]] = {
    "binpack": Binpack.configured,
    "capacity": Capacity.configured,
    "cdp": lambda _: Cooldown(),
    "conformance": lambda _: Conformance(),
    "drf": Drf.configured,
    "gang": lambda _: Gang(),
    "nodegroup": NodeGroup.configured,
    "nodeorder": NodeOrder.configured,
    "overcommit": Overcommit.configured,
    "pdb": lambda _: DisruptionBudgets(),
    "predicates": Predicates.configured,
    "priority": lambda _: Priority(),
    "proportion": Proportion.configured,
    "resourcequota": lambda _: ResourceQuotas(),
    "sla": Sla.configured,
}
