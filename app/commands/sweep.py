from pathlib import Path
from typing import Annotated

import typer

from fedftrl.base.printable import printable
from fedftrl.commands.options import Sets, interruptible

Jobs = Annotated[
    int | None, typer.Option(metavar="N", help="At most N runs at once. Default: all cores.")
]


def command(
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help="A TOML spec with a [sweep] table.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The sweep's folder.")],
    sets: Sets = None,
    jobs: Jobs = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a sweep in DIR.")] = False,
) -> None:
    """Run every combination under [sweep], over seeds."""
    with interruptible(out):
        from fedftrl.sweeps.progress import sweep_bar
        from fedftrl.sweeps.sweeping import sweep

        with sweep_bar() as bar:
            results = sweep(spec, out, sets=sets or (), jobs=jobs, overwrite=overwrite, watcher=bar)
    _close(out, len(results))


def resume(folder: Path, sets: list[str]) -> None:
    from fedftrl.sweeps.progress import sweep_bar
    from fedftrl.sweeps.sweeping import resume_sweep

    with sweep_bar() as bar:
        results = resume_sweep(folder, sets, bar)
    _close(folder, len(results))


def _close(folder: Path, runs: int) -> None:
    print(f"{runs:,} run{'s' * (runs != 1)} in {printable(folder / 'results.csv')}")
    print(f"`fedftrl report {printable(folder)}` draws the figures and tables.")
