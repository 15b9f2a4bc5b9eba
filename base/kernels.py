"""The one way in which hot loops are compiled.

There is no fastmath, so a row's result is the same whichever block it is computed in. numba's
disk cache is invalidated file by file, so a kernel calls only kernels of its own file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


class _LeanCache(FunctionCache):  # type: ignore[misc]
    """Loads machine code without first importing numba's whole compiler, which would take as long
    as the rest of an actor's start."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    compiled = numba.njit(error_model="numpy")(function)
    compiled._cache = _LeanCache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A piece of a kernel, merged into its caller so that the loop around it can use SIMD."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def threaded(function: Function) -> Function:
    """A kernel that lets other threads run meanwhile."""
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))
