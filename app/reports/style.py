"""How figures look: sized for a paper's page, and with lines that differ in more than colour."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

WIDTH = 7.0
_SETTINGS: Any = {
    "text.parse_math": False,  # a user's "$x$" is text
    "font.size": 8,
    "axes.titlesize": 8.5,
    "figure.labelsize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.2,
    "hatch.linewidth": 0.6,
    "legend.frameon": False,
    "legend.handlelength": 3.6,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
# Okabe and Ito's colours, with a brown for the yellow.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9", "#8c6d31")
_MARKERS = "os^DvPX*"
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (2, 1.2)), (0, (5, 1, 1, 1, 1, 1)))
MOST_LINES = 10
_PAGE_LETTERS, _KEY_LETTERS = 112, 11  # the widths of a legend, and of a line's sample in it


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes


@contextmanager
def paper_style() -> Iterator[None]:
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_SETTINGS)
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def picture(name: str, caption: str, figure: Figure) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=200)
    figure.set_layout_engine("none")  # laying out takes as long as drawing, and is done
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue())


def grid(titles: Sequence[str], height: float = 2.3, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """One titled panel each, in rows of up to three."""
    columns = 2 if len(titles) == 4 else min(3, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = Figure((WIDTH, rows * height + (0.4 if columns > 1 else 0.9)), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for axes, title in zip(panels, titles, strict=False):
        axes.set_title(wrapped(title, 96 // columns))
    for spare in panels[len(titles) :]:
        spare.remove()
    return figure, panels[: len(titles)]


def level(panels: list[Axes]) -> None:
    """Panels of like height get one vertical scale. One far taller would flatten the others."""
    left = sorted(panels, key=lambda axes: np.ptp(axes.get_ylim()))
    while left:
        limits = np.array([axes.get_ylim() for axes in left])
        alike = limits[np.ptp(limits, axis=1) <= 3 * np.ptp(limits[0])]
        for axes in left[: len(alike)]:
            axes.set_ylim(alike.min(), alike.max())
        left = left[len(alike) :]


def wrapped(text: str, width: int) -> str:
    """At most three lines. A longer text loses its middle, since names often differ at the end."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    if len(text) > 2.4 * width:
        text = f"{text[: round(1.2 * width)]}…{text[-round(1.2 * width) :]}"
    return "\n".join(textwrap.wrap(text, width))


class Pens:
    """Gives each name its own colour, dashes and marker, the same in every figure."""

    def __init__(self, names: Iterable[str]) -> None:
        self._numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}

    def __getitem__(self, name: str) -> dict[str, Any]:
        number = self._numbers[name]
        return {
            "color": _COLOURS[number % len(_COLOURS)],
            "marker": _MARKERS[number % len(_MARKERS)],
            "linestyle": _DASHES[number % len(_DASHES)],
        }

    def keys(self, names: Iterable[str], **changes: Any) -> dict[str, Artist]:
        return {name: Line2D([], [], **self[name] | changes) for name in names}


def add_legend(figure: Figure, keys: dict[str, Artist]) -> None:
    labels = [wrapped(name, 44) for name in keys]
    widths = np.array([_KEY_LETTERS + max(map(len, label.split("\n"))) for label in labels])
    columns = max(
        count
        for count in range(1, min(6, len(labels)) + 1)
        if sum(column.max() for column in np.array_split(widths, count)) <= _PAGE_LETTERS
    )
    lines = math.ceil(len(labels) / columns) * max(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.17 * lines)
    figure.legend(list(keys.values()), labels, loc="outside upper center", ncols=columns)
