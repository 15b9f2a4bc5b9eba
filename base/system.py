"""The machine's limits on memory and open files, and what differs between operating systems."""

import hashlib
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import psutil

from fedftrl.base import VERSION
from fedftrl.base.errors import InputError

T = TypeVar("T")
WINDOWS = sys.platform == "win32"
"""It sets no limits on a process, and has no fork."""
_AMPLE = 8192
_after_a_fork: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()

if not WINDOWS:
    import resource

    os.register_at_fork(after_in_child=lambda: [act(own) for own, act in _after_a_fork.items()])
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller (cgroup v2, then v1): the file with the limit, and the statistic that counts memory
# which the kernel cannot reclaim.
_VERSIONS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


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


def free_memory() -> float:
    """The bytes that this process and its children can still allocate between them."""
    return max(0, min([psutil.virtual_memory().available, *_left_in_groups()]))


def shortage(needed: float, elsewhere: float = 0) -> str | None:
    """Why `needed` bytes do not fit, or None. `elsewhere` of them are in other processes."""
    space = (soft_limit("RLIMIT_AS") or math.inf) - psutil.Process().memory_info().vms
    for size, free, kind in (
        (needed, free_memory(), "memory"),
        (needed - elsewhere, max(0, space), "address space (ulimit -v)"),
    ):
        if size > free:
            return f"about {size / 1e9:,.1f} GB of {kind}, and {free / 1e9:,.1f} GB is free"
    return None


def _left_in_groups() -> Iterator[int]:
    """The bytes left in this process's control group and in each of its ancestors."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controller, own in (line.split(":", 2) for line in lines):
        if controller not in _VERSIONS:
            continue
        limit, use = _VERSIONS[controller]
        for group in Path(own), *Path(own).parents:
            folder = _GROUPS / controller / group.relative_to("/")
            with suppress(OSError, ValueError, KeyError):  # not readable, or has no limit
                uses = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield int((folder / limit).read_text()) - int(uses[use])


def release() -> str:
    """Tells apart two copies of the code that actors run, even under one version number."""
    root, digest = Path(__file__).parent.parent, hashlib.sha256()
    for folder in "agents", "base", "environments", "simulation", "topology":
        for path in sorted((root / folder).rglob("*.py")):
            digest.update(path.read_text(encoding="utf-8").encode())
    return f"{VERSION}+{digest.hexdigest()[:8]}"
