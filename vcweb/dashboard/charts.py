"""Plotly figures, as plain JSON. The page fills in colours written `var(--name)` from its theme.

Bars have no labels of their own: each is drawn over a table row that holds its figures.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Self

from scheduler_core.objects.quantity import is_bytes
from scheduler_core.objects.units import figure, label, phrase
from scheduler_core.objects.wire import Json
from scheduler_core.reporting.report import QueueFigures
from vcweb.answers.fragmentation import Bucket
from vcweb.mirror.shares import is_shared_out

BLUE, ORANGE, SKY = "#0072B2", "#E69F00", "#56B4E9"
COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", SKY, "#D55E00")
TEXT, MUTED, _GRID, _CARD = "var(--text)", "var(--muted)", "var(--line)", "var(--card)"
_MARGIN = 1.12  # of the axis beyond the largest figure that must be in view
_BAR, _TICK = 0.34, 0.3  # in rows
_AXIS_PIXELS = 28  # the stylesheet leaves the same below the rows


@dataclass(frozen=True)
class Bullet:
    """One row. Amounts are in cores, bytes or devices, and None is unlimited or unknown."""

    name: str
    resource: str
    allocated: float
    inqueue: float
    pending: float = 0
    guarantee: float = 0
    deserved: float | None = None
    capability: float | None = None
    ceiling: float | None = None  # drawn hollow

    @classmethod
    def of(cls, name: str, figures: QueueFigures, resource: str, *, divides: bool) -> Self:
        capability, ceiling = figures.capability.get(resource), figures.ceiling.get(resource)
        lower = capability is not None and ceiling is not None and ceiling < capability
        has_a_share = divides and resource != "pods" and is_shared_out(figures, resource)
        return cls(
            name,
            resource,
            figures.allocated.get(resource, 0),
            figures.inqueue.get(resource, 0),
            figures.pending.get(resource, 0),
            figures.guarantee.get(resource, 0),
            figures.due(resource) if has_a_share else None,
            capability,
            ceiling if lower else None,
        )

    @property
    def borrowed(self) -> float:
        return 0 if self.deserved is None else max(self.allocated - self.deserved, 0)

    @property
    def reach(self) -> float:
        """What the axis must show. Demand and capability may run off its end."""
        return max(self.deserved or 0, self.allocated + self.inqueue, self.guarantee)


def shared_axis(bullets: Sequence[Bullet], *, fit_limits: bool = False) -> Json:
    """Rows of one resource, to be compared with each other."""
    resource = bullets[0].resource if bullets else ""
    limits = [b.ceiling or b.capability or 0 for b in bullets]
    reach = max((b.reach for b in bullets), default=0)
    if fit_limits or not reach:
        reach = max(reach, *limits, *(b.pending for b in bullets), 0)
    unit = 2**30 if is_bytes(resource) else 1
    end = (reach or unit) * _MARGIN / unit
    axis = {"ticksuffix": " GiB" if unit > 1 else "", "tickformat": ",~r", "nticks": 7}
    return _bullets(bullets, [unit] * len(bullets), end, axis)


def own_axes(bullets: Sequence[Bullet]) -> Json:
    """Rows of different resources, each scaled to itself."""
    units = [
        max(b.reach, min(b.capability or 0, 3 * b.reach), 0) or b.capability or b.pending or 1
        for b in bullets
    ]
    return _bullets(bullets, units, _MARGIN, {"visible": False})


def _bullets(bullets: Sequence[Bullet], units: Sequence[float], end: float, axis: Json) -> Json:
    rows = list(zip(bullets, units, strict=True))

    def bars(
        name: str, spans: Iterable[tuple[float, float]], marker: Json, **extra: object
    ) -> Json:
        starts, sizes = zip(*spans, strict=True) if rows else ((), ())
        base = [min(start / unit, end) for start, unit in zip(starts, units, strict=True)]
        return {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "y": list(range(len(rows))),
            "base": base,
            "x": [min(size / u, end - at) for size, u, at in zip(sizes, units, base, strict=True)],
            "width": _BAR,
            "marker": marker,
            "hoverinfo": "text",
            "hovertext": [_hover(b, name, size) for b, size in zip(bullets, sizes, strict=True)],
            **extra,
        }

    def marks(name: str, values: Iterable[float | None], hook: float, line: Json) -> Json:
        """A vertical stroke, whose ends turn back by `hook` to make a bracket."""
        xs: list[float | None] = []
        ys: list[float | None] = []
        texts: list[str] = []
        for row, ((bullet, unit), value) in enumerate(zip(rows, values, strict=True)):
            if value is not None and (x := value / unit) <= end:
                half = _TICK * (0.85 if hook else 1)
                xs += [x - hook, x, x, x - hook, None]
                ys += [row - half, row - half, row + half, row + half, None]
                texts += [_hover(bullet, name, value)] * 5
        trace = {"type": "scatter", "mode": "lines", "name": name, "x": xs, "y": ys, "line": line}
        return trace | {"hoverinfo": "text", "hovertext": texts, "cliponaxis": False}

    hook = end * 0.012
    ceilings = [b.ceiling for b in bullets]
    data = [
        bars("Allocated", ((0, b.allocated - b.borrowed) for b in bullets), {"color": BLUE}),
        bars(
            "Borrowed",
            ((b.allocated - b.borrowed, b.borrowed) for b in bullets),
            _fill(ORANGE, "/"),
        ),
        bars("Inqueue", ((b.allocated, b.inqueue) for b in bullets), _fill(SKY, ".")),
        bars(
            "Pending",
            ((b.allocated + b.inqueue, b.pending) for b in bullets),
            {
                "color": "rgba(0,0,0,0)",
                "line": {"color": MUTED, "width": [bool(b.pending) * 1.25 for b in bullets]},
            },
        ),
        bars(
            "Guarantee",
            ((0, b.guarantee) for b in bullets),
            {"color": TEXT},
            width=0.06,
            offset=0.2,
        ),
        marks("Ceiling", ceilings, hook, {"color": TEXT, "width": 4.5}),
        marks("Ceiling", ceilings, hook, {"color": _CARD, "width": 2}),
        marks("Capability", (b.capability for b in bullets), hook, {"color": TEXT, "width": 2}),
        marks("Deserved", (b.deserved or None for b in bullets), 0, {"color": TEXT, "width": 3}),
    ]
    layout = base_layout({"l": 5, "r": 5, "t": 0, "b": _AXIS_PIXELS}) | {
        "barmode": "overlay",
        "showlegend": False,
        "xaxis": AXIS | {"range": [0, end], "ticklabeloverflow": "allow"} | axis,
        "yaxis": {"range": [len(rows) - 0.5, -0.5], "visible": False, "fixedrange": True},
        "annotations": [
            {"x": end, "y": row, "xanchor": "right", "showarrow": False, "text": text}
            | {"yshift": 22, "font": {"size": 11}}
            for row, (bullet, unit) in enumerate(rows)
            if (text := _clipped(bullet, end * unit))
        ],
    }
    return {"data": data, "layout": layout, "rows": len(rows)}


def _clipped(bullet: Bullet, end: float) -> str:
    beyond = {
        "wants": bullet.allocated + bullet.inqueue + bullet.pending,
        "cap": bullet.capability or 0,
    }
    parts = [f"{word} {figure(bullet.resource, n)}" for word, n in beyond.items() if n > end]
    return f"{', '.join(parts)} →" if parts else ""


def free_by_pool(resource: str, buckets: Iterable[Bucket]) -> Json:
    """A histogram of nodes by how many of a device they have free."""
    tally = Counter({(each.pool, each.free): each.nodes for each in buckets})
    sizes = sorted({free for _, free in tally})
    if sizes and sizes[-1] <= 16:
        sizes = list(range(int(sizes[-1]) + 1))
    data = [
        {
            "type": "bar",
            "name": escape(pool or "No pool"),
            "x": [figure(resource, size) for size in sizes],
            "y": [tally[pool, size] for size in sizes],
            "marker": {"color": COLOURS[number % len(COLOURS)]},
            "hoverinfo": "y+name",
        }
        for number, pool in enumerate(sorted({pool for pool, _ in tally}))
    ]
    title = {"text": f"{escape(label(resource))} free on the node"}
    layout = base_layout({"l": 44, "r": 4, "t": 4, "b": 44}) | {
        "barmode": "stack",
        "showlegend": True,
        "legend": {"orientation": "h", "y": 1.16, "x": 0, "traceorder": "normal"},
        "xaxis": AXIS | {"type": "category", "showgrid": False, "title": title},
        "yaxis": AXIS | {"title": {"text": "Nodes"}, "tickformat": ",d", "nticks": 4},
    }
    return {"data": data, "layout": layout}


AXIS: Json = {"gridcolor": _GRID, "zerolinecolor": _GRID, "fixedrange": True}


def base_layout(margin: Json) -> Json:
    return {
        "margin": margin,
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"family": "var(--font)", "size": 12, "color": MUTED},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": _CARD, "bordercolor": _GRID, "font": {"color": TEXT}},
    }


def _fill(colour: str, shape: str) -> Json:
    """Patterned as well as coloured, so that it reads in greyscale."""
    pattern = {"shape": shape, "bgcolor": colour, "fgcolor": "#fff", "size": 6, "solidity": 0.2}
    return {"color": colour, "pattern": pattern}


def _hover(bullet: Bullet, what: str, number: float) -> str:
    # Plotly reads hover text as markup.
    return escape(f"{bullet.name}: {phrase(bullet.resource, number)} {what.lower()}", quote=False)
