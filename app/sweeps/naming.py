"""Names for cases, as they appear in messages, legends and tables."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from fedftrl.base.plugins import HELD
from fedftrl.spec.given import GIVEN_FILE

SELF_EXPLAINING = ("algorithm.name", "topology.kind", "environment.kind", "faults")


def case_name(variant: str | None, values: Mapping[str, Any]) -> str:
    """Such as "fedexp3, grid, agents = 25"."""
    endings = [key.rpartition(".")[2] for key in values]
    parts = [] if variant is None else [variant]
    for (key, value), ending in zip(values.items(), endings, strict=True):
        if key == "faults" and not value:
            parts.append("no faults")
        elif key in SELF_EXPLAINING:
            parts.append(shown(value))
        elif value is not None:
            clear = endings.count(ending) == 1 and ending not in ("kind", "seed")
            parts.append(f"{ending if clear and not ending.isdecimal() else key} = {shown(value)}")
    return ", ".join(parts)


def shown(value: Any) -> str:
    """A value of a spec, for people to read."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        rest = ", ".join(f"{k} {shown(v)}" for k, v in value.items() if k != "kind")
        if "kind" not in value:
            return rest or "none"
        return f"{value['kind']} ({rest})" if rest else str(value["kind"])
    if isinstance(value, list):
        if value and all(isinstance(inner, dict) for inner in value):
            return " + ".join(map(shown, value))
        return f"[{', '.join(map(shown, value))}]"
    if isinstance(value, str) and value.startswith(HELD):
        return value.rpartition(".")[2]
    if isinstance(value, str) and (given := GIVEN_FILE.fullmatch(value)):
        return given[1]
    if isinstance(value, str) and re.match(r"\{.{60}|.*\n.*\n", value):  # a whole graph
        return f"graph {hashlib.sha256(value.encode()).hexdigest()[:6]}"
    return "none" if value is None else str(value)
