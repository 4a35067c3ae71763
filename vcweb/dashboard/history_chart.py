"""A queue's history as a step chart."""

from scheduler_core.objects.quantity import is_bytes
from scheduler_core.objects.wire import Json
from vcweb.answers.past import History
from vcweb.dashboard.charts import AXIS, BLUE, MUTED, ORANGE, TEXT, base_layout

_LINES: dict[str, Json] = {
    "allocated": {"color": BLUE, "width": 2.5},
    "deserved": {"color": TEXT, "width": 1.5, "dash": "dash"},
    "demand": {"color": MUTED, "width": 1.5, "dash": "dot"},
}


def step_chart(history: History) -> Json:
    unit, points = 2**30 if is_bytes(history.resource) else 1, history.points
    ends = [*(point.at for point in points[1:]), history.until]
    data: list[Json] = []
    for name, line in _LINES.items():
        values = [getattr(point, name) for point in points]
        # Each step has both of its ends, so that the last before a gap is drawn too.
        xs = [
            at.isoformat()
            for point, end in zip(points, ends, strict=False)
            for at in (point.at, end)
        ]
        ys = [None if value is None else value / unit for value in values for _ in range(2)]
        data.append(
            {
                "type": "scatter",
                "mode": "lines",
                "name": name.title(),
                "x": xs,
                "y": ys,
                "line": line,
            }
        )
    for name, moments, marker in (
        ("Edit", history.edits, {"symbol": "diamond", "color": TEXT}),
        ("Eviction", history.evictions, {"symbol": "x", "color": ORANGE}),
    ):
        marks = {
            "x": [at.isoformat() for at in moments],
            "y": [0] * len(moments),
            "hoverinfo": "x+name",
        }
        data.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": name,
                "marker": marker | {"size": 9},
                "cliponaxis": False,
            }
            | marks
        )
    layout = base_layout({"l": 56, "r": 12, "t": 4, "b": 40}) | {
        "showlegend": True,
        "legend": {"orientation": "h", "y": 1.16, "x": 0},
        "xaxis": AXIS
        | {"type": "date", "range": [history.since.isoformat(), history.until.isoformat()]},
        "yaxis": AXIS | {"rangemode": "tozero", "ticksuffix": " GiB" * (unit > 1), "nticks": 5},
    }
    return {"data": data, "layout": layout}
