"""Decides which cases are compared: those that meet the same setting share a panel."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from fedftrl.reports.cases import Case, grouped, identity

Line = tuple[str, Case]
_PROBLEM = {"environment", "topology", "requests", "feedback", "faults", "rounds", "aim"}


@dataclass(frozen=True)
class Panel:
    title: str
    lines: list[Line]
    """The first is the one from which differences are taken."""

    @property
    def cases(self) -> list[Case]:
        return [case for _, case in self.lines]


def arrange(cases: list[Case]) -> list[Panel]:
    """Make a line of each variant and `[algorithm]` value, or else of the first key's values."""
    keys = list(dict.fromkeys(key for case in cases for key in case.values))
    contenders = [key for key in keys if key.partition(".")[0] == "algorithm"]
    if not contenders and not any(case.variant for case in cases):
        contenders = keys[:1]
    settings = [key for key in keys if key not in contenders] + environments_of_variants(cases)
    panels = split(cases, settings, variants_are_settings(cases))
    return panels if len(panels) < len(cases) else split(cases, [])


def environments_of_variants(cases: list[Case]) -> list[str]:
    """Where variants set the algorithm too, the keys in which their environments differ."""
    keys = dict.fromkeys(key for case in cases if case.variant for key in case.variant_keys)
    if not any(key.startswith("algorithm") for key in keys):
        return []
    own = (key for key in keys if key.startswith("environment"))
    return [key for key in own if len({identity(case.value(key)) for case in cases}) > 1]


def variants_are_settings(cases: list[Case]) -> bool:
    """They are if they change only the problem, and listed keys change the algorithm."""
    changed = {key.partition(".")[0] for case in cases for key in case.variant_keys}
    listed = {key.partition(".")[0] for case in cases for key in case.values}
    return "algorithm" in listed and bool(changed) and changed <= _PROBLEM


def split(
    cases: list[Case], setting_keys: Collection[str], by_variant: bool = False
) -> list[Panel]:
    def name(case: Case) -> str:
        own = {key: value for key, value in case.values.items() if key not in setting_keys}
        return case.named(None if by_variant else case.variant, own)

    def setting(case: Case) -> list[object]:
        return [by_variant and case.variant, *map(case.value, setting_keys)]

    return [
        Panel(title(group[0], setting_keys, by_variant), [(name(case), case) for case in group])
        for group in grouped(cases, setting)
    ]


def lines_along(cases: list[Case], key: str) -> dict[Case, list[Case]]:
    """Group the cases that differ only in this key, each group under a case named without it.

    Variants that set the key are the points of one line, unless they differ in more.
    """

    def line_of(case: Case) -> Case:
        rest = {other: value for other, value in case.values.items() if other != key}
        if key not in case.variant_keys:
            return replace(case, values=rest)
        others = {other: case.value(other) for other in case.variant_keys if other != key}
        return replace(case, variant=None, values=others | rest)

    groups = grouped(cases, lambda case: [line_of(case).variant, line_of(case).values])
    return {line_of(group[0]): group for group in groups}


def title(case: Case, keys: Collection[str], with_variant: bool = False) -> str:
    values = {key: case.value(key) for key in keys}
    return case.wording.name(case.variant if with_variant else None, values, case.spec)


def all_lines(panels: list[Panel]) -> list[Line]:
    return [line for panel in panels for line in panel.lines]
