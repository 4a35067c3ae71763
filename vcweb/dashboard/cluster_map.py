"""How the map of the cluster is drawn: a tile for each node, in a box for each domain."""

import math
from collections import Counter
from typing import NamedTuple

from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from scheduler_core.objects.units import count, figure, phrase
from vcweb.answers.cluster_map import Map, MapDomain, MapNode
from vcweb.mirror.models import Node

# Beyond this, a tile is too small to read or to press, and the way in is through its domain.
MOST_LARGE_TILES = 400
_QUEUE_COLOURS = 7
_STEPS = ("None free", "Up to a third", "Up to two thirds", "More", "All free")


class Box(NamedTuple):
    """One domain on the map."""

    domain: MapDomain
    tiles: SafeString
    children: "list[Box]"


class Drawing:
    """The map, coloured by what is free or by queue."""

    def __init__(self, found: Map, *, by_queue: bool, picks_out: bool) -> None:
        self.is_dense = found.cluster.node_count > MOST_LARGE_TILES
        self._resource = found.resource
        self._by_queue = by_queue
        self._picks_out = picks_out
        totals = Counter[str]()
        for _, domain in found.cluster.walk():
            for node in domain.nodes:
                totals.update(node.queues)
        # By name, so that a queue keeps its colour while the amounts move.
        largest = sorted(name for name, _ in totals.most_common(_QUEUE_COLOURS))
        self._colours = {name: f"q{position}" for position, name in enumerate(largest)}
        self.legend = [(f"f{step}", text) for step, text in enumerate(_STEPS)]
        if by_queue:
            self.legend = [(colour, name) for name, colour in self._colours.items()]
            self.legend += [("others", "Other queues and schedulers"), ("f4", "Free")]
        self.cluster = self._box(found.cluster)

    def _box(self, domain: MapDomain) -> Box:
        if self.is_dense:
            tiles = format_html_join(
                "",
                '<i class="{}" title="{}"></i>',
                ((self._classes(n), n.name) for n in domain.nodes),
            )
        else:
            tiles = format_html_join("", "{}", ((self._large_tile(n),) for n in domain.nodes))
        return Box(domain, tiles, [self._box(child) for child in domain.children])

    def _large_tile(self, node: MapNode) -> SafeString:
        parts = sorted(node.queues.items()) if self._by_queue else []
        bars = format_html_join(
            "",
            '<span class="{}" style="flex: {}"></span>',
            [(self._colours.get(queue, "others"), f"{amount:f}") for queue, amount in parts]
            + [("others", f"{self._unnamed(node):f}"), ("f4", f"{node.free:f}")] * self._by_queue,
        )
        is_shown = node.allocatable and node.state == Node.State.READY
        return format_html(
            '<a class="{classes}" href="{url}" title="{said}" aria-label="{said}">'
            "{bars}<b>{free}</b></a>",
            classes=self._classes(node),
            url=reverse("node", args=[node.name]),
            said=self._in_words(node),
            bars=bars if is_shown else "",
            free=figure(self._resource, node.free) if is_shown else "",
        )

    def _unnamed(self, node: MapNode) -> float:
        return max(node.allocatable - node.free - sum(node.queues.values()), 0)

    def _classes(self, node: MapNode) -> str:
        classes = [self._colour(node)]
        if node.is_held_for_it or (node.has_a_hold and not self._picks_out):
            classes.append("held")
        if self._picks_out:
            classes.append("picked" if node.pods else "" if node.is_held_for_it else "dim")
        return " ".join(classes).strip()

    def _colour(self, node: MapNode) -> str:
        if node.state != Node.State.READY:
            return "unusable"
        if not node.allocatable:
            return "lacking"
        if node.free >= node.allocatable:
            return "f4"
        if not self._by_queue:
            return f"f{math.ceil(3 * node.free / node.allocatable)}"
        return self._colours.get(
            max(node.queues, key=node.queues.__getitem__, default=""), "others"
        )

    def _in_words(self, node: MapNode) -> str:
        resource = self._resource
        parts = [f"{figure(resource, node.free)} of {phrase(resource, node.allocatable)} free"]
        if node.state != Node.State.READY:
            parts = [Node.State(node.state).label.lower()]
        parts += [f"{queue} has {figure(resource, a)}" for queue, a in sorted(node.queues.items())]
        if node.has_a_hold:
            parts.append("held for this job" if node.is_held_for_it else "room is held")
        if node.pods:
            parts.append(f"{count(node.pods, 'pod')} of this job")
        return f"{node.name}: {', '.join(parts)}"
