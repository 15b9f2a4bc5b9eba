"""How figures look: sized for a paper's page or column, with text that stays text."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from fedftrl.reports.words import MATH, words
from fedftrl.spec.report import Scale

_INCHES = {"page": 7.0, "column": 3.3}
_SETTINGS: Any = {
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
    "legend.handlelength": 3.2,
    "legend.columnspacing": 1.2,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
MOST_LINES = 10
_NEGLIGIBLE = 1e-4
_KEY_LETTERS = 10  # the width of a line's sample in a legend


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes


@contextmanager
def paper_style(width: str | float = "page") -> Iterator[None]:
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_SETTINGS)
        mpl.rcParams["figure.figsize"] = _INCHES.get(str(width), width), 1
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def picture(name: str, caption: str, figure: Figure) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=200)
    figure.set_layout_engine("none")  # laying out takes as long as drawing, and is done
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue())


def letters() -> int:
    """How many letters fit across a figure."""
    return round(16 * float(mpl.rcParams["figure.figsize"][0]))


def grid(titles: Sequence[str], height: float = 2.3, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """One titled panel each, in rows of up to three."""
    width = mpl.rcParams["figure.figsize"][0]
    fit = 3 if width >= 6 else 2 if width >= 4.5 or (len(titles) > 3 and not sharing) else 1
    columns = min(2 if len(titles) == 4 else 3, fit, len(titles))
    rows = math.ceil(len(titles) / columns)
    if width < 4.5:
        height *= 0.7
    figure = Figure((width, rows * height + (0.4 if columns > 1 else 0.1 * width + 0.2)))
    figure.set_layout_engine("constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for axes, title in zip(panels, titles, strict=False):
        axes.set_title(wrapped(title, int(0.8 * letters() / columns)))
    for spare in panels[len(titles) :]:
        spare.remove()
    return figure, panels[: len(titles)]


def rows_of(titles: Sequence[str], names: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """Panels with a row for each name, from the top."""
    labels = [wrapped(name, min(26 if len(titles) > 1 else 44, letters() // 3)) for name in names]
    lines = max(label.count("\n") + 1 for label in labels)
    height = (0.55 + (0.08 + 0.12 * lines) * len(names)) * (1.3 if letters() < 72 else 1)
    figure, panels = grid(titles, height, sharey=True)
    for axes in panels:
        axes.set_yticks(range(len(names)), labels)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.grid(axis="y", color="0.92")
        axes.locator_params(axis="x", nbins=4, min_n_ticks=3)
    return figure, panels


def label_axes(figure: Figure, across: str, up: str = "") -> None:
    lone = figure.axes[0] if len(figure.axes) == 1 and not figure.axes[0].get_xlabel() else None
    (lone.set_xlabel if lone else figure.supxlabel)(wrapped(across, int(0.9 * letters())))
    if up:
        (lone.set_ylabel if lone else figure.supylabel)(wrapped(up, 36))


def spread_out(panels: Mapping[Axes, Sequence[float]], scale: Scale) -> None:
    """Give all the panels one kind of scale, on which each one's values are in view.

    It is logarithmic if that is asked for, or if two values would share a panel's bottom quarter.
    Where any value is not clearly above zero, it is linear from −1 to 1 times a power of ten.
    """
    shares = [np.divide(own, np.abs(own).max()) for own in panels.values() if np.any(own)]
    if scale == "linear" or not shares:
        return
    lowest, crowded = min(map(min, shares)), any((abs(own) < 1 / 4).sum() > 1 for own in shares)
    if scale == "auto" and (lowest <= -1 / 20 or not crowded):
        return
    for axes, values in panels.items():
        bottom, top = axes.get_ylim()
        if lowest > _NEGLIGIBLE and len(shares) == len(panels):
            least, most = min(values), max(top, *values)
            axes.set(yscale="log", ylim=(least / 3, 1.2 * most))
            axes.yaxis.set_major_locator(LogLocator(subs=(1,) if most > 100 * least else (1, 2, 5)))
        else:
            linear = 10 ** math.floor(math.log10(np.abs(values).max() / 10 or 1))
            axes.set_yscale("symlog", linthresh=linear)
            axes.set_ylim(max(bottom, min(values) - linear), 1.2 * max(top, linear))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{y:,.10g}".replace("-", "−")))
        axes.yaxis.set_minor_formatter(NullFormatter())


def level(panels: list[Axes]) -> None:
    """Panels of like height get one vertical scale. One far taller would flatten the others."""
    linear = (axes for axes in panels if axes.get_yscale() == "linear")
    left = sorted(linear, key=lambda axes: np.ptp(axes.get_ylim()))
    while left:
        limits = np.array([axes.get_ylim() for axes in left])
        alike = limits[np.ptp(limits, axis=1) <= 2 * np.ptp(limits[0])]
        for axes in left[: len(alike)]:
            axes.set_ylim(alike.min(), alike.max())
        left = left[len(alike) :]


def wrapped(text: str, width: int) -> str:
    """Wrap a label for Matplotlib into at most three lines, without breaking a formula.

    A longer text loses its middle, since names often differ at the end.
    """
    text = "".join(each if each.isprintable() or each == MATH else " " for each in words(text))
    parts = text.split(MATH)
    text = MATH.join(parts[::2])
    if len(parts) == 1 and len(text) > 2.4 * width:
        text = f"{text[: round(1.2 * width)]}…{text[-round(1.2 * width) :]}"
    text = textwrap.fill(text.replace(" = ", "\0=\0"), width).replace("\0", " ")
    parts[::2] = text.replace("$", r"\$").split(MATH)
    return "$".join(parts)


def add_legend(figure: Figure, keys: dict[str, Artist]) -> None:
    labels = [wrapped(name, min(44, letters() - _KEY_LETTERS)) for name in keys]
    seen = [re.sub(r"\\[a-z]+|[${}_^]", "", label).split("\n") for label in labels]
    widths = np.array([_KEY_LETTERS + max(map(len, lines)) for lines in seen])
    columns = max(
        count
        for count in range(1, min(6, len(labels)) + 1)
        if count == 1 or sum(each.max() for each in np.array_split(widths, count)) <= letters()
    )
    lines = math.ceil(len(labels) / columns) * max(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.17 * lines)
    figure.legend(list(keys.values()), labels, loc="outside upper center", ncols=columns)
