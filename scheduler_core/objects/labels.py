"""Kubernetes' label selectors, for nodes and for pods."""

from collections.abc import Iterable, Mapping

import msgspec

from scheduler_core.objects.wire import Wire

Labels = Mapping[str, str]


class Requirement(Wire, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value passes. None stands for a missing label."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None:
                try:
                    (bound,) = self.values
                    difference = int(value) - int(bound)
                except ValueError:
                    return False
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


Requirements = tuple[Requirement, ...]


def meets(labels: Labels, requirements: Iterable[Requirement]) -> bool:
    return all(each.accepts(labels.get(each.key)) for each in requirements)


class LabelSelector(Wire, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: Requirements = ()

    @property
    def requirements(self) -> Requirements:
        equal = (Requirement(key, "In", (v,)) for key, v in sorted(self.match_labels.items()))
        return (*equal, *self.match_expressions)


class NodeTerm(Wire, frozen=True):
    match_expressions: Requirements = ()
    match_fields: Requirements = ()


# A node must match one of the terms. None is anywhere, and an empty tuple nowhere.
NodeSelectorTerms = tuple[NodeTerm, ...] | None


def reaches(terms: NodeSelectorTerms, name: str, labels: Labels) -> bool:
    """Whether the node with this name and these labels matches one of the terms."""
    return terms is None or any(
        bool(term.match_expressions or term.match_fields)
        and meets(labels, term.match_expressions)
        and meets({"metadata.name": name}, term.match_fields)
        for term in terms
    )


def only_node(name: str) -> NodeSelectorTerms:
    """The terms that this node alone matches."""
    return (NodeTerm(match_fields=(Requirement("metadata.name", "In", (name,)),)),)


class NodeSelector(Wire, frozen=True):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class PodSelector(msgspec.Struct, frozen=True):
    requirements: Requirements
    namespaces: tuple[str, ...]
    other_namespaces: Requirements | None = None

    def selects(self, labels: Labels, namespace: str, namespace_labels: Labels) -> bool:
        others = self.other_namespaces
        inside = namespace in self.namespaces or (
            others is not None and meets(namespace_labels, others)
        )
        return inside and meets(labels, self.requirements)
