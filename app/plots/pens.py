"""An algorithm has one colour in every figure. Lines also differ in dashes and markers."""

import zlib
from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.colors import to_hex, to_rgb
from matplotlib.lines import Line2D

# The first four are Okabe and Ito's. No two of all these are within 30 of each other in CIELAB.
_COLOURS = {
    "fedftrl": "#0072b2",
    "fedexp3": "#d55e00",
    "adaptive": "#009e73",
    "thompson": "#cc79a7",
    "gossip-ucb": "#e6b800",
    "drrb": "#6b4a1b",
    "independent": "#222222",
    "batched": "#33ccee",
    "linear": "#332288",
    "dislinucb": "#88aa22",
}
_SPARE = ("#aa22aa", "#999999", "#881133", "#005500", "#ee3366", "#7766ff")
_TINTS = (0.45, -0.55)  # towards white, or black
_APART = 0.6
_MARKERS = "os^DvPX*"
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (2, 1.2)), (0, (5, 1, 1, 1, 1, 1)))


def colours(algorithms: Iterable[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Each algorithm's colour. A plug-in's comes from a hash of its name, unless that is taken."""
    found = {**_COLOURS, **chosen}
    for name in sorted(set(algorithms) - found.keys()):
        first = zlib.crc32(name.encode()) % len(_SPARE)
        found[name] = min(_SPARE[first:] + _SPARE[:first], key=list(found.values()).count)
    return found


def _another(colour: str, taken: list[str]) -> str:
    """A tint of this colour that is unlike all that are taken, or else a spare one that is."""

    def distance(one: str) -> float:
        gaps = np.subtract([to_rgb(other) for other in taken], to_rgb(one))
        return float(np.sqrt(gaps**2 @ [2, 4, 3]).min())  # the eye is keenest for green

    tints = [to_hex(tuple(np.multiply(to_rgb(colour), 1 - abs(t)) + max(t, 0))) for t in _TINTS]
    return max([*tints, *_SPARE, *_COLOURS.values()], key=lambda one: min(_APART, distance(one)))


class Pens:
    """A line style for each name. Where a panel's names share a colour, all but one get others."""

    def __init__(self, *panels: Iterable[str]) -> None:
        """Each panel lists its names, or maps them to colours. A name has one style in all."""
        self._pens: dict[str, dict[str, Any]] = {}
        for names in panels:
            own = names if isinstance(names, Mapping) else dict(zip(names, cycle(_SPARE)))
            for name in (name for name in own if name not in self._pens):
                drawn = [self._pens[other]["color"] for other in own if other in self._pens]
                taken, number = ["white", *own.values(), *drawn], len(self._pens)
                self._pens[name] = {
                    "color": _another(own[name], taken) if own[name] in drawn else own[name],
                    "marker": _MARKERS[number % len(_MARKERS)],
                    "linestyle": _DASHES[number % len(_DASHES)],
                }

    @classmethod
    def of(cls, *panels: Iterable[tuple[str, Any]]) -> "Pens":
        """For panels of pairs: a name and its case."""
        return cls(*({name: case.colour for name, case in lines} for lines in panels))

    def __getitem__(self, name: str) -> dict[str, Any]:
        return self._pens[name]

    def keys(self, names: Iterable[str]) -> dict[str, Artist]:
        return {name: Line2D([], [], **self[name]) for name in names}
