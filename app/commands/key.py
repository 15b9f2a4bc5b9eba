from pathlib import Path
from typing import Annotated

import typer

from fedftrl.commands.options import note


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The secret; made if missing.")],
) -> None:
    """Print a live site's public key."""
    from fedftrl.live import keys

    if not file.exists():
        keys.write_key(file, keys.new_key())
        note(f"{file} holds a new secret key, which should never leave this machine")
    print(keys.public_half(keys.read_key(file)).hex())
