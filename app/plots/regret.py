"""`regret.png`: mean regret with the agents' range, beside uniform play."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedftrl.runs.results import Result

_POINTS = 2000
_HATCHES = ("//", "\\\\", "..", "xx")


def plot_regret(result: Result) -> Figure:
    summary, curves = result.summary, result.curves
    curves = curves.reverse().gather_every(max(1, len(curves) // _POINTS)).reverse()
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    rounds, marker = curves["round"], "o" if len(curves) == 1 else None
    axes.plot(rounds, curves["regret_uniform"], "--", color="0.35", label="uniform play")
    axes.plot(
        rounds, curves["regret_mean"], color="#0b5394", marker=marker, label="mean over agents"
    )
    low, high = curves["regret_min"], curves["regret_max"]
    axes.fill_between(
        rounds, low, high, color="#0b5394", alpha=0.2, lw=0, label="best to worst agent"
    )
    shade_faults(axes, summary["fault_windows"], summary["rounds"])
    axes.set(xlabel="round", ylabel="regret", xlim=(0, summary["rounds"]))
    axes.set_title(
        f"{summary['algorithm']}: {summary['agents']:,} agents ({summary['topology']}), "
        f"{summary['arms']:,} arms ({summary['environment']})",
        parse_math=False,
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", framealpha=0.9, edgecolor="none")
    return figure


def shade_faults(axes: Axes, windows: list[dict[str, Any]], rounds: int) -> None:
    """Each kind of fault has its own hatching, and one entry in the legend."""
    kinds = list(dict.fromkeys(window["kind"] for window in windows))
    labelled = set()
    for window in windows:
        kind, (first, last) = window["kind"], window["rounds"]
        whole = (first, last) == (1, rounds)
        label = None if kind in labelled else f"{kind}{', throughout' * whole}"
        labelled.add(kind)
        if first == last:
            axes.axvline(first, color="#b45f06", ls=":", label=label)
            continue
        axes.axvspan(
            first,
            last,
            facecolor=("#b45f06", 0.03 if whole else 0.1),
            edgecolor=("#b45f06", 0.12 if whole else 0.3),
            hatch=_HATCHES[kinds.index(kind) % len(_HATCHES)],
            lw=0,
            zorder=0,
            label=label,
        )
