"""Reads `[sweep]`: which cases there are, and over which seeds."""

import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from annotated_types import Ge, Len

from fedftrl.base.errors import InputError
from fedftrl.base.limits import Seed
from fedftrl.runs.files import is_under
from fedftrl.spec import fields
from fedftrl.spec.document import SECTIONS, Document, dotted
from fedftrl.sweeps.naming import case_name, shown
from fedftrl.tuning.design import is_overridden
from fedftrl.workers.tasks import local_by_default

MAX_RUNS = 100_000
MAX_CASES = 10_000


@dataclass(frozen=True)
class _Options:
    seeds: Annotated[int, Ge(1)] | Annotated[list[Seed], Len(1)] | None = None
    tune: bool | Literal["every case"] | None = None


@dataclass(frozen=True)
class _Variant:
    label: Annotated[str, Len(1)]
    set: dict[str, Any]
    tune: bool = True


@dataclass(frozen=True)
class Combination:
    variant: str | None
    values: dict[str, Any]
    """The value of each listed key, as it was typed."""
    document: Document
    tuned_as: str | None
    """Cases with the same value share the constants tuned for the first. None: it is not tuned."""

    @property
    def name(self) -> str:
        return case_name(self.variant, self.values)


@dataclass(frozen=True)
class Design:
    base: Document
    lists: dict[str, list[Any]]
    variants: list[_Variant]
    seeds: list[int]
    tune: bool | Literal["every case"]

    @property
    def cases(self) -> int:
        return max(1, len(self.variants)) * math.prod(map(len, self.lists.values()))

    @property
    def variant_keys(self) -> list[str]:
        return list(dict.fromkeys(key for variant in self.variants for key in variant.set))

    def combinations(self) -> Iterator[Combination]:
        for number, variant in enumerate(self.variants or [_Variant("", {})]):
            for chosen in itertools.product(*self.lists.values()):
                values = dict(zip(self.lists, chosen, strict=True))
                changes = [
                    (k, v, f"sweep.variants.{number}.set.{k}") for k, v in variant.set.items()
                ]
                for key, value in values.items():
                    # A table such as {kind = "rgg"} leaves the section's other keys as they are.
                    leaves = dotted({key: value}) if key in SECTIONS else [(key, value)]
                    changes += [(k, v, f"sweep.{key}") for k, v in leaves]
                tuned_as = self._tuned_as(variant, values)
                yield Combination(variant.label or None, values, self._changed(changes), tuned_as)

    def _tuned_as(self, variant: _Variant, values: dict[str, Any]) -> str | None:
        if self.tune is True:
            values = {k: v for k, v in values.items() if k.partition(".")[0] == "algorithm"}
        return repr((variant.label, values)) if self.tune and variant.tune else None

    def _changed(self, changes: list[tuple[str, Any, str]]) -> Document:
        """`faults` is set before `faults.0.probability`, whichever was written first."""
        document, path = self.base, self.base.path
        for key, value, origin in sorted(changes, key=lambda change: change[0].count(".")):
            if lost := [own for own in self.base.overridden if is_under(own, key)]:
                raise InputError(f"--set {lost[0]}: this would be lost, since [sweep] sets {key}")
            if is_overridden(self.base, origin) or path is None:
                document = document.with_values({key: value}, "[sweep]")
            else:
                document = document.with_values({key: value}, f"{path}: [sweep]", path.parent)
        return local_by_default(document)


def read_design(document: Document) -> Design:
    with document.blamed():
        if not document.values.get("sweep"):
            raise InputError(
                "sweep: there is nothing to sweep; add [sweep], with seeds = 10 or lists"
            )
        table = dict(fields.as_table("sweep", document.values["sweep"]))
        options = fields.build("sweep", _Options, table)
        seeds, tune = options.seeds, options.tune
        table = {key: value for key, value in table.items() if key not in ("seeds", "tune")}
        if seeds is not None and "seed" in document.overridden:
            raise InputError("seed: this would be lost, since [sweep] sets seeds; set sweep.seeds")
        variants = _variants(table.pop("variants", None))
        lists = _lists(table, document)
        base = replace(document, values={k: v for k, v in document.values.items() if k != "sweep"})
        design = Design(base, lists, variants, [], "tune" in base.values if tune is None else tune)
        for key in design.variant_keys:
            if key in lists:
                raise InputError(f"sweep.variants: a variant sets {key}, which is also listed")
        _refuse_too_many(design.cases, len(seeds) if isinstance(seeds, list) else seeds or 1)
        if isinstance(seeds, list):
            _refuse_repeats("sweep.seeds", seeds)
            return replace(design, seeds=seeds)
        return replace(design, seeds=list(range(seeds or 0)))


def _lists(table: dict[str, Any], document: Document) -> dict[str, list[Any]]:
    lists: dict[str, list[Any]] = {}
    for key, values in dotted(table):
        place = f"sweep.{key}"
        _check_key("sweep", key)
        if key in lists and not is_overridden(document, place):
            raise InputError(f"{place}: this key is listed twice")
        if key.partition(".")[0] not in {*SECTIONS, "rounds"} and not isinstance(values, list):
            fields.refuse_unknown("sweep", {key: values}, ["seeds", "tune", "variants", "rounds"])
        if not isinstance(values, list):
            raise InputError(f"{place}: must be a list of values, as in [1, 2]")
        if not values:
            raise InputError(f"{place}: the list is empty; give at least one value")
        _refuse_repeats(place, values)
        lists[key] = values
    for key in lists.keys() & document.overridden.keys():
        del lists[key]  # --set holds it at one value
    return lists


def _variants(tables: Any) -> list[_Variant]:
    if tables is None:
        return []
    if not isinstance(tables, list) or not tables:
        raise InputError("sweep.variants: write each under its own [[sweep.variants]]")
    variants = []
    for number, table in enumerate(tables):
        place = f"sweep.variants.{number}"
        variant = fields.read(place, _Variant, {"set": {}} | fields.as_table(place, table))
        variants.append(replace(variant, set=dict(dotted(variant.set))))
        for key in variants[-1].set:
            _check_key(f"{place}.set", key)
    _refuse_repeats("sweep.variants", [variant.label for variant in variants])
    return variants


def _check_key(place: str, key: str) -> None:
    if not all(step.strip() for step in key.split(".")):
        raise InputError(f'{place}: "{key}" is not a key; write one such as "topology.agents"')
    if key == "seed":
        raise InputError(f"{place}.seed: give the seeds as sweep.seeds, a count or a list")
    if (section := key.partition(".")[0]) in ("sweep", "tune", "tuned"):
        raise InputError(f"{place}.{key}: a sweep cannot change [{section}]")


def _refuse_repeats(place: str, values: list[Any]) -> None:
    seen = set()
    for value in values:
        whole = int(value) if isinstance(value, float) and value.is_integer() else value
        identity = json.dumps(whole, sort_keys=True, default=str)
        if identity in seen:
            raise InputError(f"{place}: {shown(value)} is listed twice")
        seen.add(identity)


def _refuse_too_many(cases: int, seeds: int) -> None:
    if cases > MAX_CASES:
        raise InputError(f"sweep: this makes {cases:,} cases, and the limit is {MAX_CASES:,}")
    if cases * seeds > MAX_RUNS:
        raise InputError(f"sweep: this makes {cases * seeds:,} runs, and the limit is {MAX_RUNS:,}")
