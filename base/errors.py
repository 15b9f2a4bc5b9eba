"""The two errors that users see, and the wording of messages.

An error is one line, with no traceback. Names and paths in it come from users' files, and must not
be able to command a terminal.
"""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

# Control characters, the marks that reorder text, and bytes of a file name that are no text.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(ValueError):
    """Bad input, as `place: cause`. The command line exits with 2."""


class RunError(RuntimeError):
    """A run that started and could not finish. The command line exits with 1."""


@contextmanager
def reworded(before: str = "", after: str = "") -> Iterator[None]:
    """Put a place before any `InputError` from inside, or advice after it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{before}{error}{after}") from None


def suggestion(word: str, known: Iterable[str], most: int = 100) -> str:
    """The end of a message about an unknown `word`: the nearest known one, or else a list."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {some(choices, most)}"


def some(names: Sequence[object], most: int) -> str:
    """The first of a list, as in "a, b and 3 more"."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest


def quantity(number: int, one: str, many: str | None = None) -> str:
    """A number with its noun, as in "1 run" or "2,000 runs". `many` is an irregular plural."""
    noun = one if number == 1 else many or f"{one}s"
    return f"{number:,} {noun}"


def whose(agents: Iterable[int], names: Sequence[str] | None = None, most: int = 6) -> str:
    """Name some agents in a message."""
    listed = [int(agent) for agent in agents]
    if not names and len(listed) > 2 and listed == list(range(listed[0], listed[-1] + 1)):
        return f"agents {listed[0]}–{listed[-1]}"
    noun = "agent" if len(listed) == 1 else "agents"
    return f"{noun} {some([names[v] if names else v for v in listed], most)}"


def printable(text: object) -> str:
    """The text on one line, with unsafe characters escaped, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def shown(cell: str) -> str:
    """A cell as a message quotes it: on one line, and not too long."""
    return repr(cell if len(cell) <= 40 else cell[:40] + "…")
