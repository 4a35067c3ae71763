"""The base class of plugins, which checks each against the hooks that it declares."""

from inspect import get_annotations
from typing import ClassVar, NamedTuple

from scheduler_core.framework import hooks
from scheduler_core.framework.arguments import Arguments
from scheduler_core.framework.request import GroupField


class ExtensionPoint(NamedTuple):
    """A place where a hook is asked."""

    field: str  # of `Policy`, which lists the plugins that answer there
    hook: type
    flag: str  # of Volcano's configuration, which turns it off for one plugin


EXTENSION_POINTS = (
    ExtensionPoint("group_orders", hooks.GroupOrder, "enableJobOrder"),
    ExtensionPoint("pod_orders", hooks.PodOrder, "enableTaskOrder"),
    ExtensionPoint("queue_orders", hooks.QueueOrder, "enableQueueOrder"),
    ExtensionPoint("readiness", hooks.Readiness, "enableJobReady"),
    ExtensionPoint("fair_shares", hooks.FairShare, "enabledAllocatable"),
    ExtensionPoint("admission_tests", hooks.AdmissionTest, "enableJobEnqueued"),
    ExtensionPoint("quota_tests", hooks.QuotaTest, "enableJobEnqueued"),
    ExtensionPoint("admission_deadlines", hooks.Deadline, "enableJobEnqueued"),
    ExtensionPoint("gathering_deadlines", hooks.Deadline, "enableJobPipelined"),
    ExtensionPoint("domain_providers", hooks.DomainProvider, "enablePredicate"),
    ExtensionPoint("node_resources", hooks.NodeResource, "enablePredicate"),
    ExtensionPoint("node_filters", hooks.NodeFilter, "enablePredicate"),
    ExtensionPoint("inter_pod_filters", hooks.InterPodFilter, "enablePredicate"),
    ExtensionPoint("enforcers", hooks.Enforcer, "enablePredicate"),
    ExtensionPoint("node_preferences", hooks.NodePreference, "enableNodeOrder"),
    ExtensionPoint("inter_pod_scorers", hooks.InterPodScorer, "enableNodeOrder"),
    ExtensionPoint("domain_scorers", hooks.DomainScorer, "enableNodeOrder"),
    ExtensionPoint("fill_scorers", hooks.FillScorer, "enableNodeOrder"),
    ExtensionPoint("card_sharing", hooks.CardSharing, "enablePredicate"),
    ExtensionPoint("card_scorers", hooks.CardScorer, "enableNodeOrder"),
    ExtensionPoint("preempt_protections", hooks.EvictionGuard, "enablePreemptable"),
    ExtensionPoint("reclaim_protections", hooks.EvictionGuard, "enableReclaimable"),
    ExtensionPoint("preempt_budgets", hooks.DisruptionBudgetLookup, "enablePreemptable"),
    ExtensionPoint("reclaim_budgets", hooks.DisruptionBudgetLookup, "enableReclaimable"),
    ExtensionPoint("preempt_orders", hooks.PreemptOrder, "enablePreemptable"),
    ExtensionPoint("victim_orders", hooks.VictimOrder, "enabledVictim"),
    ExtensionPoint("starving", hooks.Starving, "enableJobStarving"),
)
# A session asks these about one waiting group, and takes the answer for its equivalence class.
_ASKED_ONCE_FOR_A_CLASS = (
    hooks.GroupOrder,
    hooks.Readiness,
    hooks.DomainProvider,
    hooks.QuotaTest,
    hooks.Deadline,
    hooks.PreemptOrder,
    hooks.Starving,
)


class Plugin:
    """A piece of policy, which answers the hooks that it declares.

    A declaration that does not match the methods is a `TypeError` when the class is defined.
    Plugins are pickled into snapshots, so they hold only plain values.
    """

    name: ClassVar[str]  # in lower case, as the configuration gives it
    hooks: ClassVar[tuple[type, ...]]
    # What it reads of a waiting group that `Group.signature` does not cover, as module-level
    # functions. Groups that differ in one of these are not taken to be alike.
    reads: ClassVar[tuple[GroupField, ...]]
    # With it listed, today's size of the cluster bounds admission, unless the cluster can grow.
    bounds_by_size: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        fields = {name for base in cls.__mro__ for name in get_annotations(base)}
        for hook in dict.fromkeys(point.hook for point in EXTENSION_POINTS):
            members = [name for name in vars(hook) if not name.startswith("_")]
            missing = [name for name in members if not hasattr(cls, name) and name not in fields]
            if hook in cls.hooks and missing:
                raise TypeError(f"{cls.__name__} declares {hook.__name__}, and lacks {missing[0]}")
            if hook not in cls.hooks and not missing:
                raise TypeError(f"{cls.__name__} has {members[0]}; add {hook.__name__} to hooks")
        if set(cls.hooks).intersection(_ASKED_ONCE_FOR_A_CLASS) and not hasattr(cls, "reads"):
            raise TypeError(f"{cls.__name__} is asked about groups; list what it needs in reads")

    @classmethod
    def configured(cls, arguments: Arguments) -> "Plugin":
        """The plugin as its arguments in the configuration make it."""
        return cls()
