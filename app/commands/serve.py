import logging
from pathlib import Path
from typing import Annotated

import typer

from fedftrl.base.errors import InputError


def command(
    site: Annotated[Path, typer.Argument(metavar="SITE", help="A site's file.")],
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Off loopback, it needs a token.")
    ] = "127.0.0.1:8400",
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The token that requests must bear.")
    ] = None,
) -> None:
    """Run a live site, and answer over HTTP."""
    try:
        from fedftrl.live.serving import serve
    except ModuleNotFoundError as error:
        raise InputError(
            f"serve: it needs {error.name}; install the serve extra: pip install '.[serve]'"
        ) from None

    log = logging.getLogger("fedftrl.live")
    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    serve(site, listen, token_file, log.info)
