from pathlib import Path
from typing import Annotated

import typer

from fedftrl.commands import reproduce, sweep
from fedftrl.commands.options import Sets, interruptible, note


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run or a sweep.")],
    sets: Sets = None,
) -> None:
    """Finish an interrupted run or sweep."""
    with interruptible(folder):
        from fedftrl.runs.locking import mend

        mend(folder, note, resuming=True)
        if (folder / "study.json").exists():
            reproduce.resume(folder, sets or [])
            return
        if (folder / "sweep.json").exists():
            sweep.resume(folder, sets or [])
            return
        from fedftrl.commands.terminal import closing_summary, progress_bar
        from fedftrl.runs.running import resume

        with progress_bar() as watcher:
            result = resume(folder, sets=sets or (), watcher=watcher)
    print(closing_summary(result))
