"""All or nothing, for `minMember`, each role's minimum and `minSubGroups`."""

from scheduler_core.framework.hooks import GroupOrder, Readiness, Starving
from scheduler_core.framework.plugin import Plugin
from scheduler_core.framework.request import ONE_POD, Minimum
from scheduler_core.objects.amounts import Amounts
from scheduler_core.state.groups import Group


class Gang(Plugin):
    """Places a group's minimum together or not at all."""

    name = "gang"
    hooks = (Readiness, GroupOrder, Starving)
    reads = ()

    def minimum(self, group: Group) -> Minimum:
        """All that the group lacks of its minimums, or one more pod once it has them."""
        if not group.below_minimum:
            return ONE_POD
        roles, bind = group.short_roles, group.roles_bind
        pods = max(group.short_pods, sum(roles.values()) if bind else 0, 1)
        lacking = group.sub_groups.lacking if group.sub_group_policies else ()
        sub_groups = lacking if any(lacking) else ()
        return Minimum(pods, tuple(sorted(roles.items())), bind and bool(roles), sub_groups)

    def rank_group(self, group: Group, total: Amounts) -> float:
        """A gang that has yet to start goes before one that would only grow."""
        return not group.below_minimum

    def is_starving(self, group: Group) -> bool:
        """Only a gang below its minimum may preempt."""
        return group.below_minimum
