"""What runs and sweeps show in a terminal: progress on standard error, and a closing summary."""

import math
import sys
import time
from contextlib import ExitStack
from typing import Any

from rich import progress
from rich.console import Console
from rich.filesize import decimal

from fedftrl.base.errors import printable, quantity
from fedftrl.coordinator.barriers import Watcher
from fedftrl.runs.results import Result

_LINE_EVERY_S = 30


class _Bar(Watcher, ExitStack):
    """A progress bar. Where standard error is not a terminal, it prints occasional lines."""

    def __init__(self, *columns: progress.ProgressColumn) -> None:
        super().__init__()
        console = Console(stderr=True, emoji=False)
        self._live = console.is_terminal
        self._progress = progress.Progress(
            progress.SpinnerColumn(),
            *columns,
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not self._live,
        )
        self._task = self._progress.add_task("", total=None, detail="")
        self.enter_context(self._progress)

    def stage(self, text: str) -> None:
        self._progress.update(self._task, description=printable(text), detail="")

    def note(self, text: str) -> None:
        self._progress.console.print(
            f"note: {printable(text)}", markup=False, highlight=False, soft_wrap=True
        )


class RunBar(_Bar):
    """Counts the rounds of one run."""

    def __init__(self) -> None:
        super().__init__(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(24),
            progress.TextColumn("{task.fields[detail]}"),
            progress.TimeRemainingColumn(compact=True),
        )
        self._tenths = 0

    def advance(self, done: int, total: int, on_best_arm: float) -> None:
        text = f"Round {done:,} of {total:,}"
        detail = "" if math.isnan(on_best_arm) else f"{on_best_arm:.0%} on the best arm"
        self._progress.update(
            self._task, description=text, completed=done, total=total, detail=detail
        )
        tenths, self._tenths = self._tenths, 10 * done // total
        if not self._live and self._tenths > tenths:
            print(f"{text}: {detail}" if detail else text, file=sys.stderr, flush=True)


class SweepBar(_Bar):
    """Counts the runs of a sweep or a search."""

    def __init__(self) -> None:
        super().__init__(
            progress.BarColumn(24), progress.TextColumn("{task.description}", markup=False)
        )
        self._start: tuple[float, int] | None = None
        self._printed = 0.0, 0
        self._stage = ""

    def stage(self, text: str) -> None:
        self._start = None
        self._stage = f"{printable(text)}: " if text.startswith("Tuning") else ""
        super().stage(text)

    def ended(self, done: int, total: int, failed: int) -> None:
        now, tenths = time.monotonic(), 10 * done // total
        if self._start is None:
            self._start, self._printed = (now, done), (now, tenths)
        began, before = self._start
        text = f"{self._stage}Run {done:,} of {total:,}"
        if failed:
            text += f", {failed:,} failed"
        if before < done < total:
            text += f", about {_duration((now - began) / (done - before) * (total - done))} left"
        self._progress.update(self._task, description=text, completed=done, total=total)
        due = tenths > self._printed[1] or now > self._printed[0] + _LINE_EVERY_S
        if due and not self._live:
            self._printed = now, tenths
            print(text, file=sys.stderr, flush=True)


