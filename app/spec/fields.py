"""Checks a table of a spec against the dataclasses that own its keys."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from fedftrl.base.errors import InputError, reworded, suggestion
from fedftrl.base.limits import Needs, Unread, unread

T = TypeVar("T")

_STRICT = ConfigDict(strict=True, allow_inf_nan=False)
_EXPECTED = {
    "int_type": "a whole number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "bool_type": "true or false",
    "string_type": "text in quotes",
    "string_too_short": "more than empty text",
    "is_instance_of": "a path in quotes",
    "list_type": "a list",
    "tuple_type": "a list",
    "missing": "given",
    "dict_type": "a table",
    "literal_error": "{expected}",
    "greater_than": "more than {gt:,.10g}",
    "greater_than_equal": "at least {ge:,.10g}",
    "less_than": "less than {lt:,.10g}",
    "less_than_equal": "at most {le:,.10g}",
    "too_short": "a list of at least {min_length}",
    "too_long": "a list of at most {max_length}",
}


@cache
def keys_of(owner: type) -> dict[str, Any]:
    hints = get_type_hints(owner, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(owner) if field.init}


def dotted_keys(owners: Mapping[str, list[type]]) -> list[str]:
    """Every key of these tables, given the dataclasses that own each table's keys."""
    return sorted({f"{at}.{key}" for at in owners for own in owners[at] for key in keys_of(own)})


def as_table(place: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{place}: must be a table of keys, not {_shown(value)}")
    return value


def refuse_unknown(
    place: str, table: Mapping[str, Any], known: Iterable[str], elsewhere: Iterable[str] = ()
) -> None:
    """`elsewhere` lists dotted keys, in case one was only written under the wrong heading."""
    known = list(known)
    for key in table:
        if key not in known:
            moved = [other for other in elsewhere if other.rpartition(".")[2] == key]
            if f"{key}s" in known:  # the singular may be a key of another table
                moved = [f"{key}s"]
            hint = f"did you mean {' or '.join(moved)}?" if moved else suggestion(key, known)
            raise InputError(f"{_join(place, key)}: unknown key; {hint}")


def checked(place: str, owner: type, table: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the table's values that belong to `owner`, each of the right type and range."""
    own = keys_of(owner)
    return {key: _check(_join(place, key), owner, key, table[key]) for key in table if key in own}


def build(place: str, owner: type[T], table: Mapping[str, Any]) -> T:
    values = checked(place, owner, table)
    for field in dataclasses.fields(owner):  # type: ignore[arg-type]
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and field.init and field.name not in values:
            raise InputError(f"{_join(place, field.name)}: this key is missing")
    with reworded(_join(place, "")):
        return owner(**values)


def read(place: str, owner: type[T], table: Any) -> T:
    """A table whose keys all belong to `owner`."""
    kind: type = owner
    refuse_unknown(place, as_table(place, table), keys_of(kind))
    return build(place, owner, table)


def choose(place: str, name: Any, known: Iterable[str]) -> str:
    if not isinstance(name, str):
        raise InputError(f"{place}: must be text in quotes, not {_shown(name)}")
    known = list(known)
    if name.lower() not in known:
        raise InputError(f"{place}: there is no {_shown(name)}; {suggestion(name, known)}")
    return name.lower()


def values_of(owner: Any) -> dict[str, Any]:
    kind: type = type(owner)
    return {key: getattr(owner, key) for key in keys_of(kind)}


def filled(owner: Any) -> dict[str, Any]:
    """A dataclass as a table again, with absolute paths."""
    return {
        key: str(value.absolute()) if isinstance(value, Path) else value
        for key, value in values_of(owner).items()
        if value is not None
    }


def unmet_needs(place: str, owner: Any) -> Iterator[Unread]:
    """A note for each key that was given without what it declares that it `Needs`."""
    kind: type = type(owner)
    values = values_of(owner)
    for key, hint in keys_of(kind).items():
        for needs in (mark for mark in get_args(hint) if isinstance(mark, Needs)):
            if values[key] == getattr(kind, key):
                continue
            others = needs.keys.split()
            if needs.value is None and not any(values[other] for other in others):
                yield unread(f"{place}.{key}", f" without {place}.{' or '.join(others)}")
            elif needs.value not in (None, values[others[0]]):
                yield unread(f"{place}.{key}", f' unless {place}.{others[0]} is "{needs.value}"')


def prepare(owner: type) -> None:
    """Raise now if a field has a type that a spec cannot give."""
    for key in keys_of(owner):
        _adapter(owner, key)


@cache
def _adapter(owner: type, key: str) -> TypeAdapter[Any]:
    return TypeAdapter(keys_of(owner)[key], config=_STRICT)


def _check(place: str, owner: type, key: str, value: Any) -> Any:
    hint, readings = keys_of(owner)[key], [value]
    if isinstance(value, str):
        readings += [value.lower()]
        if value and Path in (hint, *get_args(hint)):
            readings.append(Path(value))
    failures = []
    for reading in readings:
        try:
            return _adapter(owner, key).validate_python(reading)
        except ValidationError as error:
            failures.append(error.errors())
    if any(problem["type"] == "tuple_type" for problem in failures[0]):
        try:  # a list may stand for a tuple in JSON, as it must in TOML
            return _adapter(owner, key).validate_json(json.dumps(value, default=str))
        except ValidationError as error:
            failures = [error.errors()]
    # A union fails once for each branch; the branch that got furthest says the most.
    depth = max(len(problem["loc"]) for problem in failures[0])
    problems = [problem for problem in failures[0] if len(problem["loc"]) == depth]
    problems = [problem for problem in problems if "_than" in problem["type"]] or problems
    first = problems[0]
    expected = dict.fromkeys(
        _expected(problem) for problem in problems if problem["input"] is first["input"]
    )
    inside = "".join(f".{step}" for step in first["loc"] if _is_a_step(step, value))
    wanted = " or ".join(expected)
    raise InputError(f"{place}{inside}: must be {wanted}, not {_shown(first['input'])}")


def _expected(problem: Mapping[str, Any]) -> str:
    if problem["type"] in _EXPECTED:
        return _EXPECTED[problem["type"]].format(**problem.get("ctx", {}))
    return str(problem["msg"]).removeprefix("Input should be ")


def _is_a_step(step: int | str, value: Any) -> bool:
    """Pydantic's locations also name the branches of unions."""
    return isinstance(step, int) or (isinstance(value, dict) and step in value)


def _shown(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else re.sub(r"\s+", " ", repr(value))
    return text if len(text) <= 60 else f"{text[:60]}…"


def _join(place: str, key: str) -> str:
    return f"{place}.{key}" if place else key
