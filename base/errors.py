"""The two errors that users see. Each is one line, and neither shows a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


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


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the nearest known one, or else all."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(choices)}"


def quantity(number: int, one: str, many: str | None = None) -> str:
    """A number with its noun, as in "1 run" or "2,000 runs". `many` is an irregular plural."""
    noun = one if number == 1 else many or f"{one}s"
    return f"{number:,} {noun}"


def whose(agents: Iterable[int]) -> str:
    """Name a block of agents in a message."""
    listed = [int(agent) for agent in agents]
    if len(listed) == 1:
        return f"agent {listed[0]}"
    if len(listed) > 2 and listed == list(range(listed[0], listed[-1] + 1)):
        return f"agents {listed[0]}–{listed[-1]}"
    rest = f" and {len(listed) - 6} more" if len(listed) > 6 else ""
    return f"agents {', '.join(map(str, listed[:6]))}{rest}"
