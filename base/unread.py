"""Keys that a run does not read. It says so, and a sweep shares runs that differ only in them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Needs:
    """Declares that a key is read only if another key of its table is set, or has this `value`."""

    keys: str
    """Any one of them will do. They are separated by spaces."""
    value: str | None = None


class Unread(str):
    """The note that a dotted key, or a whole table, has no effect."""

    key: str


def unread(key: str, why: str) -> Unread:
    note = Unread(f"{key if '.' in key else f'[{key}]'} has no effect{why}")
    note.key = key
    return note
