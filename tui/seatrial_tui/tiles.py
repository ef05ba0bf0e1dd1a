"""Lays a fleet of any size out as tiles. A tile that stands for many shows its worst member."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from operator import attrgetter

from seatrial_analysis.live import UNKNOWN_READING, Health, NodeView
from seatrial_tui.look import mark

HEALTHS = list(Health)
_RAMP = "▁▂▃▄▅▆▇█"
_WARM_C, _HOT_C = 75, 85
_COLDEST_C, _HOTTEST_C = 20, 95
_MAX_LABEL = 14
_TILES_PER_BLOCK = 8
_UNKNOWN = bytes([UNKNOWN_READING])


class Metric(StrEnum):
    HEALTH = "health"
    UTILISATION = "utilisation"
    TEMPERATURE = "temperature"
    POWER = "power"

    @property
    def of(self) -> Callable[[NodeView], bytes]:
        """Gives a node's values, one for each device."""
        return _VALUES[self]

    @property
    def worst(self) -> Callable[[bytes], int]:
        """Picks the least healthy, the idlest, the hottest, the hungriest."""
        return min if self in (Metric.HEALTH, Metric.UTILISATION) else _highest_known

    def look(self, value: int) -> tuple[str, str]:
        """A glyph that says it without colour, and its style."""
        if self is Metric.HEALTH:
            glyph, style = mark(health := health_at(value))
            return glyph, f"{style} reverse" if health in (Health.FAULTY, Health.WARNING) else style
        if value == UNKNOWN_READING:
            return "·", "dim"
        style = "cyan"
        if self is Metric.TEMPERATURE:
            style = "red" if value >= _HOT_C else "magenta" if value >= _WARM_C else "green"
        return _RAMP[min(len(_RAMP) - 1, int(self.share(value) * len(_RAMP)))], style

    def share(self, value: int) -> float:
        low, high = (_COLDEST_C, _HOTTEST_C) if self is Metric.TEMPERATURE else (0, 100)
        return 0.0 if value == UNKNOWN_READING else max(0.0, (value - low) / (high - low))

    def describe(self, value: int) -> str:
        if self is Metric.HEALTH:
            return health_at(value)
        return "-" if value == UNKNOWN_READING else f"{value}{' °C' if self is Metric.TEMPERATURE else '%'}"


_VALUES: dict[Metric, Callable[[NodeView], bytes]] = {
    Metric.HEALTH: attrgetter("healths"),
    Metric.UTILISATION: attrgetter("utilization_percent"),
    Metric.TEMPERATURE: attrgetter("temperature_c"),
    Metric.POWER: attrgetter("power_percent"),
}


def _highest_known(values: bytes) -> int:
    return max(values.replace(_UNKNOWN, b"") or _UNKNOWN)


def health_at(code: int) -> Health:
    """One from a later release reads as untested."""
    return HEALTHS[code] if code < len(HEALTHS) else Health.UNTESTED


@dataclass(frozen=True, slots=True)
class Tile:
    first: int  # its nodes are [first:stop]
    stop: int
    device: int | None  # None: all their devices
    column: int

    def worst_member(self, nodes: Sequence[NodeView], metric: Metric) -> tuple[NodeView, int]:
        if self.device is not None:
            return nodes[self.first], self.device
        (value,) = values_of([self], nodes, metric)
        node = next(node for node in nodes[self.first : self.stop] if value in metric.of(node))
        return node, metric.of(node).index(value)


def values_of(tiles: Sequence[Tile], nodes: Sequence[NodeView], metric: Metric) -> list[int]:
    of, worst = metric.of, metric.worst
    return [
        worst(b"".join(map(of, nodes[tile.first : tile.stop])))
        if tile.device is None
        else of(nodes[tile.first])[tile.device]
        for tile in tiles
    ]


@dataclass(frozen=True, slots=True)
class Layout:
    rows: list[list[Tile]]
    label_width: int = 0
    tile_width: int = 1  # 0: each tile is a line of its own, with its figures
    nodes_per_tile: int = 0  # 0: a tile is one device


def lay_out(nodes: Sequence[NodeView], width: int, height: int) -> Layout:
    """The most detailed that fits."""
    if not nodes or width < 1 or height < 1:
        return Layout([])
    sizes = [len(node.healths) for node in nodes]
    label = min(max(len(node.name) for node in nodes), _MAX_LABEL, width // 3) + 1
    if sum(sizes) <= height:
        rows = [[Tile(n, n + 1, device, 0)] for n, size in enumerate(sizes) for device in range(size)]
        return Layout(rows, label, tile_width=0)
    room = width - label
    for tile_width in (2, 1):
        block = max(sizes) * tile_width + 1
        across = math.ceil(len(nodes) / height)
        rounded = 1 << (across - 1).bit_length()  # rows then start at round numbers
        across = rounded if rounded * block - 1 <= room else across
        if across * block - 1 <= room:
            rows = [
                [
                    Tile(n, n + 1, device, label + (n - start) * block + device * tile_width)
                    for n in range(start, min(start + across, len(nodes)))
                    for device in range(sizes[n])
                ]
                for start in range(0, len(nodes), across)
            ]
            return Layout(rows, label, tile_width)
    across = max(1, (room + 1) // (_TILES_PER_BLOCK + 1) * _TILES_PER_BLOCK or room)
    each = 1 << (math.ceil(len(nodes) / (across * height)) - 1).bit_length()
    tiles = [
        Tile(first, min(first + each, len(nodes)), None, label + place + place // _TILES_PER_BLOCK)
        for number, first in enumerate(range(0, len(nodes), each))
        for place in [number % across]
    ]
    return Layout([tiles[start : start + across] for start in range(0, len(tiles), across)], label, 1, each)
