"""Orders groups by their label `urgency`: the most urgent starts first, and is evicted last."""

from scheduler_core.framework.hooks import GroupOrder, VictimOrder
from scheduler_core.framework.plugin import Plugin


def urgency(group):
    text = group.spec.labels.get("urgency", "")
    return int(text) if text.isdecimal() else 0


class ByLabel(Plugin):
    name = "by-label"
    hooks = (GroupOrder, VictimOrder)
    reads = (urgency,)

    def rank_group(self, group, total):
        return -urgency(group)

    def rank_victim(self, group):
        return urgency(group)
