"""How much memory is left, under every limit that the machine sets."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from fedftrl.base.system import soft_limit

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller (cgroup v2, then v1): the file with the limit, and the statistic that counts memory
# which the kernel cannot reclaim.
_VERSIONS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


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
