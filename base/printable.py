"""Names and paths come from users' files, and must not be able to command a terminal."""

import re

# Control characters, the marks that reorder text, and bytes of a file name that are no text.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """The text on one line, with unsafe characters escaped, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def shown(cell: str) -> str:
    """A cell as a message quotes it: on one line, and not too long."""
    return repr(cell if len(cell) <= 40 else cell[:40] + "…")
