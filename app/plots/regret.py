"""`regret.png`: mean regret with the agents' range, and the share of play on the best arm."""

from collections import defaultdict
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from fedftrl.plots.pens import colours

_POINTS, _WINDOWS = 2000, 150
_FAULT = "#b45f06"
_HATCHES = ("//", "\\\\", "..", "xx")


def plot_regret(summary: dict[str, Any], curves: pl.DataFrame, spec: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(7, 5), layout="constrained")
    axes, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    algorithm = summary["algorithm"].rpartition(":")[2]
    colour = colours([algorithm], spec.get("report", {}).get("colours", {}))[algorithm]
    _plot_share(below, curves, colour, "request" if summary.get("features") else "round")
    curves = curves.reverse().gather_every(max(1, len(curves) // _POINTS)).reverse()
    rounds, marker = curves["round"], "o" if len(curves) == 1 else None
    axes.plot(rounds, curves["regret_uniform"], "--", color="0.35", label="uniform play")
    axes.plot(rounds, curves["regret_mean"], color=colour, marker=marker, label="mean over agents")
    low, high = curves["regret_min"], curves["regret_max"]
    axes.fill_between(rounds, low, high, color=colour, alpha=0.2, lw=0, label="best to worst agent")
    shade_faults(axes, summary["fault_windows"], summary["rounds"])
    paid = "reward missed" if summary.get("values") == "rewards" else "extra loss"
    axes.set(ylabel=f"regret ({paid})", xlim=(0, summary["rounds"]))
    axes.set_title(
        f"{summary['algorithm']}: {summary['agents']:,} agents ({summary['topology']}), "
        f"{summary['arms']:,} arms ({summary['environment']})",
        parse_math=False,
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", framealpha=0.9, edgecolor="none")
    return figure


def _plot_share(axes: Axes, curves: pl.DataFrame, colour: str, whose: str) -> None:
    """Each point is the mean of a few rounds, because one round has few requests."""
    window = (pl.col("round") - 1) // max(1, len(curves) // _WINDOWS)
    shares = curves.group_by(window.alias("window"), maintain_order=True).agg(
        pl.col("round", "share_on_best").mean()
    )
    shares = shares.drop_nulls()
    marker = "o" if len(shares) == 1 else None
    axes.plot(shares["round"], shares["share_on_best"], color=colour, marker=marker, clip_on=False)
    axes.set(xlabel="round", ylabel=f"play on each\n{whose}'s best arm", ylim=(0, 1))
    axes.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])
    axes.spines[["top", "right"]].set_visible(False)


def shade_faults(axes: Axes, windows: list[dict[str, Any]], rounds: int) -> None:
    """Each kind of fault has its own hatching, and one entry in the legend.

    No round is tinted twice, or hatched twice for one kind, however many windows cover it.
    """
    by_kind = defaultdict(list)
    for window in windows:
        by_kind[window["kind"]].append(tuple(window["rounds"]))
    for number, (kind, spans) in enumerate(by_kind.items()):
        for place, (first, last) in enumerate(_joined(spans)):
            whole = (first, last) == (1, rounds)
            name = f"{kind}, throughout" if whole else kind
            label = None if place else name
            if first == last:
                axes.axvline(first, color=_FAULT, ls=":", label=label)
                continue
            hatch, edge = _HATCHES[number % len(_HATCHES)], (_FAULT, 0.12 if whole else 0.3)
            axes.axvspan(first, last, fc="none", ec=edge, hatch=hatch, lw=0, zorder=0, label=label)
    partial = [span for spans in by_kind.values() for span in spans if span != (1, rounds)]
    axes.add_collection(
        PolyCollection(
            [[(a, 0), (a, 1), (b, 1), (b, 0)] for a, b in _joined(partial)],
            transform=axes.get_xaxis_transform(),
            facecolor=(_FAULT, 0.1),
            lw=0,
            zorder=0,
        ),
        autolim=False,
    )


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for first, last in sorted(spans):
        if joined and first <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(last, joined[-1][1])
        else:
            joined.append((first, last))
    return joined
