"""The one way in which hot loops are compiled.

There is no fastmath, so a row's result is the same whichever block it is computed in. numba's
disk cache is invalidated file by file, so a kernel calls only kernels of its own file. A named
tuple takes a microsecond longer to pass than a plain one, so callers in each round pass `named[:]`.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, *, nogil: bool = False) -> Function:
    compiled = numba.njit(nogil=nogil, error_model="numpy", no_cfunc_wrapper=True)(function)
    # Where neither the package's folder nor the home folder is writable, each process compiles.
    with suppress(RuntimeError, OSError):
        # numba writes its index before the code, so just after an upgrade a second process could
        # load old code under the new index. Each version therefore gets files of its own.
        source = Path(function.__code__.co_filename).read_bytes()
        function.__qualname__ += f"_{crc32(source + numba.__version__.encode()):x}"
        compiled.enable_caching()
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A piece of a kernel, merged into its caller so that the loop around it can use SIMD."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def threaded(function: Function) -> Function:
    """A kernel that lets other threads run meanwhile."""
    return kernel(function, nogil=True)
