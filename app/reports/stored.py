"""Reads stored runs for a report, and what went into them: specs of any age, and files that may
have changed in between. A spec is only data here, so no plug-in runs."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fedftrl.base.arrays import Floats
from fedftrl.base.contents import unreadable
from fedftrl.base.errors import InputError
from fedftrl.base.plugins import names_a_plugin
from fedftrl.spec.document import Document
from fedftrl.spec.sections import parse
from fedftrl.sweeps.record import Summary

POINTS = 500
"""A curve keeps this many evenly spaced rounds, the first and the last among them."""

_CURVES = ("round", "regret_mean", "regret_max", "regret_uniform")
_TOTALS = {"regret_total": "regret_mean", "regret_uniform_total": "regret_uniform"}
METRIC = "metric_"
_EXTRAS = f"^(disagreement|{METRIC}.*)$"
_LINKS = ("sender", "receiver", "messages", "payload_bytes", "lost", "late", "repeated")
Inputs = Mapping[str, str | None]
"""For each file that a run read, its SHA-256. None where the run did not store it."""

_STAND_INS = {"algorithm": ("name", "independent"), "environment": ("kind", "phased")}


@dataclass(frozen=True, eq=False)
class Run:
    folder: Path
    summary: Summary
    curves: pl.DataFrame
    """The regret curves, `seconds`, a plug-in's metrics, and `disagreement` if it was traced."""
    test: str | None = None
    """Its `environment.test`, in a case that pools many."""

    @classmethod
    def read(cls, folder: Path, summary: Summary, growing: bool = False) -> "Run":
        """The tables of a run that is still `growing` may be ahead of its summary, or behind."""
        rows = None if growing else summary.rounds
        curves = _read_table(folder / "curves.csv", dict.fromkeys(_CURVES, pl.Float64), rows)
        times = _read_table(folder / "times.csv", {"seconds": pl.Float64}, rows)
        if not (rounds := min(summary.rounds, len(curves), len(times))):
            raise InputError(f"{folder}: its tables are damaged: they have no rows")
        kept = np.linspace(0, rounds - 1, min(POINTS, rounds)).round().astype(int)
        names = [name for name in curves.columns if name in _CURVES or re.match(_EXTRAS, name)]
        curves = curves.select(names)[kept].with_columns(times["seconds"][kept])
        regret = summary.regret
        if regret.total is None:  # formats 1 and 2 had one request a round
            total, uniform = regret.mean * summary.agents, regret.uniform * summary.agents
            regret = replace(regret, total=total, uniform_total=uniform)
        return cls(folder, replace(summary, rounds=rounds, regret=regret), curves)

    def has(self, curve: str) -> bool:
        return curve in _TOTALS or curve in self.curves

    def curve(self, name: str) -> Floats:
        """Where all requests count equally, the total is a multiple of the agents' mean."""
        mean, total = self.summary.regret.mean, self.summary.regret.total
        agents = total / mean if total and mean else self.summary.agents
        values = self.curves[_TOTALS.get(name, name)]
        return (values * agents if name in _TOTALS else values).to_numpy()

    def links(self) -> pl.DataFrame:
        """A receiver of −1 stands for all of the sender's neighbours."""
        links = _read_table(self.folder / "links.csv", dict.fromkeys(_LINKS, pl.Int64))
        ends = links["sender", "receiver"].to_numpy()
        if (ends >= self.summary.agents).any() or (ends < [0, -1]).any():
            raise InputError(f"{self.folder / 'links.csv'}: this names an agent that the run lacks")
        return links

    def positions(self) -> pl.DataFrame:
        places = dict.fromkeys(("across", "up"), pl.Float64)
        path = self.folder / "agents.csv"
        return _read_table(path, places, self.summary.agents, gaps=True).select(list(places))


def _read_table(
    path: Path, kinds: dict[str, Any], rows: int | None = None, gaps: bool = False
) -> pl.DataFrame:
    try:
        text = path.read_bytes()
        table = pl.read_csv(text, infer_schema=False, schema_overrides=kinds)
        table = table.with_columns(pl.col(_EXTRAS).cast(pl.Float64).fill_nan(None).forward_fill())
        empty = sum(table[name].null_count() for name in kinds)
    except OSError as error:
        raise unreadable(path, error) from None
    except pl.exceptions.PolarsError:
        raise InputError(f"{path}: this file is damaged") from None
    if (empty and not gaps) or rows not in (None, len(table)):
        raise InputError(f"{path}: this file is damaged: rows or values are missing")
    return table


def with_defaults(spec: dict[str, Any]) -> dict[str, Any]:
    """With the keys that specs have gained since it was stored. No plug-in is loaded."""
    plain = {name: own for name, own in spec.items() if name != "messages"}  # it may be outdated
    with suppress(InputError, AttributeError):
        for section, (selector, stand_in) in _STAND_INS.items():
            if names_a_plugin(str(spec.get(section, {}).get(selector))):
                plain[section] = {selector: stand_in}
        today = parse(Document.read(plain)).refilled()
        tables = {name: own for name, own in today.items() if isinstance(own, dict)}
        return spec | today | {name: own | spec.get(name, {}) for name, own in tables.items()}
    return spec


def files_named(spec: Any) -> list[str]:
    """The files that a stored spec names. Its paths are absolute, which tells them from words."""
    if isinstance(spec, dict | list):
        inner = spec.values() if isinstance(spec, dict) else spec
        return [name for value in inner for name in files_named(value)]
    if isinstance(spec, str) and spec.startswith("/"):
        return [spec.rpartition(":")[0] if ".py:" in spec else spec]
    return []


def inputs_of(spec: dict[str, Any], stored: Mapping[str, str] | None) -> Inputs:
    """The hash of each input of the spec. A folder, such as MovieLens, gets one combined hash."""
    inputs: dict[str, str | None] = {}
    for name in files_named(spec):
        own = sorted(d for file, d in (stored or {}).items() if Path(file).is_relative_to(name))
        if len(own) > 1:
            own = [hashlib.sha256("".join(own).encode()).hexdigest()]
        if own or stored is None:
            inputs[name] = own[0] if own else None
    return inputs


def changed(all_inputs: list[Inputs]) -> list[str]:
    """The files whose contents differ between these runs."""
    digests = dict.fromkeys(pair for inputs in all_inputs for pair in inputs.items())
    return [name for name, count in Counter(name for name, _ in digests).items() if count > 1]


def versions(inputs: Inputs, names: list[str]) -> str | None:
    """Such as "losses.csv 3fa85f64"."""
    own = (f"{Path(n).name} {(inputs[n] or 'unknown')[:8]}" for n in names if n in inputs)
    return " + ".join(own) or None
