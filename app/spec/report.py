"""`[report]`: how figures and tables look. It changes no run."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from annotated_types import Interval

from fedftrl.base.errors import InputError
from fedftrl.spec import fields
from fedftrl.spec.document import dotted

Scale = Literal["auto", "linear", "log"]
NAMED = ("labels", "math", "colours")
"""The keys that hold a table of names."""


@dataclass(frozen=True)
class Report:
    width: Literal["page", "column"] | Annotated[float, Interval(ge=2.5, le=20)] = "page"
    x: str | None = None
    regret: Literal["auto", "mean", "total"] = "auto"
    x_scale: Scale = "auto"
    y_scale: Scale = "auto"
    labels: dict[str, str] = field(default_factory=dict)
    math: dict[str, str] = field(default_factory=dict)
    """Labels in which $…$ is mathematics."""
    colours: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, label in self.math.items():
            _check_mathematics(f"math.{name}", label)
        for name, colour in self.colours.items():
            if not re.fullmatch("#[0-9a-fA-F]{6}", colour):
                raise InputError(f'colours.{name}: must be such as "#0072b2", not {colour!r}')


def read_report(table: Any) -> dict[str, Any]:
    """The keys that were typed, checked."""
    fields.refuse_unknown("report", fields.as_table("report", table), fields.keys_of(Report))
    for key in table.keys() & NAMED:
        table = table | {key: dict(dotted(fields.as_table(f"report.{key}", table[key])))}
    report = fields.build("report", Report, table)
    return {key: getattr(report, key) for key in table}


def _check_mathematics(place: str, label: str) -> None:
    """Figures must be able to draw it, which also keeps LaTeX's other commands out of tables."""
    from matplotlib.mathtext import MathTextParser  # Matplotlib takes a while to load

    if label.count("$") % 2 or not label.isprintable():
        raise InputError(
            f"{place}: put mathematics between two $ signs, and the label in single quotes, "
            r"as in 'rate $\eta$'"
        )
    for formula in label.split("$")[1::2]:
        try:
            if re.search(r"(?<!\\)[%#&]", formula):
                raise ValueError
            for each in formula, formula.replace(r"\text{", r"\mathrm{"):
                MathTextParser("path").parse(f"${each}$")
        except (ValueError, RecursionError):
            raise InputError(f"{place}: ${formula}$ is no formula that figures can draw") from None
