"""The commands that set up and run live sites."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from fedftrl.base.errors import InputError, printable
from fedftrl.commands.options import OptionalSpec, Sets, TokenFile, note
from fedftrl.live import log


def sites(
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

    document = Document.read(spec, sets or ())
    for path in write_sites(document, out, address or (), key or (), port, note):
        secret = path.with_suffix(".key")
        how = f"with {secret.name}" if secret.exists() else f"needs its own key, as {secret.name}"
        print(printable(f"{path}  {how}"))


def key(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The secret; made if missing.")],
) -> None:
    """Print a live site's public key."""
    from fedftrl.live import keys

    if not file.exists():
        keys.write_key(file, keys.new_key())
        note(f"{file} holds a new secret key, which should never leave this machine")
    print(keys.public_half(keys.read_key(file)).hex())


def serve(
    site: Annotated[Path, typer.Argument(metavar="SITE", help="A site's file.")],
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Off loopback, it needs a token.")
    ] = "127.0.0.1:8400",
    token_file: TokenFile = None,
) -> None:
    """Run a live site, and answer over HTTP."""
    try:
        from fedftrl.live.serving import serve
    except ModuleNotFoundError as error:
        raise InputError(
            f"serve: it needs {error.name}; install the serve extra: pip install '.[serve]'"
        ) from None

    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    serve(site, listen, token_file, log.info)
