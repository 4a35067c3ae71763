"""A pod's rules about other pods, from the wire to `Term`s."""

from collections.abc import Iterator

import msgspec

from scheduler_core.objects.constraints import Term, TermKind
from scheduler_core.objects.labels import LabelSelector, PodSelector, Requirement, Requirements
from scheduler_core.objects.wire import PREFERRED, REQUIRED, Metadata, Wire


class _Selecting(Wire, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class _Weighted(Wire, frozen=True):
    weight: int = 1
    pod_affinity_term: _Selecting = _Selecting()


class PodAffinity(Wire, frozen=True):
    required: tuple[_Selecting, ...] = msgspec.field(default=(), name=REQUIRED)
    preferred: tuple[_Weighted, ...] = msgspec.field(default=(), name=PREFERRED)


class Spread(_Selecting, frozen=True):
    when_unsatisfiable: str = "DoNotSchedule"
    max_skew: int = 1
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


def read_terms(
    meta: Metadata, near: PodAffinity, apart: PodAffinity, spreads: tuple[Spread, ...]
) -> Iterator[Term]:
    if near.required:
        # As in kube-scheduler, a pod counts only if it matches every one of the required terms.
        selectors = [_selectors(each, meta) for each in near.required]
        keys = tuple(dict.fromkeys(each.topology_key for each in near.required))
        yield Term(TermKind.AFFINITY, keys, sum(selectors, ()) if all(selectors) else ())
    for each in apart.required:
        yield Term(TermKind.ANTI_AFFINITY, (each.topology_key,), _selectors(each, meta))
    for kind, affinity in ((TermKind.AFFINITY, near), (TermKind.ANTI_AFFINITY, apart)):
        for weighted in affinity.preferred:
            each, weight = weighted.pod_affinity_term, min(max(weighted.weight, 1), 100)
            yield Term(kind, (each.topology_key,), _selectors(each, meta), weight)
    for spread in spreads:
        yield Term(
            TermKind.SPREAD,
            (spread.topology_key,),
            # Here kube-scheduler counts no pod for an empty selector.
            tuple(each for each in _selectors(spread, meta) if each.requirements),
            weight=int(spread.when_unsatisfiable == "ScheduleAnyway"),
            max_skew=min(max(spread.max_skew, 1), 2**31),
            min_domains=spread.min_domains,
            honours_affinity=spread.node_affinity_policy == "Honor",
            honours_taints=spread.node_taints_policy == "Honor",
        )


def _selectors(term: _Selecting, meta: Metadata) -> tuple[PodSelector, ...]:
    """Empty for a null selector, which matches nothing."""
    if term.label_selector is None:
        return ()
    narrowed = (
        *term.label_selector.requirements,
        *_own_values(term.match_label_keys, "In", meta),
        *_own_values(term.mismatch_label_keys, "NotIn", meta),
    )
    others = term.namespace_selector.requirements if term.namespace_selector else None
    namespaces = term.namespaces or ((meta.namespace,) if others is None else ())
    # An API server has merged the keys in already, and a template has not.
    return (PodSelector(tuple(dict.fromkeys(narrowed)), namespaces, others),)


def _own_values(keys: tuple[str, ...], operator: str, meta: Metadata) -> Requirements:
    labels = meta.labels
    return tuple(Requirement(key, operator, (labels[key],)) for key in keys if key in labels)
