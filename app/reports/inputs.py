"""What went into stored runs: specs of any age, and files that may have changed in between."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from fedftrl.base.errors import InputError
from fedftrl.base.plugins import names_a_plugin
from fedftrl.spec.document import Document
from fedftrl.spec.sections import parse

Inputs = Mapping[str, str | None]
"""For each file that a run read, its SHA-256. None where the run did not store it."""

_STAND_INS = {"algorithm": ("name", "independent"), "environment": ("kind", "phased")}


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
    versions = defaultdict(set)
    for inputs in all_inputs:
        for name, digest in inputs.items():
            versions[name].add(digest)
    return [name for name, digests in versions.items() if len(digests) > 1]


def versions(inputs: Inputs, names: list[str]) -> str | None:
    """Such as "losses.csv 3fa85f64"."""
    own = (f"{Path(n).name} {(inputs[n] or 'unknown')[:8]}" for n in names if n in inputs)
    return " + ".join(own) or None
