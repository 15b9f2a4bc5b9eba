from pathlib import Path
from typing import Annotated

import typer

from fedftrl.base.printable import printable
from fedftrl.commands.options import OptionalSpec, Sets, note


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")],
    spec: OptionalSpec = None,
    sets: Sets = None,
    address: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=HOST[:PORT]", help="Where a site is. Default: loopback."),
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=KEY", help="The public key of a site that made its own."),
    ] = None,
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="Each host's port, or the first on loopback.")
    ] = 7400,
) -> None:
    """Write a live site's file for each agent of a spec."""
    from fedftrl.runs.as_sites import write_sites
    from fedftrl.spec.document import Document

    for path in write_sites(
        Document.read(spec, sets or ()), out, address or (), key or (), port, note
    ):
        secret = path.with_suffix(".key")
        how = f"with {secret.name}" if secret.exists() else f"needs its own key, as {secret.name}"
        print(printable(f"{path}  {how}"))
