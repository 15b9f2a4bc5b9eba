from pathlib import Path
from typing import Annotated

import typer

from fedftrl.base.printable import printable
from fedftrl.commands.options import Sets


def command(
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
