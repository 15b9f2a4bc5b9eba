import sys
import textwrap
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedftrl.base.errors import InputError
from fedftrl.base.printable import printable
from fedftrl.commands.sweep import Jobs

if TYPE_CHECKING:
    from fedftrl.study.claims import Finding
    from fedftrl.study.parts import Size


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The study's folder.")],
    quick: Annotated[bool, typer.Option("--quick", help="Fewer seeds: about two minutes.")] = False,
    movielens: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A MovieLens folder or zip, as GroupLens ships it."),
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Run the paper's experiments, and give a verdict on each claim."""
    from fedftrl.study.parts import FULL, QUICK

    _reproduce(out, QUICK if quick else FULL, movielens, jobs)


def resume(folder: Path, sets: list[str]) -> None:
    from fedftrl.study.reproducing import stored_study

    if sets:
        raise InputError(f"--set {sets[0]}: the study's settings are fixed")
    _reproduce(folder, stored_study(folder).size, None, None)


def _reproduce(out: Path, size: "Size", movielens: Path | None, jobs: int | None) -> None:
    try:
        from fedftrl.study.claims import TERMS
        from fedftrl.study.reproducing import reproduce
        from fedftrl.sweeps.progress import sweep_bar

        with sweep_bar() as bar:
            findings = reproduce(out, size, movielens, jobs, bar)
    except KeyboardInterrupt:
        print("Interrupted; the same command goes on from here.", file=sys.stderr)
        raise typer.Exit(130) from None
    print(_verdicts(findings), textwrap.fill(TERMS, 96), sep="\n")
    print(f"\nFigures, tables and every check: {printable(out / 'report.html')}")


def _verdicts(findings: "list[Finding]") -> str:
    lines = []
    for (number, claim), own in groupby(findings, lambda finding: (finding.number, finding.claim)):
        lines.append(f"{number}. {claim.statement}")
        for finding in own:
            rates = f"{finding.rates} rates: " * claim.by_rates
            lines.append(f"   {rates}{finding.verdict} ({finding.tally})")
        rule = f"Rule: {claim.rule} {claim.remark}"
        lines += [textwrap.indent(textwrap.fill(rule, 93), "   "), ""]
    return "\n".join(lines)
