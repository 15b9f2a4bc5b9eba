"""The commands that make experiments and report on them."""

import sys
import textwrap
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from fedftrl.base.errors import InputError, printable, quantity
from fedftrl.base.files import fresh_folder
from fedftrl.commands.options import Jobs, OptionalSpec, Overwrite, Sets, interruptible, note

if TYPE_CHECKING:
    import polars as pl

    from fedftrl.study.claims import Finding
    from fedftrl.study.parts import Size
    from fedftrl.tuning.record import Tuned

_MOST_CASES = 20


def run(
    spec: OptionalSpec = None,
    sets: Sets = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder. Default: runs/DATE-TIME.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Make one run."""
    folder = out or fresh_folder()
    with interruptible(folder):
        from fedftrl.commands.terminal import RunBar, closing_summary
        from fedftrl.runs.running import run

        try:
            with RunBar() as watcher:
                result = run(spec, folder, sets=sets or (), overwrite=overwrite, watcher=watcher)
        finally:
            if out is None:
                with suppress(OSError):  # it is empty only after a bad spec
                    folder.rmdir()
                    folder.parent.rmdir()
    print(closing_summary(result))


def sweep(
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help="A TOML spec with a [sweep] table.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The sweep's folder.")],
    sets: Sets = None,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Run every combination under [sweep], over seeds."""
    with interruptible(out):
        from fedftrl.commands.terminal import SweepBar
        from fedftrl.sweeps.sweeping import sweep

        with SweepBar() as bar:
            results = sweep(spec, out, sets=sets or (), jobs=jobs, overwrite=overwrite, watcher=bar)
    _print_sweep(out, results)


def _print_sweep(folder: Path, results: "pl.DataFrame") -> None:
    from fedftrl.reports.intervals import with_worst
    from fedftrl.runs.files import read_as
    from fedftrl.sweeps.record import RECORD, Record
    from fedftrl.sweeps.results_table import summaries_by_case
    from fedftrl.sweeps.waiting import waits

    if len((record := read_as(Record, folder / RECORD)).cases) <= _MOST_CASES:
        cases = summaries_by_case(folder, record)
        timed = any(waits(case.spec) for case in record.cases)
        print("The mean agent's regret (its 95% interval over seeds, and the worst seed)")
        for name, own in cases.items():
            regret = with_worst([summary.regret.mean for summary in own])
            time = f", in {fmean(summary.seconds for summary in own):,.2f} s" if timed else ""
            print(f"  {printable(name):{max(map(len, cases))}}  {regret}{time}")
    print(f"{quantity(len(results), 'run')} in {printable(folder / 'results.csv')}")
    print(f"`fedftrl report {printable(folder)}` draws the figures and tables.")


def tune(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The search's folder.")],
    spec: OptionalSpec = None,
    sets: Sets = None,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Search an algorithm's constants, and write the best as a spec."""
    with interruptible(out):
        from fedftrl.commands.terminal import SweepBar
        from fedftrl.tuning.tuning import tune

        with SweepBar() as bar:
            found = tune(spec, out, sets=sets or (), jobs=jobs, overwrite=overwrite, watcher=bar)
    _print_search(out, found)


def _print_search(folder: Path, found: "Tuned") -> None:
    from fedftrl.sweeps.naming import shown

    regret = f"{found.regret:.4g} (worst {found.regret_worst_seed:.4g})"
    score = regret if found.ratio is None else f"{found.ratio:.3g} at worst,"
    constants = ", ".join(f"{key} = {shown(value)}" for key, value in found.constants.items())
    rows = {
        "Best": constants or "the defaults",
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
    names = ["Environment", *found.environments["environment"]]
    width = max(len(printable(name)) for name in names)
    print(f"\n{'Environment':{width}}      Regret  Worst seed     Uniform    Its best   Ratio")
    for name, *regrets, ratio in found.environments.rows():
        cells = "".join(f"{regret:12.4g}" for regret in regrets)
        verdict = "  worse than uniform play" if name in found.worse_than_uniform else ""
        print(f"{printable(name):{width}}{cells}{ratio:8.2f}{verdict}")
    print("Regret is against each round's best arm. Its best is the least of any trial.")


def resume(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder of the unfinished work.")
    ],
    sets: Sets = None,
) -> None:
    """Finish an interrupted run, sweep, search or study."""
    with interruptible(folder):
        from fedftrl.commands.terminal import RunBar, SweepBar, closing_summary
        from fedftrl.runs.locking import mend

        mend(folder, note, resuming=True)
        if (folder / "study.json").exists():
            from fedftrl.study.reproducing import stored_study

            if sets:
                raise InputError(f"--set {sets[0]}: the study's settings are fixed")
            _reproduce(folder, stored_study(folder).size, None, None)
        elif (folder / "sweep.json").exists():
            from fedftrl.sweeps.sweeping import resume_sweep

            with SweepBar() as bar:
                results = resume_sweep(folder, sets or [], bar)
            _print_sweep(folder, results)
        elif (folder / "tune.json").exists():
            from fedftrl.tuning.tuning import resume_search

            with SweepBar() as bar:
                found = resume_search(folder, sets or [], bar)
            _print_search(folder, found)
        else:
            from fedftrl.runs.running import resume

            with RunBar() as watcher:
                result = resume(folder, sets=sets or (), watcher=watcher)
            print(closing_summary(result))


def report(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Folders of runs, or of sweeps.")
    ],
    x: Annotated[
        str | None,
        typer.Option("--x", metavar="KEY", help="Plot final regret and bytes against a swept key."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write. Default: the first DIR.")
    ] = None,
    spec: Annotated[
        Path | None,
        typer.Option("--spec", metavar="SPEC", help="Use this file's [report] table."),
    ] = None,
    sets: Sets = None,
) -> None:
    """Make report.html, figures and tables from runs or sweeps, finished or not."""
    from fedftrl.reports.reporting import report

    page = report(folders, out, x=x, spec=spec, sets=sets or ())
    print(f"Wrote {printable(page)}, with figures/ and tables/ beside it.")


def reproduce(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The study's folder.")],
    quick: Annotated[bool, typer.Option("--quick", help="Fewer seeds and trials.")] = False,
    movielens: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A MovieLens folder or zip, as GroupLens ships it."),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", help="Tune in full, but report N seeds and not 50.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Run the paper's experiments, and give a verdict on each claim."""
    from fedftrl.study.parts import FULL, QUICK

    if seeds is not None and (quick or not 2 <= seeds <= 1000):
        raise InputError(f"--seeds {seeds}: give 2 to 1,000 seeds, and not together with --quick")
    _reproduce(out, QUICK if quick else FULL.with_seeds(seeds or FULL.seeds), movielens, jobs)


def _reproduce(out: Path, size: "Size", movielens: Path | None, jobs: int | None) -> None:
    try:
        from fedftrl.commands.terminal import SweepBar
        from fedftrl.study.claims import TERMS
        from fedftrl.study.reproducing import reproduce

        with SweepBar() as bar:
            findings = reproduce(out, size, movielens, jobs, bar)
    except KeyboardInterrupt:
        print("Interrupted; the same command goes on from here.", file=sys.stderr)
        raise typer.Exit(130) from None
    print(_verdicts(findings), textwrap.fill(TERMS, 96), sep="\n")
    print(f"\nFigures, tables and every check: {printable(out / 'report.html')}")


def _verdicts(findings: "list[Finding]") -> str:
    from fedftrl.study.parts import COLUMNS

    lines = []
    for (number, claim), own in groupby(findings, lambda finding: (finding.number, finding.claim)):
        lines.append(f"{number}. {claim.statement}")
        lines += [f"   {COLUMNS[each.column]}: {each.verdict} ({each.tally})" for each in own]
        rule = f"Rule: {claim.rule} {claim.remark}"
        lines += [textwrap.indent(textwrap.fill(rule, 93), "   "), ""]
    return "\n".join(lines)
