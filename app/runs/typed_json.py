"""Reads one of our own JSON files as the dataclass that it was written from."""

from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from fedftrl.base.errors import InputError
from fedftrl.runs.files import read_json

T = TypeVar("T")
_adapter = cache(TypeAdapter)


def read_as(kind: type[T], path: Path) -> T:
    return checked_as(kind, read_json(path), path)


def checked_as(kind: type[T], content: Any, path: Path) -> T:
    hashable: type = kind
    try:
        found: T = _adapter(hashable).validate_python(content)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InputError(f"{path}: damaged: {place}: {problem['msg'].lower()}") from None
    return found
