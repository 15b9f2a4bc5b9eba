"""How much memory is left, under every limit that the machine sets."""

import math
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroup v2 and v1: the controller, the file of the limit, and the use that no eviction frees.
_VERSIONS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def free_memory() -> float:
    """For this process and those that it starts, together."""
    return max(0, min([psutil.virtual_memory().available, *_left_in_groups()]))


def address_space() -> int | None:
    """The bytes that `ulimit -v` allows each process, if it is set."""
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if cap == resource.RLIM_INFINITY else cap


def shortage(needed: float, elsewhere: float = 0) -> str | None:
    """Why that many bytes do not fit, if so. Some may be `elsewhere`, in other processes."""
    space = (address_space() or math.inf) - psutil.Process().memory_info().vms
    for size, free, kind in (
        (needed, free_memory(), "memory"),
        (needed - elsewhere, max(0, space), "address space (ulimit -v)"),
    ):
        if size > free:
            return f"about {size / 1e9:,.1f} GB of {kind}, and {free / 1e9:,.1f} GB is free"
    return None


def _left_in_groups() -> Iterator[int]:
    """A control group's limit binds every group below it too."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controller, own in (line.split(":", 2) for line in lines):
        if controller not in _VERSIONS:
            continue
        limit, use = _VERSIONS[controller]
        for group in Path(own), *Path(own).parents:
            folder = _GROUPS / controller / group.relative_to("/")
            with suppress(OSError, ValueError, KeyError):  # out of sight, or without a limit
                uses = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield int((folder / limit).read_text()) - int(uses[use])
