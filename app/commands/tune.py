from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedftrl.base.printable import printable
from fedftrl.commands.options import OptionalSpec, Sets, interruptible
from fedftrl.commands.sweep import Jobs

if TYPE_CHECKING:
    from fedftrl.tuning.record import Tuned


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The search's folder.")],
    spec: OptionalSpec = None,
    sets: Sets = None,
    jobs: Jobs = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a search in DIR.")
    ] = False,
) -> None:
    """Search an algorithm's constants, and write the best as a spec."""
    with interruptible(out):
        from fedftrl.sweeps.progress import sweep_bar
        from fedftrl.tuning.tuning import tune

        with sweep_bar() as bar:
            found = tune(spec, out, sets=sets or (), jobs=jobs, overwrite=overwrite, watcher=bar)
    _close(out, found)


def resume(folder: Path, sets: list[str]) -> None:
    from fedftrl.sweeps.progress import sweep_bar
    from fedftrl.tuning.tuning import resume_search

    with sweep_bar() as bar:
        found = resume_search(folder, sets, bar)
    _close(folder, found)


def _close(folder: Path, found: "Tuned") -> None:
    from fedftrl.sweeps.naming import shown

    regret = f"{found.regret:.4g} (worst {found.regret_worst_seed:.4g})"
    score = regret if found.ratio is None else f"{found.ratio:.3g} at worst,"
    rows = {
        "Best": ", ".join(f"{key} = {shown(value)}" for key, value in found.constants.items()),
        "Regret" if found.ratio is None else "Ratio": (
            f"{score} on the search's own seeds, which flatter it; report others"
        ),
        "Trials": f"{len(found.trials):,}, in {folder / 'trials.csv'}",
        "Spec": folder / "best.toml",
    }
    for name, text in rows.items():
        print(printable(f"{name:<8}{text}"))
    if found.ratio is not None:
        _print_environments(found)


def _print_environments(found: "Tuned") -> None:
    width = max(
        len(printable(name)) for name in ["Environment", *found.environments["environment"]]
    )
    print(f"\n{'Environment':{width}}      Regret  Worst seed     Uniform    Its best   Ratio")
    for name, *regrets, ratio in found.environments.rows():
        cells = "".join(f"{regret:12.4g}" for regret in regrets)
        verdict = "  worse than uniform play" * (name in found.worse_than_uniform)
        print(f"{printable(name):{width}}{cells}{ratio:8.2f}{verdict}")
    print("Regret is against each round's best arm. Its best is the least of any trial.")
