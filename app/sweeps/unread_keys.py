"""Tells which of a sweep's cases would make the very same runs."""

import re
from typing import Any

from fedftrl.runs.upgrades import refilled
from fedftrl.spec.document import Document
from fedftrl.spec.resolve import Setup
from fedftrl.spec.sections import parse

_UNREAD = re.compile(r"(?!engine\.address)\[?(\w+)[].](\w*) has no effect")


def as_read(setup: Setup) -> dict[str, Any]:
    """The filled spec, with defaults for the keys and tables that a note says have no effect."""
    spec = dict(setup.filled)
    for unread in filter(None, map(_UNREAD.match, setup.notes)):
        section, key = unread.groups()
        spec[section] = {own: value for own, value in spec[section].items() if key and own != key}
    return spec if spec == setup.filled else refilled(parse(Document.read(spec)))
