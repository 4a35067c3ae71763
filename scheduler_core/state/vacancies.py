"""The room that a hard gang's lost pods have left. Their replacements have few other places."""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler_core.objects.pod import Pod

KEPT_S = 60.0


class Vacancy(NamedTuple):
    """A pod that was lost, as it last was, and when its room came free."""

    pod: Pod
    since: float

    @property
    def until(self) -> float:
        """When its room is no longer kept."""
        return self.since + KEPT_S


def is_lost(old: Pod, new: Pod | None) -> bool:
    """Whether a pod has just left its node by failing or being deleted, and not by our doing."""
    if not old.takes_room or old.doomed or old.assumed:
        return False
    if new is None or new.uid != old.uid:
        return True
    return new.phase == "Failed" or (new.finished and new.deleting)


def fill_vacancies(vacancies: list[Vacancy], placements: Sequence[tuple[Pod, str]]) -> None:
    """Take one off for each replacement that has been given a node: if it can, that on the node."""
    for pod, node in placements:
        part = pod.role, pod.sub_group
        if like := [each for each in vacancies if (each.pod.role, each.pod.sub_group) == part]:
            vacancies.remove(next((each for each in like if each.pod.node == node), like[0]))
