from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.table import Column, Table

from fedftrl.base.printable import printable
from fedftrl.commands.options import note


def command(
    logs: Annotated[
        list[Path],
        typer.Argument(metavar="LOG...", help="Logs, or tables of arm, reward and probability."),
    ],
    spec: Annotated[
        Path | None,
        typer.Option("--spec", metavar="SPEC", help="Replay the algorithm of a spec or site file."),
    ] = None,
    silence: Annotated[
        Literal["failure", "success", "unknown"] | None,
        typer.Option(help="What a choice without an outcome counts as; unknown leaves it out."),
    ] = None,
) -> None:
    """Estimate from decision logs what other policies would have earned."""
    from fedftrl.evaluation.evaluating import findings
    from fedftrl.evaluation.outcomes import read_outcomes
    from fedftrl.evaluation.replay import Replay

    replay = None if spec is None else Replay(spec)
    outcomes = read_outcomes(*logs, silence=silence)
    titles = f"Mean {outcomes.unit}", "95% interval", "Requests"
    columns = (Column(title, justify="right") for title in titles)
    table = Table(Column("Policy", overflow="fold"), *columns, box=None, pad_edge=False)
    for policy, estimate, low, high, requests in findings(outcomes, replay):
        digits = 4 if max(-low, high) < 10 else 2
        mean = "never chosen" if estimate is None else f"{estimate:,.{digits}f}"
        ends = f"{low:,.{digits}f} to {high:,.{digits}f}"
        table.add_row(printable(policy), mean, ends, f"{requests:,}")
    for text in outcomes.notes:
        note(text)
    rows = outcomes.rows
    print(f"{len(rows):,} choices, of which {rows['reported'].sum():,} have an outcome\n")
    Console(markup=False, emoji=False, highlight=False).print(table)
