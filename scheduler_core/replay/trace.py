"""A trace's rows as jobs. Every row becomes a job, a fault, or part of a note."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from scheduler_core.errors import InputError
from scheduler_core.objects.units import count
from scheduler_core.replay.cells import Spelling
from scheduler_core.replay.table import Table, plain_name, read_table, without_unit

T = TypeVar("T")

MOST_GPUS = 100_000
LONGEST_S = 10 * 365 * 86400
_NEVER = ("none", "unknown")
_NO_LIMIT = ("", "unlimited", "partition_limit", "invalid", *_NEVER)
_TOTALS = ("total", "totals", "sum", "grand total", "subtotal", "average")
_SPREADSHEET_DAYS = (36526, 55000)  # the years 2000 to 2050
_LINES_NAMED = 5
_WORDS = ("queue", "model", "owner")  # the columns that hold no number


class Row(NamedTuple):
    submit: float
    duration: float
    gpus: int
    queue: str
    estimate: float
    model: str = ""  # of its GPUs
    owner: str = ""


class Trace(NamedTuple):
    rows: list[Row]  # in the file's order
    faults: list[str]
    notes: list[str]


def read_trace(data: bytes, named: Mapping[str, str], *, as_seconds: bool = False) -> Trace:
    """Read a trace's jobs. `named` gives the headings of the columns, by their meaning.

    With `as_seconds`, numeric submit times are seconds even if they look like day numbers.
    """
    table = read_table(data, named)
    reader, trace = _Reader(table), Trace([], [], [])
    left_out: dict[str, list[int]] = {}
    for line, cells in table.rows:
        try:
            if why := reader.no_job(cells):
                left_out.setdefault(why, []).append(line)
            else:
                trace.rows.append(reader.row(cells))
        except InputError as error:
            trace.faults.append(f"line {line}: {error}")
    for why, lines in left_out.items():
        where = ", ".join(map(str, lines[:_LINES_NAMED])) + ", …" * (len(lines) > _LINES_NAMED)
        trace.notes.append(f"Left out {count(len(lines), 'row')} for {why}: line {where}.")
    if "queue" not in table.columns:
        trace.notes.append("Every job goes to default; name a column with --columns queue=HEADING.")
    elif "queue" not in named and plain_name(h := table.header[table.columns["queue"]]) != "queue":
        trace.notes.append(f"Took the column {h} as the queue.")
    in_doubt = reader.spelling.counts_seconds and not as_seconds
    if in_doubt and _are_days([row.submit for row in trace.rows]):
        raise InputError(
            "its times look like a spreadsheet's day numbers; format that column as dates. "
            "If they are seconds, give --submit-as-seconds"
        )
    return trace


def _are_days(moments: Sequence[float]) -> bool:
    first, last = _SPREADSHEET_DAYS
    if not moments or not first < min(moments) <= max(moments) < last:
        return False
    return any(each % 1 for each in moments) or 0 < max(moments) - min(moments) < 400


class _Reader:
    def __init__(self, table: Table) -> None:
        self._header, self._columns = table.header, table.columns
        gpus = plain_name(table.header[table.columns["gpus"]])
        self._is_slurms = table.delimiter == "|" or gpus.endswith(("tres", "gres"))
        self._job_id = next(
            (i for i, h in enumerate(table.header) if plain_name(h) in ("jobid", "jobidraw")), None
        )
        self._units = {
            meaning: without_unit(table.header[i])[1] for meaning, i in table.columns.items()
        }
        usual = Counter(len(cells) for _, cells in table.rows).most_common(1) or [(0, 0)]
        # A row may end before its model and its owner, as it may before columns that are not read.
        last = max(i for meaning, i in table.columns.items() if meaning not in ("model", "owner"))
        self._width = max(last + 1, min(usual[0][0], len(table.header)))
        self._last = table.rows[-1][1] if table.rows else None
        whole = [cells for _, cells in table.rows if len(cells) >= self._width]
        numeric = [index for meaning, index in table.columns.items() if meaning not in _WORDS]
        times = ["submit", *(() if "duration" in table.columns else ("start", "end"))]
        self.spelling = Spelling(
            table.delimiter,
            self._is_slurms,
            (cells[index] for cells in whole for index in numeric),
            [cells[table.columns[meaning]] for cells in whole for meaning in times],
        )

    def no_job(self, cells: list[str]) -> str:
        """What it is instead, for a valid row that stands for no job that ran."""
        if len(cells) < self._width or any(cells[len(self._header) :]):
            raise InputError(
                f"it has {count(len(cells), 'cell')}, and the header {len(self._header)}"
            )
        job_id = cells[self._job_id] if self._job_id is not None and cells[self._job_id :] else ""
        if re.fullmatch(r"[0-9_+]+\.(batch|extern|interactive|[0-9]+)", job_id) and self._is_slurms:
            return "steps of jobs"
        if cells is self._last and cells[0].lower().rstrip(":") in _TOTALS:
            return "totals"
        no_time = (
            self._is_slurms
            and "duration" in self._columns
            and not self._cell(cells, "duration").strip("0:")
        )
        stopped = (
            any(cell.startswith(("PENDING", "CANCELLED")) for cell in cells) if no_time else False
        )
        if (
            self._cell(cells, "start").lower() in _NEVER
            or stopped
            or (no_time and not self._cell(cells, "gpus"))
        ):
            return "jobs that never started"
        if "duration" not in self._columns and self._cell(cells, "end").lower() in _NEVER:
            return "jobs that have not ended"
        return ""

    def row(self, cells: list[str]) -> Row:
        submit, gpus = self._moment(cells, "submit"), self._read(cells, "gpus", self.spelling.gpus)
        if "duration" in self._columns:
            duration = self._span(cells, "duration")
        elif (duration := self._moment(cells, "end") - self._moment(cells, "start")) < 0:
            raise InputError("it ends before it starts")
        if gpus > MOST_GPUS or duration > LONGEST_S:
            raise InputError(f"a job may have {MOST_GPUS:,} GPUs and run for ten years, at most")
        stated = self._cell(cells, "estimate").lower() not in _NO_LIMIT
        estimate = self._span(cells, "estimate") if stated else 0.0
        queue, model, owner = (self._cell(cells, meaning) for meaning in _WORDS)
        return Row(submit, duration, gpus, queue, estimate, model, owner)

    def _moment(self, cells: list[str], meaning: str) -> float:
        return self._read(cells, meaning, lambda t: self.spelling.moment(t, self._units[meaning]))

    def _span(self, cells: list[str], meaning: str) -> float:
        return self._read(cells, meaning, lambda t: self.spelling.duration(t, self._units[meaning]))

    def _cell(self, cells: list[str], meaning: str) -> str:
        index = self._columns.get(meaning)
        return "" if index is None or index >= len(cells) else cells[index]

    def _read(self, cells: list[str], meaning: str, parse: Callable[[str], T]) -> T:
        text, heading = self._cell(cells, meaning), self._header[self._columns[meaning]]
        try:
            if len(text) > 1000:
                raise InputError("is too long")
            return parse(text)
        except InputError as error:
            fault = f"{text[:40]!r} {error}" if text else "is empty"
            raise InputError(f"{heading} {fault}") from None
