"""What a group asks to have placed."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from scheduler_core.framework.sub_group_choice import SubGroupChoice
from scheduler_core.framework.units import Unit, Units
from scheduler_core.objects.amounts import Tally, add
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.shape import Shape, on_model
from scheduler_core.objects.topology import NetworkTopology, SubGroup
from scheduler_core.state.groups import Group
from scheduler_core.state.pod_templates import PodSet, pod_set_of

GroupField = Callable[[Group], Hashable]  # something that a plugin reads of a group
PodSets = Mapping[PodSet, Sequence[Pod]]  # each with its pods, in pod order
PodSetCounts = dict[PodSet, int]  # a number of the first pods of each
# Roles, each with the GPU model that its pods are to share. The pods of other roles may mix.
ModelChoice = tuple[tuple[str, str], ...]


class Minimum(NamedTuple):
    """What must be placed together, beyond what is placed already."""

    pods: int
    roles: tuple[tuple[str, int], ...] = ()  # each role with the pods that it lacks
    roles_bind: bool = False  # if not, the roles' minimums only set the order
    sub_groups: tuple[int, ...] = ()  # for each sub-group policy, the whole ones that it lacks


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

    # The choices to try, best first. With none, GPU models are not looked at.
    models: tuple[ModelChoice, ...] = ()
    units: Units | None = None  # for a group that has a topology or sub-groups

    @property
    def topology(self) -> NetworkTopology | None:
        """That of the group as a whole."""
        return self.units.group.topology if self.units else None

    @property
    def sub_groups(self) -> tuple[tuple[SubGroup, Unit], ...]:
        """The sub-groups that its pods are in."""
        return self.units.sub_groups if self.units else ()

    def read(self, field: GroupField) -> Hashable:
        """The group's value for one of the functions in a plugin's `reads`."""
        return dict(self.group_fields)[field]

    @property
    def has_the_pods(self) -> bool:
        """Whether there are enough pods to meet the minimum."""
        if sum(map(len, self.pod_sets.values())) < self.minimum.pods:
            return False
        if self.sub_groups or self.minimum.sub_groups:
            return SubGroupChoice(self).is_complete
        if not self.minimum.roles_bind:
            return True
        return all(count_role(self.pod_sets, role) >= short for role, short in self.minimum.roles)

    @property
    def has_alternatives(self) -> bool:
        """Whether different mixes of its pod sets could make up the minimum."""
        pod_sets, minimum = self.pod_sets, self.minimum
        if len(pod_sets) < 2 or sum(map(len, pod_sets.values())) == minimum.pods:
            return False
        by_roles = minimum.roles_bind and sum(n for _, n in minimum.roles) >= minimum.pods
        return not by_roles or len({each.role for each in pod_sets}) < len(pod_sets)

    @property
    def has_devices(self) -> bool:
        """Whether any of its pods has slices or claims."""
        return any([each.shape.devices for each in self.pod_sets])

    @property
    def gpu_pod_sets(self) -> list[PodSet]:
        """The pod sets that ask for GPUs, and are not yet kept to a model."""
        return [e for e in self.pod_sets if GPU in e.shape.requests and not e.shape.model]

    def on_models(self, choice: ModelChoice) -> "GangRequest":
        """The request with each of these roles kept to its model, and charged to it."""
        models, pod_sets = dict(choice), dict[PodSet, Sequence[Pod]]()
        for pod_set, pods in self.pod_sets.items():
            kept = pod_set_on(pod_set, models.get(pod_set.role, ""))
            pod_sets[kept] = pods if kept == pod_set else _Reshaped(pods, kept.shape)
        return GangRequest(
            pod_sets, self.minimum, self.placed_on, self.group_fields, (), self.units
        )

    def split_as(self, counts: PodSetCounts) -> "GangRequest":
        """`cut_to`, where `counts` divides its pod sets between GPU models."""
        left = {pod_set: iter(pods) for pod_set, pods in self.pod_sets.items()}
        pod_sets = {
            each: _Reshaped(list(islice(left[pod_set_on(each, "")], number)), each.shape)
            for each, number in counts.items()
        }
        return self._replace(pod_sets=pod_sets, minimum=Minimum(sum(counts.values())), models=())

    @property
    def plain_pod_set(self) -> PodSet | None:
        """Its only pod set, if those pods depend on nothing but each node's own room."""
        if len(self.pod_sets) != 1 or self.minimum.pods < 1:
            return None
        (pod_set,) = self.pod_sets
        return None if pod_set.shape.tags or pod_set.shape.devices or pod_set.sub_group else pod_set

    def cut_to(self, counts: PodSetCounts) -> "GangRequest":
        """The request for just these of its pods, all together."""
        pod_sets = {each: self.pod_sets[each][:number] for each, number in counts.items()}
        return self._replace(pod_sets=pod_sets, minimum=Minimum(sum(counts.values())))

    def by_name(self) -> list[tuple[PodSet, Sequence[Pod]]]:
        """Its pod sets, in the order of their first pods' names, which break ties between them."""
        pod_sets = list(self.pod_sets.items())
        if len(pod_sets) > 1:
            pod_sets.sort(key=lambda each: each[1][0].key)
        return pod_sets

    def signature(self, of_shape: Callable[[Shape], Hashable] | None = None) -> Hashable:
        """A value that is equal for two requests only if they fit the same nodes.

        `of_shape` gives what matters of a shape, for a caller to whom not all of it does.
        """
        sizes = [
            (role, of_shape(shape) if of_shape else shape, priority, sub_group, len(pods))
            for (role, shape, priority, sub_group), pods in self.by_name()
        ]
        # All fields but `pod_sets` join as they are, so that a new one cannot be forgotten.
        return self[1:], tuple(sizes)


class _Reshaped(Sequence[Pod]):
    """Pods with another shape. Each is made only when it is asked for, since most tries fail."""

    def __init__(self, pods: Sequence[Pod], shape: Shape) -> None:
        self._pods = pods
        self._shape = shape

    def __len__(self) -> int:
        return len(self._pods)

    def __iter__(self) -> Iterator[Pod]:
        return (replace(pod, shape=self._shape) for pod in self._pods)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Reshaped(self._pods[index], self._shape)
        return replace(self._pods[index], shape=self._shape)


def pod_set_on(pod_set: PodSet, model: str) -> PodSet:
    """The pod set, with its shape `on_model`."""
    return PodSet(pod_set.role, on_model(pod_set.shape, model), pod_set.priority, pod_set.sub_group)


def into_pod_sets(pods: Iterable[Pod]) -> dict[PodSet, list[Pod]]:
    """The pods by pod set, in the order given."""
    pod_sets: dict[PodSet, list[Pod]] = {}
    for pod in pods:
        pod_sets.setdefault(pod_set_of(pod), []).append(pod)
    return pod_sets


def counts_of(pods: Iterable[Pod]) -> PodSetCounts:
    """How many of the pods each pod set has."""
    return Counter(map(pod_set_of, pods))


def count_role(pod_sets: PodSets, role: str) -> int:
    """How many of the pods have this role."""
    return sum(len(pods) for pod_set, pods in pod_sets.items() if pod_set.role == role)


def requests_of(counts: PodSetCounts) -> Tally:
    """The sum of these pods' requests."""
    total: Tally = {}
    for pod_set, number in counts.items():
        add(total, pod_set.shape.requests, number)
    return total
