"""Lets gangs share an answer when their rules between pods differ only in whom they name.

A thousand gangs that each keep their own pods apart have a thousand selectors. On empty nodes those
select no one else, so the gangs all fit alike.
"""

from collections.abc import Container, Hashable

from msgspec.structs import replace

from scheduler_core.objects.constraints import Term
from scheduler_core.objects.shape import Holder, Shape, shape_of


class NumberedTerms:
    """Gives the shapes of one gang, with a number in place of each term's selectors."""

    def __init__(self, present: Container[Hashable]) -> None:
        """`present` are the tags of the pods on the nodes. A term that involves those stays."""
        self._present = present
        self._numbers: dict[Term, int] = {}

    def __call__(self, shape: Shape) -> Shape:
        constraints = shape.constraints
        if not constraints.terms and not constraints.marks:
            return shape
        terms = tuple(map(self._numbered, constraints.terms))
        marks = frozenset(map(self._numbered, constraints.marks))
        return shape_of(shape.own, replace(constraints, terms=terms, marks=marks), shape.devices)

    def _numbered(self, term: Term) -> Term:
        if not term.selectors or term in self._present or Holder(term) in self._present:
            return term
        number = self._numbers.setdefault(term, len(self._numbers))
        return replace(term, selectors=(), claim=f"#{number}")  # no claim has such a name
