"""Finds the header and the columns of a trace, whatever stands above them and parts them."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from charset_normalizer import from_bytes

from scheduler_core.errors import InputError

LARGEST_TRACE = 128 * 2**20
MOST_ROWS = 1_000_000
# The names that a column is known by without being told, the best first.
NAMES = {
    "submit": ("submit", "submitted", "submittime", "submissiontime", "timestamp", "arrival"),
    "duration": ("duration", "elapsedraw", "elapsed", "runtime"),
    "gpus": ("gpus", "numgpus", "gpu", "numgpu", "gpucount", "alloctres", "reqtres", "allocgres"),
    "queue": ("queue", "account", "partition"),
    "estimate": ("estimate",),
    "model": ("gpumodel", "gputype", "gpuspec", "model"),
    "owner": ("owner", "user"),
    "start": ("start", "starttime"),
    "end": ("end", "endtime"),
}
_UNITS = {
    "ms|millis|milliseconds": 1e-3,
    "s|secs?|seconds": 1,
    "mins?|minutes": 60,
    "h|hrs?|hours": 3600,
    "days": 86400,
}
_LINES_ABOVE = 50
_DELIMITERS = ",;\t|"


class Table(NamedTuple):
    delimiter: str
    header: list[str]
    columns: dict[str, int]  # by their meaning
    rows: list[tuple[int, list[str]]]  # each with its line


def read_table(data: bytes, named: Mapping[str, str]) -> Table:
    if len(data) > LARGEST_TRACE:
        raise InputError("a trace may be 128 MiB at most; leave out the columns that are not read")
    text = str(from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or "")
    if not text.strip():
        raise InputError("it is empty, or is no text; save it as CSV")
    lines = list(islice(io.StringIO(text, newline=""), _LINES_ABOVE))
    headers = [
        (number, delimiter, header, _columns(header, named))
        for number, line in enumerate(lines, 1)
        for delimiter in _DELIMITERS
        for _, header in _rows(iter([line]), delimiter, number - 1)
    ]
    if not headers:
        raise InputError(f"it has no header in its first {_LINES_ABOVE} lines")
    line, delimiter, header, columns = min(
        headers,
        key=lambda each: (len(_missing(each[3], named)), each[0] * bool(each[3]), -len(each[2])),
    )
    if missing := _missing(columns, named):
        wanted = " or ".join(repr(named[each]) if each in named else each for each in missing)
        has = ", ".join(header[:30])[:400]
        raise InputError(
            f"it has no column for {wanted} (line {line} has {has}); "
            "name them with --columns submit=A,duration=B,gpus=C,queue=D"
        )
    for index in columns.values():
        if list(map(plain_name, header)).count(plain_name(header[index])) > 1:
            raise InputError(f"line {line} has two columns named {header[index]!r}; rename one")
    below = _rows(islice(io.StringIO(text, newline=""), line, None), delimiter, line)
    # Joined exports repeat their header.
    rows = list(islice((row for row in below if row[1] != header), MOST_ROWS + 1))
    if len(rows) > MOST_ROWS:
        raise InputError(f"a trace may have {MOST_ROWS:,} rows at most; split it")
    for line, cells in rows:
        if any([delimiter in cell and _holds_a_row(cell, delimiter, header) for cell in cells]):
            raise InputError(f"line {line} has a quote that is left open, and takes in other rows")
    return Table(delimiter, header, columns, rows)


def plain_name(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def without_unit(heading: str) -> tuple[str, float]:
    """For one such as `duration_min`, `RuntimeHours` or `Run time (h)`, with it in seconds."""
    *words, last = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", heading) or [""]
    for spellings, seconds in _UNITS.items():
        if words and re.fullmatch(spellings, last.lower()):
            return plain_name("".join(words)), seconds
    return plain_name(heading), 60 if plain_name(heading) == "timelimitraw" else 1


def _holds_a_row(cell: str, delimiter: str, header: list[str]) -> bool:
    return any(line.count(delimiter) >= len(header) - 2 for line in cell.splitlines()[1:])


def _rows(lines: Iterator[str], delimiter: str, above: int) -> Iterator[tuple[int, list[str]]]:
    """Slurm quotes nothing, so there a quote is part of a job's name."""
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if delimiter == "|" else csv.QUOTE_MINIMAL,
    )
    first = above + 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield first, cells
            first = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {first} cannot be read ({error}); is a quote left open?") from None


def _columns(header: list[str], named: Mapping[str, str]) -> dict[str, int]:
    places = {without_unit(heading)[0]: index for index, heading in enumerate(header)}
    places |= {plain_name(heading): index for index, heading in enumerate(header)}
    columns = {}
    for meaning, usual in NAMES.items():
        guessed = () if named and meaning == "queue" else usual
        names = [plain_name(named[meaning])] if meaning in named else guessed
        if found := [places[name] for name in names if name in places]:
            columns[meaning] = found[0]
    return columns


def _missing(columns: Mapping[str, int], named: Mapping[str, str]) -> list[str]:
    spans = "start" in columns and "end" in columns
    needed = dict.fromkeys(["submit", *["duration"] * (not spans), "gpus", *named])
    return [each for each in needed if each not in columns]
