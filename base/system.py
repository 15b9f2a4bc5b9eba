"""What differs between operating systems. Windows has no limits on a process, and no fork."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from fedftrl.base.errors import InputError

T = TypeVar("T")
WINDOWS = sys.platform == "win32"
_AMPLE = 8192
_after_a_fork: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()

if not WINDOWS:
    import resource

    os.register_at_fork(after_in_child=lambda: [act(own) for own, act in _after_a_fork.items()])


def in_a_forked_child(owner: T, act: Callable[[T], None]) -> None:
    """Have every child of this process call `act(owner)`, for as long as the owner lives."""
    _after_a_fork[owner] = act


def _seek_and_write(file: int, data: bytes, place: int) -> int:
    os.lseek(file, place, os.SEEK_SET)
    return os.write(file, data)


write_at: Callable[[int, bytes, int], int] = _seek_and_write if WINDOWS else os.pwrite


def soft_limit(name: str) -> int | None:
    """That of `RLIMIT_NOFILE`, say, if there is one."""
    limit = -1 if WINDOWS else resource.getrlimit(getattr(resource, name))[0]
    return None if WINDOWS or limit == resource.RLIM_INFINITY else limit


def allow_open_files(needed: int, who: str) -> None:
    """Raise the soft limit, or refuse the run if the hard one is too low for `who`."""
    if WINDOWS:
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < needed:
        raise InputError(
            f"engine.agents_per_actor: {who} needs about {needed:,} open files for this run, and "
            f"the limit is {hard:,}; raise `ulimit -n`, or let agents share actors"
        )
    with suppress(ValueError, OSError):
        ample = max(soft, needed, _AMPLE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (ample if hard < 0 else min(ample, hard), hard))
