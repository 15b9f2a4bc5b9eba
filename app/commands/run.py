from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from fedftrl.base.files import fresh_folder
from fedftrl.commands.options import OptionalSpec, Sets, interruptible


def command(
    spec: OptionalSpec = None,
    sets: Sets = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder. Default: runs/DATE-TIME.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a run in DIR.")] = False,
) -> None:
    """Make one run."""
    folder = out or fresh_folder()
    with interruptible(folder):
        from fedftrl.commands.terminal import closing_summary, progress_bar
        from fedftrl.runs.running import run

        try:
            with progress_bar() as watcher:
                result = run(spec, folder, sets=sets or (), overwrite=overwrite, watcher=watcher)
        finally:
            if out is None:
                with suppress(OSError):  # it is empty only after a bad spec
                    folder.rmdir()
                    folder.parent.rmdir()
    print(closing_summary(result))
