"""What several commands share."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fedftrl.base.errors import printable

_CLEAN_UP_S = 5.0

OptionalSpec = Annotated[
    Path | None, typer.Argument(metavar="[SPEC]", help="A TOML spec. Without one: the defaults.")
]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in topology.agents=25."),
]

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the results in DIR.")]
TokenFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The token that requests to the site must bear.")
]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", help="At most N runs at once. Default: all cores.")
]


def note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)


@contextmanager
def interruptible(folder: Path) -> Iterator[None]:
    """After Ctrl-C, say how to resume. A second Ctrl-C is ignored while the clean-up runs."""
    deaf_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal deaf_until
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _CLEAN_UP_S
            raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # another would only spoil the exit
        kinds = "run", "sweep", "tune", "study"
        begun = any((folder / f"{kind}.json").exists() for kind in kinds)
        advice = f"; `fedftrl resume {folder}` finishes it" if begun else ""
        print(f"Interrupted{printable(advice)}.", file=sys.stderr)
        raise typer.Exit(130) from None
