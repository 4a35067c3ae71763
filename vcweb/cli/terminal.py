"""Tables and JSON on standard output."""

import os
import sys
from collections.abc import Iterable, Sequence

import msgspec
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_PIPED_WIDTH = 160


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def new_console() -> Console:
    console = Console(highlight=False)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = _PIPED_WIDTH
    return console


def table_of(
    title: str, words: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[str]]
) -> Table:
    """With the columns of `words`, and after them those of `numbers`."""
    columns = [Column(heading, overflow="fold") for heading in words]
    columns += [Column(Text(heading), justify="right") for heading in numbers]
    table = Table(
        *columns, title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD
    )
    for row in rows:
        table.add_row(*map(Text, row))  # as Text, so that names are not read as markup
    return table


def print_columns(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """One line to a row and no rules, as kubectl and squeue print, so that grep and awk work."""
    lines = [[heading.upper() for heading in headings], *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        print("".join(c if c.isprintable() else "?" for c in "  ".join(cells).rstrip()))
