"""The `reproduce` command."""

import sys
import textwrap
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedftrl.base.errors import InputError
from fedftrl.base.printable import printable
from fedftrl.commands.options import Jobs

if TYPE_CHECKING:
    from fedftrl.study.claims import Finding
    from fedftrl.study.parts import Size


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


def resume_study(folder: Path, sets: list[str]) -> None:
    from fedftrl.study.reproducing import stored_study

    if sets:
        raise InputError(f"--set {sets[0]}: the study's settings are fixed")
    _reproduce(folder, stored_study(folder).size, None, None)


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
        for finding in own:
            lines.append(f"   {COLUMNS[finding.column]}: {finding.verdict} ({finding.tally})")
        rule = f"Rule: {claim.rule} {claim.remark}"
        lines += [textwrap.indent(textwrap.fill(rule, 93), "   "), ""]
    return "\n".join(lines)
