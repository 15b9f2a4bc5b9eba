"""This process's limit on open files, which sockets count against."""

import resource
from contextlib import suppress

from fedftrl.base.errors import InputError

_AMPLE = 8192


def allow_open_files(needed: int, who: str) -> None:
    """Raise the soft limit, or refuse the run if the hard one is too low for `who`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < needed:
        raise InputError(
            f"engine.agents_per_actor: {who} needs about {needed:,} open files for this run, and "
            f"the limit is {hard:,}; raise `ulimit -n`, or let agents share actors"
        )
    with suppress(ValueError, OSError):
        ample = max(soft, needed, _AMPLE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (ample if hard < 0 else min(ample, hard), hard))
