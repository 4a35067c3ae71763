"""Replays side by side, for the dashboard and for `vcweb replay --report`."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from html import escape
from pathlib import Path

from django.conf import settings
from django.contrib.staticfiles import finders
from django.template.loader import render_to_string
from msgspec.structs import astuple

from scheduler_core.objects.queue import ROOT
from scheduler_core.objects.units import count, label, plain, span
from scheduler_core.objects.wire import Json
from scheduler_core.replay.results import Result, Spread, side_by_side
from vcweb.dashboard.charts import AXIS, COLOURS, base_layout

Results = Mapping[str, Result]

_DATED_FROM = 1e8  # earlier moments count from a trace's start, and not from 1970
_MOST_BARS = 24
_MOST_NAMED = 5


def comparison(results: Results, recorded: Mapping[str, Spread] | None = None) -> Json:
    """What `parts/comparison.html` shows. `recorded` has the real waits, by queue."""
    first, *others = results.values()
    queues = [name for name in first.curves if name != ROOT]
    tables = {
        "Size": side_by_side([each.by_size for each in results.values()]),
        "Queue": side_by_side([each.by_queue for each in results.values()]),
        "Model": side_by_side([each.by_model for each in results.values()]),
    }
    return {
        "results": results,
        "first": first,
        "recorded": recorded or {},
        "differences": _differences(first, others[0]) if len(others) == 1 else None,
        "verdicts": [
            (name, who_gains(first, result)) for name, result in list(results.items())[1:]
        ],
        "utilisation": _over_time(results, ROOT),
        "waits": _waits_by_size(results),
        "tables": {heading: rows for heading, rows in tables.items() if rows},
        "queues": [(q, f"queue-{i}", _over_time(results, q)) for i, q in enumerate(queues)],
        "unshown": len(first.by_queue) - len(queues),
    }


def self_contained_page(title: str, results: Results, notes: Sequence[str]) -> str:
    def source(name: str) -> str:
        return Path(str(finders.find(f"vcweb/{name}"))).read_text(encoding="utf-8")

    parts = {
        "style": source("base.css") + source("figures.css"),
        "theme": source("theme.js"),
        "scripts": [settings.PLOTLY_SCRIPT.read_text(encoding="utf-8"), source("charts.js")],
    }
    context = comparison(results) | parts | {"title": title, "notes": notes}
    return render_to_string("replay_report.html", context)


def who_gains(before: Result, after: Result) -> str:
    """The queues whose mean wait changes by a twentieth or more, the largest changes first."""
    changes = {}
    for name, old in before.by_queue.items():
        change = after.by_queue[name].waited.mean - old.waited.mean
        if abs(change) >= max(1, old.waited.mean / 20):
            changes[name] = change
    ordered = sorted(changes, key=lambda name: -abs(changes[name]))

    def listed(sign: int, word: str) -> str:
        queues = [name for name in ordered if changes[name] * sign > 0]
        parts = [f"{name} ({span(abs(changes[name]))} {word})" for name in queues[:_MOST_NAMED]]
        parts += [count(len(queues) - _MOST_NAMED, "more queue")] * (len(queues) > _MOST_NAMED)
        return ", ".join(parts) or "no queue"

    said = f"By mean wait, {listed(-1, 'less')} would gain, and {listed(1, 'more')} would lose."
    if fewer := [q for q, s in after.by_queue.items() if s.finished < before.by_queue[q].finished]:
        said += f" Some jobs of {', '.join(fewer[:_MOST_NAMED])} would no longer run at all."
    return said


def _differences(before: Result, after: Result) -> list[str]:
    """One for each column of the outcome."""

    def signed(number: float, show: Callable[[float], str]) -> str:
        text = show(abs(number))
        return "–" if text == show(0) else f"{'+' if number > 0 else '−'}{text}"

    waits = zip(astuple(before.overall.waited), astuple(after.overall.waited), strict=True)
    return [
        signed(after.overall.finished - before.overall.finished, plain),
        signed(after.utilisation - before.utilisation, "{:.0%}".format),
        *(signed(new - old, span) for old, new in waits),
        signed(after.evictions - before.evictions, plain),
        signed(after.lost_hours - before.lost_hours, plain),
    ]


def _over_time(results: Results, queue: str) -> Json:
    data: list[Json] = []
    first = next(iter(results.values()))
    dated = first.moments[0] > _DATED_FROM
    for number, (name, result) in enumerate(results.items()):
        start, colour = result.moments[0], COLOURS[number % len(COLOURS)]
        step = result.moments[1] - start if result.moments[1:] else 1
        steps = {"x0": start / 3600, "dx": step / 3600}
        if dated:
            steps = {"x0": datetime.fromtimestamp(start, UTC).isoformat(), "dx": step * 1000}  # type: ignore[dict-item]
        line = {"type": "scatter", "mode": "lines", "hoverinfo": "x+y+name", **steps}
        curves = result.curves[queue]
        solid = {"color": colour, "width": 1.5, "shape": "hv"}
        if queue == ROOT:
            used = [round(100 * each / (result.capacity or 1), 1) for each in curves.allocated]
            data.append(line | {"name": escape(name), "y": used, "line": solid})
        else:
            data.append(line | {"name": escape(name), "y": curves.allocated, "line": solid})
            dotted = solid | {"dash": "dot", "width": 1}
            data.append(line | {"name": "Deserved", "y": curves.deserved, "line": dotted})
    layout = base_layout({"l": 48, "r": 12, "t": 4, "b": 40}) | {
        "showlegend": queue == ROOT,
        "legend": {"orientation": "h", "y": 1.16, "x": 0},
        "xaxis": AXIS | ({"type": "date"} if dated else {"ticksuffix": " h"}),
        "yaxis": AXIS | {"rangemode": "tozero", "nticks": 5, "ticksuffix": "%" * (queue == ROOT)},
    }
    return {"data": data, "layout": layout}


def _waits_by_size(results: Results) -> Json:
    first = next(iter(results.values()))
    commonest = sorted(first.by_size, key=lambda size: -first.by_size[size].jobs)[:_MOST_BARS]
    sizes = sorted(commonest, key=float)
    longest = max(each.by_size[size].waited.mean for each in results.values() for size in sizes)
    unit, seconds = ("h", 3600) if longest >= 3600 else ("min", 60) if longest >= 60 else ("s", 1)
    data = [
        {
            "type": "bar",
            "name": escape(name),
            "x": sizes,
            "y": [round(result.by_size[size].waited.mean / seconds, 2) for size in sizes],
            "marker": {"color": COLOURS[number % len(COLOURS)]},
        }
        for number, (name, result) in enumerate(results.items())
    ]
    title = {"text": f"{escape(label(first.resource))} in the job"}
    layout = base_layout({"l": 56, "r": 4, "t": 4, "b": 44}) | {
        "showlegend": True,
        "legend": {"orientation": "h", "y": 1.16, "x": 0},
        "xaxis": AXIS | {"type": "category", "showgrid": False, "title": title},
        "yaxis": AXIS | {"rangemode": "nonnegative", "ticksuffix": f" {unit}", "nticks": 5},
    }
    return {"data": data, "layout": layout}
