"""Admits a group only if its namespace's ResourceQuotas would let its pods be created."""

from scheduler_core.framework.hooks import QuotaTest
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.amounts import quota_resource
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.groups import Group
from scheduler_core.state.limits import Bound, Shortage


class ResourceQuotas(Plugin):
    """Tests a group's `minResources` against its namespace's ResourceQuotas."""

    name = "resourcequota"
    hooks = (QuotaTest,)
    reads = ()

    def refuse_quota(self, group: Group, state: ClusterState) -> Shortage | None:
        """A quota that used, inqueue and the group's missing pods would exceed together."""
        queue = state.queues.by_name[group.spec.queue]
        owed = state.queues.quota_owed.get(group.namespace, {})
        shortages = []
        for quota in state.related.quotas.within(group.namespace):
            for key, needed in group.quota_to_come.items():
                used, inqueue = quota.used.get(key, 0), owed.get(key, 0)
                if needed and key in quota.hard and used + inqueue + needed > quota.hard[key]:
                    about = Bound.QUOTA, queue, quota_resource(key), needed, quota.hard[key]
                    shortages.append(Shortage(*about, used, inqueue, quota=quota.key))
        # One that no wait would cure comes first.
        return min(shortages, key=lambda each: each.needed <= each.limit, default=None)