def closing_summary(result: Result) -> str:
    s = result.summary
    regret, traffic, wire, timing, end = (
        s[key] for key in ("regret", "traffic", "wire", "timing", "last_tenth")
    )
    where = quantity(s["processes"], "process", "processes")
    where += f" on {s['hosts']} nodes" if s["hosts"] > 1 else ""
    whom = _counted(s)
    graph = s["topology"] + "".join(f", {way}" for way in ("directed", "changing") if s.get(way))
    rewards = s.get("values") == "rewards"
    paid, noun = ("reward missed", "reward") if rewards else ("extra loss", "loss")
    own_terms = rewards or s.get("range", [0, 1]) != [0, 1]
    mean = f", with a mean {noun} of {s['best_arm_mean']:.6g}" if own_terms else ""
    best = f"{s['best_arm_name']} is best for {whom}{mean}. In the last tenth of the run it got "
    best += f"{end['on_best_arm']:.0%} of the pulls"
    if end["most_played_arm"] != s["best_arm"]:
        best += f", and arm {end['most_played_arm_name']} got more"
    sent = f"{quantity(traffic['messages'], 'message')}, {decimal(traffic['payload_bytes'])}"
    if largest := traffic.get("largest_message"):
        sent += f", the largest {decimal(largest)}"
    if wire["link_bytes"]:
        sent += f"; {decimal(wire['link_bytes'])} on the wire"
        if wire["encrypted"]:
            sent += ", encrypted"
    if not traffic["measured"]:
        sent += " (computed: nothing was encoded or sent)"
    harm = [f"{traffic[k]:,} {k}" for k in ("lost", "late", "repeated", "malformed") if traffic[k]]
    if s["recoveries"]:
        harm.append(quantity(s["recoveries"], "recovery", "recoveries"))
    contexts = s.get("features")
    rival = "each request's" if contexts else "always playing the"
    rows = {
        "Best arm": "" if contexts else f"{best}.",
        "Wrong": _wrong_choices(s) if contexts else "",
        "Regret": f"{regret['mean']:.4f} on average, {regret['max']:.4f} for the worst agent",
        "": f"({paid} against {rival} best arm; uniform play has {regret['uniform']:.4f})",
        "Dynamic": _dynamic(regret),
        "Reacting": _reacting(s),
        "In all": _in_all(s) if result.requests is not None or s["environment"] == "clicks" else "",
        "Counted": "" if whom == "all" else f"only {whom}",
        "Traffic": sent,
        "Links": _per_link(result),
        "Records": _records(s),
        "Faults": ", ".join(harm),
        "Privacy": (s.get("privacy") or {}).get("statement"),
        "Time": f"{timing['startup_s']:.1f} s to start, {timing['rounds_s']:.1f} s for the rounds "
        f"(median {timing['round_median_s'] * 1e3:.2f} ms, "
        f"99th percentile {timing['round_p99_s'] * 1e3:.2f} ms)",
        "Predicted": _predicted(timing.get("predicted_s")),
        "Saved in": f"{result.folder}" if result.folder else "",
    }
    head = (
        f"{s['algorithm']}: {quantity(s['agents'], 'agent')} ({graph}) in {where}, "
        f"{s['arms']:,} arms, {quantity(s['rounds'], 'round')}"
    )
    lines = [head, "", *(f"{name:<10}{text}" for name, text in rows.items() if text)]
    return "\n".join(map(printable, lines))


def _wrong_choices(summary: dict[str, Any]) -> str:
    return (
        f"{summary['wrong_choices']:.1%} of the choices missed their request's best arm; in the "
        f"last tenth of the run, {1 - summary['last_tenth']['on_best_arm']:.1%}."
    )


def _dynamic(regret: dict[str, Any]) -> str:
    """The dynamic regret, or nothing where the best arm never changes and it equals the regret."""
    dynamic = regret.get("dynamic", regret["mean"])
    if dynamic - regret["mean"] < 1e-4:
        return ""
    uniform = dynamic + regret["uniform"] - regret["mean"]
    return f"{dynamic:.4f} against the best arm of each round; uniform play has {uniform:.4f}"


def _reacting(summary: dict[str, Any]) -> str:
    if not summary.get("reacts"):
        return ""
    return (
        f"the mean loss was {summary['played_mean']:.4f}; compare runs by that, since each "
        "provokes other losses"
    )


def _in_all(summary: dict[str, Any]) -> str:
    regret, clicks = summary["regret"], summary["environment"] == "clicks"
    return (
        f"{regret['total']:,.1f} {'clicks lost' if clicks else 'of regret'} in "
        f"{quantity(summary['requests'], 'request')}; uniform play "
        f"{'loses' if clicks else 'has'} {regret['uniform_total']:,.1f}"
    )


def _counted(summary: dict[str, Any]) -> str:
    kinds = {window["kind"] for window in summary.get("fault_windows", ())}
    if kinds & {"join", "leave"}:
        return "the honest agents present" if "lie" in kinds else "the agents present"
    return "the honest agents" if "lie" in kinds else "all"


def _records(summary: dict[str, Any]) -> str:
    made, way = summary["traffic"]["records"], summary.get("records")
    return f"{made:,} ({way})" if made and way else ""


def _predicted(seconds: float | None) -> str:
    return f"{seconds:,.2f} s for the rounds, with the spec's links and delays" if seconds else ""


def _per_link(result: Result) -> str:
    sizes = result.links.filter(result.links["receiver"] >= 0)["payload_bytes"].to_list()
    if not any(sizes):
        return ""
    least, most = decimal(min(sizes)), decimal(max(sizes))
    return f"{len(sizes):,}, each carrying {least if least == most else f'{least} to {most}'}"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
