"""What a group asks to have placed."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from scheduler_core.objects.amounts import Tally, add
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape
from scheduler_core.state.groups import Group
from scheduler_core.state.pod_templates import PodSet

GroupField = Callable[[Group], Hashable]  # something that a plugin reads of a group
PodSets = Mapping[PodSet, Sequence[Pod]]  # each with its pods, in pod order
PodSetCounts = dict[PodSet, int]  # a number of the first pods of each


class Minimum(NamedTuple):
    """What must be placed together, beyond what is placed already."""

    pods: int
    roles: tuple[tuple[str, int], ...] = ()  # each role with the pods that it lacks
    roles_bind: bool = False  # if not, the roles' minimums only set the order


ONE_POD = Minimum(1)


class GangRequest(NamedTuple):
    """Pods to choose from, and how many of them must be placed together.

    Of the pods, placement may read only their pod sets and their number. So `signature` is all
    that a cache needs to know.
    """

    pod_sets: PodSets
    minimum: Minimum
    # These two are for domain providers, and are left empty unless one is configured.
    placed_on: frozenset[str] = frozenset()  # the nodes of the group's placed pods
    group_fields: tuple[tuple[GroupField, Hashable], ...] = ()

    def read(self, field: GroupField) -> Hashable:
        """The group's value for one of the functions in a plugin's `reads`."""
        return dict(self.group_fields)[field]

    @property
    def has_the_pods(self) -> bool:
        """Whether there are enough pods to meet the minimum."""
        if sum(map(len, self.pod_sets.values())) < self.minimum.pods:
            return False
        if not self.minimum.roles_bind:
            return True
        return all(count_role(self.pod_sets, role) >= short for role, short in self.minimum.roles)

    @property
    def plain_pod_set(self) -> PodSet | None:
        """Its only pod set, if those pods depend on nothing but each node's own room."""
        if len(self.pod_sets) != 1 or self.minimum.pods < 1:
            return None
        (pod_set,) = self.pod_sets
        return None if pod_set.shape.tags else pod_set

    def cut_to(self, counts: PodSetCounts) -> "GangRequest":
        """The request for just these of its pods, all together."""
        pod_sets = {each: self.pod_sets[each][:number] for each, number in counts.items()}
        return self._replace(pod_sets=pod_sets, minimum=Minimum(sum(counts.values())))

    def signature(self, of_shape: Callable[[Shape], Hashable] | None = None) -> Hashable:
        """A value that is equal for two requests only if they fit the same nodes.

        `of_shape` gives what matters of a shape, for a caller to whom not all of it does.
        """
        pod_sets = list(self.pod_sets.items())
        if len(pod_sets) > 1:  # pods' names break ties between pod sets
            pod_sets.sort(key=lambda each: each[1][0].key)
        sizes = [
            (role, of_shape(shape) if of_shape else shape, priority, len(pods))
            for (role, shape, priority), pods in pod_sets
        ]
        # All fields but `pod_sets` join as they are, so that a new one cannot be forgotten.
        return self[1:], tuple(sizes)


def into_pod_sets(pods: Iterable[Pod]) -> dict[PodSet, list[Pod]]:
    """The pods by pod set, in the order given."""
    pod_sets: dict[PodSet, list[Pod]] = {}
    for pod in pods:
        pod_sets.setdefault(PodSet(pod.role, pod.shape, pod.priority), []).append(pod)
    return pod_sets


def count_role(pod_sets: PodSets, role: str) -> int:
    """How many of the pods have this role."""
    return sum(len(pods) for pod_set, pods in pod_sets.items() if pod_set.role == role)


def requests_of(counts: PodSetCounts) -> Tally:
    """The sum of these pods' requests."""
    total: Tally = {}
    for pod_set, number in counts.items():
        add(total, pod_set.shape.requests, number)
    return total
