"""Cases that differ only in how long agents wait, which cannot move their regret."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from fedftrl.runs.files import value_at

SAME_REGRET = (
    "Latency, bandwidth and stragglers cost time but cannot move regret here, because agents wait "
    "for every message. Set engine.deadline_ms to have them go on without the late ones."
)
_KINDS = "latency", "bandwidth", "straggler"


def waits(spec: Mapping[str, Any]) -> list[Any]:
    """The faults that make agents wait."""
    return [fault for fault in spec.get("faults", []) if fault.get("kind") in _KINDS]


def is_about_waiting(key: str, spec: Mapping[str, Any]) -> bool:
    """Whether a dotted key sets all of the faults, or one that makes agents wait."""
    section, *steps = key.split(".")
    return section == "faults" and (
        not steps or value_at(spec, f"faults.{steps[0]}.kind") in _KINDS
    )


def only_waiting_differs(specs: Iterable[Mapping[str, Any]]) -> bool:
    """Whether two of these filled specs have no deadline, and are the same but for such faults."""
    seen: dict[str, list[Any]] = {}
    for spec in (spec for spec in specs if "deadline_ms" not in spec.get("engine", {})):
        others = [fault for fault in spec.get("faults", []) if fault not in waits(spec)]
        rest = json.dumps({**spec, "faults": others, "seed": None}, sort_keys=True, default=str)
        if seen.setdefault(rest, waits(spec)) != waits(spec):
            return True
    return False
