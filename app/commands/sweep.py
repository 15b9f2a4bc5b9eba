from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedftrl.base.printable import printable
from fedftrl.commands.options import Sets, interruptible

if TYPE_CHECKING:
    import polars as pl

Jobs = Annotated[
    int | None, typer.Option(metavar="N", help="At most N runs at once. Default: all cores.")
]
_MOST_CASES = 20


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
    _close(out, results)


def resume(folder: Path, sets: list[str]) -> None:
    from fedftrl.sweeps.progress import sweep_bar
    from fedftrl.sweeps.sweeping import resume_sweep

    with sweep_bar() as bar:
        results = resume_sweep(folder, sets, bar)
    _close(folder, results)


def _close(folder: Path, results: "pl.DataFrame") -> None:
    from fedftrl.reports.intervals import with_worst
    from fedftrl.sweeps.results_table import regrets_by_case

    runs, regrets = len(results), regrets_by_case(folder, results)
    if len(regrets) <= _MOST_CASES:
        print("The mean agent's regret (its 95% interval over seeds, and the worst seed)")
        for name, own in regrets.items():
            print(f"  {printable(name):{max(map(len, regrets))}}  {with_worst(own)}")
    print(f"{runs:,} run{'s' * (runs != 1)} in {printable(folder / 'results.csv')}")
    print(f"`fedftrl report {printable(folder)}` draws the figures and tables.")
