"""The policy, as small values that answer the hooks of `session.policy`."""

from collections.abc import Callable

from scheduler_core.plugins.arguments import Arguments
from scheduler_core.plugins.binpack import Binpack
from scheduler_core.plugins.conformance import Conformance
from scheduler_core.plugins.drf import Drf
from scheduler_core.plugins.gang import Gang
from scheduler_core.plugins.nodeorder import NodeOrder
from scheduler_core.plugins.overcommit import Overcommit
from scheduler_core.plugins.predicates import Predicates
from scheduler_core.plugins.priority import Priority
from scheduler_core.plugins.proportion import Proportion

PLUGINS: dict[str, Callable[[Arguments], object]] = {
    "binpack": Binpack.configured,
    "conformance": lambda _: Conformance(),
    "drf": lambda _: Drf(),
    "gang": lambda _: Gang(),
    "nodeorder": NodeOrder.configured,
    "overcommit": Overcommit.configured,
    "predicates": Predicates.configured,
    "priority": lambda _: Priority(),
    "proportion": lambda _: Proportion(),
}
