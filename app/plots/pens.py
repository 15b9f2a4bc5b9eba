"""An algorithm has one colour in every figure. Lines also differ in dashes and markers."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.colors import to_hex, to_rgb
from matplotlib.lines import Line2D

# From Okabe and Ito's palette and Paul Tol's, which readers who are colour-blind can tell apart.
_COLOURS = {
    "fedftrl": "#0072b2",
    "fedexp3": "#d55e00",
    "adaptive": "#009e73",
    "thompson": "#cc79a7",
    "gossip-ucb": "#e69f00",
    "drrb": "#8c6d31",
    "independent": "#333333",
    "batched": "#56b4e9",
    "linear": "#332288",
    "dislinucb": "#999933",
}
_SPARE = ("#aa4499", "#44aa99", "#882255", "#117733", "#ee3377", "#6644cc")
_TINTS = (0, 0.42, -0.55, 0.2, -0.28)  # towards white, or black
_MARKERS = "os^DvPX*"
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (2, 1.2)), (0, (5, 1, 1, 1, 1, 1)))


def colours(algorithms: Iterable[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Each algorithm's colour. A plug-in's comes from a hash of its name, unless that is taken."""
    found = {**_COLOURS, **chosen}
    for name in sorted(set(algorithms) - found.keys()):
        first = zlib.crc32(name.encode()) % len(_SPARE)
        found[name] = min(_SPARE[first:] + _SPARE[:first], key=list(found.values()).count)
    return found


class Pens:
    """A line style for each name. Where names share a colour, all but the first get tints of it."""

    def __init__(self, names: Iterable[str]) -> None:
        if not isinstance(names, Mapping):
            names = dict(zip(dict.fromkeys(names), cycle(_SPARE), strict=False))
        self._pens: dict[str, dict[str, Any]] = {}
        used: Counter[str] = Counter()
        for number, (name, colour) in enumerate(names.items()):
            tint = _TINTS[used[colour] % len(_TINTS)]
            used[colour] += 1
            self._pens[name] = {
                "color": to_hex(tuple(np.multiply(to_rgb(colour), 1 - abs(tint)) + max(tint, 0))),
                "marker": _MARKERS[number % len(_MARKERS)],
                "linestyle": _DASHES[number % len(_DASHES)],
            }

    @classmethod
    def of(cls, lines: Iterable[tuple[str, Any]]) -> "Pens":
        """For pairs of a name and its case."""
        return cls({name: case.colour for name, case in lines})

    def __getitem__(self, name: str) -> dict[str, Any]:
        return self._pens[name]

    def keys(self, names: Iterable[str]) -> dict[str, Artist]:
        return {name: Line2D([], [], **self[name]) for name in names}
