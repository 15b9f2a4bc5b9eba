from pathlib import Path
from typing import Annotated

import typer

from fedftrl.commands import reproduce, sweep, tune
from fedftrl.commands.options import Sets, interruptible, note


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder of the unfinished work.")
    ],
    sets: Sets = None,
) -> None:
    """Finish an interrupted run, sweep, search or study."""
    with interruptible(folder):
        from fedftrl.runs.locking import mend

        mend(folder, note, resuming=True)
        for kind, module in {"study": reproduce, "sweep": sweep, "tune": tune}.items():
            if (folder / f"{kind}.json").exists():
                module.resume(folder, sets or [])
                return
        from fedftrl.commands.terminal import closing_summary, progress_bar
        from fedftrl.runs.running import resume

        with progress_bar() as watcher:
            result = resume(folder, sets=sets or (), watcher=watcher)
    print(closing_summary(result))
