"""A measured figure against its target."""

from collections.abc import Iterable
from typing import NamedTuple


class Row(NamedTuple):
    what: str
    figure: float
    target: float
    unit: str
    met: bool


def at_most(what: str, figure: float, target: float, unit: str) -> Row:
    return Row(what, figure, target, unit, figure <= target)


def at_least(what: str, figure: float, target: float, unit: str) -> Row:
    return Row(what, figure, target, unit, figure >= target)


def show(rows: Iterable[Row]) -> None:
    """Each row as soon as it is measured. Raw figures go to standard error."""
    for number, (what, figure, target, unit, met) in enumerate(rows):
        if not number:
            print(f"{'':62} {'figure':>12} {'target':>12} {'ratio':>6}")
        ratio = f"{figure / target:6.2f}" if target else " " * 6
        figures = f"{figure:8.4g} {unit:3} {target:8.4g} {unit:3} {ratio}"
        print(f"{what:62} {figures}  {'met' if met else 'MISSED'}", flush=True)
