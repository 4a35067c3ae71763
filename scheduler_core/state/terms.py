"""Which of the cluster's terms are about which pods.

Pods are indexed only by the label keys that some term asks for, so without terms this is free.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from scheduler_core.objects.constraints import Term, TermKind
from scheduler_core.objects.labels import Requirement
from scheduler_core.objects.namespace import Namespace
from scheduler_core.objects.pod import Pod
from scheduler_core.state.indexes import discard

_NAME_KEY = "kubernetes.io/metadata.name"
_NO_MARKS: frozenset[Term] = frozenset()

Label = tuple[str, str]


class TermIndex:
    """Finds the terms that select a pod, and the pods that a new term selects."""

    def __init__(self, pods: Mapping[str, Pod], namespaces: Mapping[str, Namespace]) -> None:
        self.stale: set[str] = set()  # keys of pods whose marks may have changed
        self._pods = pods
        self._namespaces = namespaces
        self._holders: Counter[Term] = Counter()
        self._indexed: set[str] = set()
        self._pods_with: defaultdict[Label, set[str]] = defaultdict(set)
        # A term is filed under labels of which its pods must have one, or else under None.
        self._filed: dict[Term, list[Label | None]] = {}
        self._terms_for: defaultdict[Label | None, set[Term]] = defaultdict(set)

    def marks(self, pod: Pod) -> frozenset[Term]:
        """The terms, anyone's, that select the pod."""
        if not self._filed or pod.finished:
            return _NO_MARKS
        name = pod.namespace
        known = self._namespaces.get(name)
        about_namespace = {_NAME_KEY: name, **(known.labels if known else {})}
        return frozenset(
            term
            for label in (None, *self._labels_of(pod))
            for term in self._terms_for.get(label, ())
            if not (term.kind is TermKind.SPREAD and pod.deleting)
            and all(each.selects(pod.labels, name, about_namespace) for each in term.selectors)
        )

    def swap(self, old: Pod | None, new: Pod | None) -> None:
        """Call once the pods have changed."""
        if self._indexed:
            if old:
                for label in self._labels_of(old):
                    discard(self._pods_with, label, old.key)
            if new:
                self._index(new)
        if new and new.shape.constraints.terms and not new.finished:
            # First, or a term that stays would be filed again.
            self.hold(new.shape.constraints.terms, 1)
        if old and old.shape.constraints.terms and not old.finished:
            self.hold(old.shape.constraints.terms, -1)

    def hold(self, terms: Iterable[Term], times: int) -> None:
        """Count one more pod or template that has these terms, or with -1 one fewer."""
        for term in terms:
            if term.selectors:
                self._holders[term] += times
                if term not in self._filed:
                    self._file(term)
                elif not self._holders[term]:
                    self._drop(term)

    def relabel(self, namespaces: set[str]) -> None:
        """Note that the labels of these namespaces have changed."""
        selectors = (each for term in self._filed for each in term.selectors)
        if namespaces and any(each.other_namespaces for each in selectors):
            self.stale.update(k for k, pod in self._pods.items() if pod.namespace in namespaces)

    def _file(self, term: Term) -> None:
        choices = [r for each in term.selectors for r in each.requirements if r.operator == "In"]
        if fresh := {each.key for each in choices} - self._indexed:
            self._indexed |= fresh
            for pod in self._pods.values():
                self._index(pod)
        best = min(choices, key=self._crowd, default=None)
        self._filed[term] = [(best.key, value) for value in best.values] if best else [None]
        for label in self._filed[term]:
            self._terms_for[label].add(term)
            self.stale.update(self._pods_under(label))

    def _drop(self, term: Term) -> None:
        del self._holders[term]
        for label in self._filed.pop(term):
            discard(self._terms_for, label, term)
            self.stale.update(self._pods_under(label))

    def _crowd(self, requirement: Requirement) -> int:
        labels = [(requirement.key, value) for value in requirement.values]
        return sum(len(self._pods_under(x)) + len(self._terms_for.get(x, ())) for x in labels)

    def _pods_under(self, label: Label | None) -> Collection[str]:
        return self._pods_with.get(label, ()) if label else self._pods

    def _index(self, pod: Pod) -> None:
        for label in self._labels_of(pod):
            self._pods_with[label].add(pod.key)

    def _labels_of(self, pod: Pod) -> Iterator[Label]:
        return (label for label in pod.labels.items() if label[0] in self._indexed)
