"""A spec as it was typed: nested values, `--set` overrides, and where each came from."""

import copy
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fedftrl.base.contents import read_text
from fedftrl.base.errors import InputError, reworded
from fedftrl.base.plugins import HELD, hold, names_a_plugin
from fedftrl.spec.given import FOLDER, GIVEN_FILE, GivenFile, GraphText, as_given

SpecLike = str | os.PathLike[str] | Mapping[str, Any] | None

WEIGHT_RULES = ("max-degree", "metropolis")
SECTIONS = (
    "topology",
    "environment",
    "algorithm",
    "engine",
    "requests",
    "feedback",
    "messages",
    "privacy",
    "output",
    "report",
    "faults",
    "sweep",
    "tune",
    "tuned",
)
_SELECTORS = {"algorithm": "name", "environment": "kind"}
_MAX_BYTES = 20_000_000
_PATH_KEYS = re.compile(
    r"(topology|environment)\.path|environment\.days|engine\.journal|faults\.\d+\.matrix"
)


@dataclass(frozen=True)
class Document:
    values: dict[str, Any]
    """Paths in it are relative to the working folder, except under `sweep`."""
    path: Path | None = None
    overridden: Mapping[str, str] = field(default_factory=dict)
    """For each dotted key that was set afterwards, how to name its place in a message."""

    @classmethod
    def read(cls, spec: SpecLike, sets: Iterable[str] = ()) -> "Document":
        if spec is None or isinstance(spec, Mapping):
            document = cls(anchored("", _plain("", spec or {}), Path()))
        else:
            document = cls(anchored("", _read_toml(Path(spec)), Path(spec).parent), Path(spec))
        for assignment in sets:
            key, equals, text = assignment.partition("=")
            if not equals or not key.strip():
                raise InputError(f"--set {assignment}: write KEY=VALUE, as in topology.agents=25")
            document = document.with_values({key.strip(): _toml_value(text.strip())}, "--set")
        return document

    def with_values(self, values: Mapping[str, Any], place: str, base: Path = Path()) -> "Document":
        """A copy with these dotted keys set. Paths among the values are relative to `base`."""
        tree = copy.deepcopy(self.values)
        for key, value in values.items():
            with reworded(f"{place} {key}: "):
                _assign(tree, key, anchored(key, _plain(key, value), base))
        overridden = {**self.overridden, **dict.fromkeys(values, place)}
        return replace(self, values=tree, overridden=overridden)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the file, or `--set`, in front of any message that starts with a key."""
        try:
            yield
        except InputError as error:
            key = str(error).partition(": ")[0]
            if key.partition(".")[0] not in {*SECTIONS, *self.values, "rounds", "aim"}:
                raise
            for own, place in reversed(list(self.overridden.items())):
                if f"{key}.".startswith(f"{own}.") or own.startswith(f"{key}."):
                    raise InputError(f"{place} {error}") from None
            raise InputError(f"{self.path}: {error}" if self.path else error) from None


def anchored(key: str, value: Any, base: Path) -> Any:
    """The value of a dotted key, with `base` put in front of each path in it."""
    if isinstance(value, dict):
        return {k: anchored(f"{key}.{k}".lstrip("."), v, base) for k, v in value.items()}
    if isinstance(value, list) and key == "faults":
        return [anchored(f"faults.{n}", fault, base) for n, fault in enumerate(value)]
    if isinstance(value, GraphText):
        return {"graph": str(value)} if key == "topology" else str(value)
    if isinstance(value, GivenFile):
        return {"path": str(value)} if key == "environment" else str(value)
    if key in _SELECTORS and str(value).startswith(HELD):  # a class for the whole section
        return {_SELECTORS[key]: value}
    if not isinstance(value, str) or not value or value.startswith(HELD):
        return value
    if (given := GIVEN_FILE.fullmatch(value)) and not Path(value).exists():
        kept = (up / FOLDER / given[1] for up in (base, *base.absolute().parents))
        return str(next(filter(Path.exists, kept), value))  # its folder has been moved
    is_path = (
        _PATH_KEYS.fullmatch(key)
        or (key == "topology.weights" and value.lower() not in WEIGHT_RULES)
        or (key in ("algorithm.name", "environment.kind") and names_a_plugin(value))
    )
    return str(base / os.path.expanduser(value)) if is_path else value  # noqa: PTH111


def dotted(table: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a dotted key without quotes as nested tables. This joins it up again."""
    for step, value in table.items():
        key = above + step
        if isinstance(value, dict) and value and key != "engine.placement":
            yield from dotted(value, f"{key}.")
        else:
            yield key, value


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, _MAX_BYTES)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).removesuffix(")").partition(" (at ")
        hint = "; text needs straight quotes" if cause == "Invalid value" else ""
        raise InputError(f"{path}, {place}: not valid TOML: {cause.lower()}{hint}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: a value is nested too deeply, or has too many digits") from None


def _toml_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        if text[:1] in "[{" and text:
            raise InputError(
                f"--set: {text} is not a TOML value; put text inside it in quotes"
            ) from None
        return text


def _plain(key: str, value: Any) -> Any:
    """What Python callers pass for a dotted key, as TOML would have given it."""
    if isinstance(value, Mapping):
        given = {str(step): inner for step, inner in value.items() if inner is not None}
        return {step: _plain(f"{key}.{step}".lstrip("."), given[step]) for step in given}
    if isinstance(value, list | tuple | range):
        return [_plain(key, inner) for inner in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, type):
        return hold(value)
    return as_given(key, value) or (value.tolist() if hasattr(value, "tolist") else value)


def _assign(tree: Any, key: str, value: Any) -> None:
    """A number picks from a list; the number after the last adds to it."""
    steps = [step.strip("\"'") for step in re.findall(r'"[^"]*"|\'[^\']*\'|[^.]+', key)]
    if not steps:
        raise InputError("this is not a key")
    if steps[0] == "sweep" and steps[1:] and steps[1] not in ("seeds", "variants"):
        steps = ["sweep", ".".join(steps[1:])]
    for depth, step in enumerate(steps):
        above, last = ".".join(steps[:depth]), depth == len(steps) - 1
        fresh: Any = [] if (depth, step) == (0, "faults") else {}
        place: Any = step
        if isinstance(tree, list):
            if not step.isdecimal() or len(step) > 9 or int(step) > len(tree):
                raise InputError(
                    f"{above} is a list of {len(tree)}; pick from it by number, from 0"
                )
            place = int(step)
            if place == len(tree):
                tree.append(fresh)
        elif isinstance(tree, dict):
            tree.setdefault(step, fresh)
        else:
            raise InputError(f"{above} is a single value, and has no keys")
        if last:
            tree[place] = value
        tree = tree[place]
