from pathlib import Path
from typing import Annotated

import typer

from fedftrl.base.printable import printable
from fedftrl.commands.options import OptionalSpec, Sets, interruptible


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where audit.json goes.")],
    spec: OptionalSpec = None,
    sets: Sets = None,
    compare: Annotated[
        bool, typer.Option(help="Also audit the other built-in algorithms that send messages.")
    ] = True,
    curious: Annotated[
        str | None,
        typer.Option(metavar="AGENTS", help="These agents, such as 3,7, pool what they see."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an audit in DIR.")
    ] = False,
) -> None:
    """Measure what a curious agent can recover of others' arms and losses."""
    with interruptible(out):
        from fedftrl.audits.auditing import audit
        from fedftrl.audits.table import findings_table
        from fedftrl.commands.terminal import progress_bar

        with progress_bar() as watcher:
            findings = audit(
                spec,
                out,
                sets=sets or (),
                compare=compare,
                curious=curious,
                overwrite=overwrite,
                watcher=watcher,
            )
    lines = *findings_table(findings).split("\n"), f"Saved in {out / 'audit.json'}"
    print(*map(printable, lines), sep="\n")
