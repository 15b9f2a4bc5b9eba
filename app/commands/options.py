"""What several commands share."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fedftrl.base.printable import printable

OptionalSpec = Annotated[
    Path | None, typer.Argument(metavar="[SPEC]", help="A TOML spec. Without one: the defaults.")
]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in topology.agents=25."),
]


def note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)


@contextmanager
def interruptible(folder: Path) -> Iterator[None]:
    """After Ctrl-C, say how to go on."""
    try:
        yield
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # another would only spoil the exit
        begun = any((folder / f"{kind}.json").exists() for kind in ("run", "sweep", "study"))
        advice = f"; `fedftrl resume {folder}` finishes it" if begun else ""
        print(f"Interrupted{printable(advice)}.", file=sys.stderr)
        raise typer.Exit(130) from None
