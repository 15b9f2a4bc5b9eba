"""What the HTTP service's requests may hold. The agent checks the values."""

import json
from typing import Any

from pydantic import BaseModel, ValidationError

from fedftrl.base.errors import InputError, suggestion

MAX_BATCH = 1000


class Body(BaseModel, extra="forbid", strict=True):
    """Its fields are the arguments of the agent's method of that name."""


class Choose(Body):
    arms: list[Any] | None = None
    user: Any = None
    context: Any = None


class Report(Body):
    ticket: str
    loss: Any = None
    reward: Any = None
    event: Any = None


def read(kind: type[Body], body: bytes) -> dict[str, Any] | list[dict[str, Any]]:
    """The arguments of one call, or of each call in a batch."""
    try:
        given = json.loads(body.strip() or "{}")
    except (ValueError, RecursionError):
        raise InputError("the body is not JSON") from None
    if not isinstance(given, list):
        return _arguments(kind, {} if given is None else given, "")
    if len(given) > MAX_BATCH:
        raise InputError(f"the batch has {len(given):,} items; the limit is {MAX_BATCH:,}")
    return [_arguments(kind, item, f"item {number}: ") for number, item in enumerate(given)]


def _arguments(kind: type[Body], given: Any, place: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InputError(f"{place}send a JSON object, or a list of objects")
    try:
        kind.model_validate(given)
    except ValidationError as error:
        first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        field, cause = "".join(map(str, first["loc"]))[:60] or "body", first["msg"].lower()
        if first["type"] == "extra_forbidden":
            cause = f"unknown field; {suggestion(field, kind.model_fields)}"
        raise InputError(f"{place}{field}: {cause}") from None
    return given
