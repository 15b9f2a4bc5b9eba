"""Arrays, data frames and graphs that a Python caller puts in a spec.

A graph becomes text in the spec. Other data become a file that is named by its hash, so they are
read as any file is. The file is temporary until a run, sweep or search keeps it in its folder.
"""

import hashlib
import io
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fedftrl.base.errors import InputError
from fedftrl.base.files import write_whole

FOLDER = "inputs"
GIVEN_FILE = re.compile(r"(?:.*[/\\])?(given-[0-9a-f]{16}\.(?:csv|npy|json))")
_GRAPH_KEYS = re.compile(r"(.*\.)?topology(\.graph)?")
_FILE_KEYS = re.compile(
    r"(.*\.)?(environment(\.path|\.days)?|topology\.(path|weights)|faults.*matrix)"
)


class GraphText(str):
    """It may stand for the whole of `[topology]`."""


class GivenFile(str):
    """A path, which may stand for the whole of `[environment]`."""


def as_given(key: str, value: Any) -> GraphText | GivenFile | None:
    """None unless the value is such data, and the dotted key takes it."""
    if len(getattr(value, "shape", ())) < 2 and not _is_networkx(value):
        return None
    if _GRAPH_KEYS.fullmatch(key):
        return GraphText(_graph_text(key, value))
    if not _FILE_KEYS.fullmatch(key):
        return None
    if _is_networkx(value):
        suffix, data = "json", _graph_text(key, value).encode()
    elif hasattr(value, "columns"):
        suffix, data = "csv", _csv(value).encode()
    else:
        np.save(file := io.BytesIO(), _numbers(key, value))
        suffix, data = "npy", file.getvalue()
    path = Path(_scratch().name, f"given-{hashlib.sha256(data).hexdigest()[:16]}.{suffix}")
    if not path.exists():  # a sweep that reads it would take a new time for a change
        write_whole(path, data)
    return GivenFile(path)


def with_given_files(value: Any, path_of: Callable[[str, str], object]) -> Any:
    """A spec in which each such file has the path that `path_of` gives for its path and name."""
    if isinstance(value, dict):
        return {key: with_given_files(inner, path_of) for key, inner in value.items()}
    if isinstance(value, list):
        return [with_given_files(inner, path_of) for inner in value]
    given = isinstance(value, str) and GIVEN_FILE.fullmatch(value)
    return type(value)(path_of(value, given[1])) if given else value


def _graph_text(key: str, value: Any) -> str:
    """A square array is an adjacency matrix, unless it may as well be a few edges. The reader of
    graph files decides about those, and about all else."""
    if hasattr(value, "columns") and list(value.columns) != list(range(value.shape[1])):
        return _csv(value)
    if not _is_networkx(value):
        array = value if hasattr(value, "toarray") else np.asarray(value)
        size = array.shape[0]
        if array.shape != (size, size) or (size <= 4 and _may_be_edges(array)):
            return "".join(",".join(map(str, row)) + "\n" for row in _dense(array).tolist())
        matrix = array if hasattr(array, "toarray") else _numbers(key, array)
        value = import_module("networkx").DiGraph(matrix)
    return str(import_module("fedftrl.topology.graph_formats").as_node_link(value))


def _may_be_edges(array: Any) -> bool:
    array = _dense(array)
    return bool(array.diagonal().any() and (array != array.T).any())


def _dense(value: Any) -> Any:
    """A masked number becomes NaN, which every reader knows."""
    if np.ma.is_masked(value):
        return value.astype(np.float64).filled(np.nan)
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)


def _is_networkx(value: Any) -> bool:
    return "networkx" in sys.modules and isinstance(value, sys.modules["networkx"].Graph)


def _csv(frame: Any) -> str:
    """Of Polars or pandas. The latter's index is left out if it holds only numbers."""
    if hasattr(frame, "write_csv"):
        return str(frame.write_csv())
    return str(frame.to_csv(index=frame.index.dtype.kind not in "iuf"))


def _numbers(key: str, value: Any) -> Any:
    array = _dense(value)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{key}: the array holds {array.dtype}; give numbers, or a data frame")
    return array


@cache
def _scratch() -> TemporaryDirectory[str]:
    """It is removed when the process ends."""
    return TemporaryDirectory(prefix="fedftrl-")
