"""The files of a finished run. `summary.json` is written last, and marks it finished."""

import io
import json
import tomllib
from dataclasses import replace
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
import tomli_w
from pydantic import TypeAdapter, ValidationError

from fedftrl.base.contents import read_text, unreadable
from fedftrl.base.errors import InputError
from fedftrl.base.files import replacing, write_whole
from fedftrl.runs.results import FORMAT, Result

_TABLES = "curves", "links", "agents", "times"
_ALWAYS = ["actions.npy", *(f"{name}.csv" for name in _TABLES), "spec.toml"]
_SOMETIMES = ["regret.png", "trace.npz", "journal.csv", "replay.toml", "expected.npz"]
_FORMULA = r"^([=+\-@\t\r])"
T = TypeVar("T")
_adapter = cache(TypeAdapter)


def outputs(spec: Any, summary: dict[str, Any] | None = None, plot: bool = True) -> list[str]:
    """The files beside `summary.json`: those that it lists, or else those that the spec makes."""
    if summary and isinstance(listed := summary.get("files"), list):
        return [name for name in _SOMETIMES if name in listed] + _ALWAYS
    traced = value_at(spec, "output.trace") is True
    on_ray = value_at(spec, "engine.kind") == "ray"
    timed = on_ray and value_at(spec, "engine.deadline_ms") is not None
    return [*compress(_SOMETIMES, [plot, traced, timed, timed, "aim" in (spec or ())]), *_ALWAYS]


def value_at(spec: Any, key: str) -> Any:
    """The value of a dotted key, or None where the spec has none."""
    for step in key.split("."):
        if isinstance(spec, list):
            spec = {str(number): inner for number, inner in enumerate(spec)}
        spec = spec.get(step) if isinstance(spec, dict) else None
    return spec


def is_under(key: str, table: str) -> bool:
    """Whether a dotted key is `table` itself, or one of the keys inside it."""
    return key == table or key.startswith(f"{table}.")


def write_tables(folder: Path, result: Result) -> None:
    for name in _TABLES:
        write_csv(folder / f"{name}.csv", getattr(result, name))


def write_run(folder: Path, result: Result, plot: bool = True) -> Result:
    """Returns the result as the folder has it."""
    write_toml(folder / "spec.toml", result.spec)
    with replacing(folder / "actions.npy") as file:
        header = np.lib.format.header_data_from_array_1_0(result.actions)
        np.lib.format.write_array_header_1_0(file, header)
        file.write(result.actions.data)  # np.save would not say that the disk is full
    write_tables(folder, result)
    if result.x is not None:
        with replacing(folder / "trace.npz") as file:
            np.savez(file, x=result.x)
    if (losses := result.expected_losses) is not None:
        firsts = np.flatnonzero(np.append(True, (losses[1:] != losses[:-1]).any(axis=1)))
        requests: Any = {} if result.requests is None else {"requests": result.requests}
        with replacing(folder / "expected.npz") as file:
            np.savez(
                file, losses=losses[firsts], rounds=np.diff(firsts, append=len(losses)), **requests
            )
    if result.journal is not None:
        write_csv(folder / "journal.csv", result.journal)
        engine = result.spec["engine"] | {"kind": "local", "journal": "journal.csv"}
        write_toml(folder / "replay.toml", result.spec | {"engine": engine})
    if plot:
        from fedftrl.plots.regret import plot_regret  # Matplotlib takes a while to load

        picture = io.BytesIO()
        figure = plot_regret(result.summary, result.curves, result.spec)
        figure.savefig(picture, format="png", dpi=150)
        write_whole(folder / "regret.png", picture.getvalue())
    summary = result.summary | {"files": sorted(outputs(result.spec, plot=plot))}
    write_json(folder / "summary.json", summary)
    return replace(result, summary=summary, folder=folder)


def read_run(folder: Path) -> Result:
    summary = read_json(folder / "summary.json")
    spec = read_toml(folder / "spec.toml")
    written = outputs(spec, summary)
    try:
        actions = np.load(folder / (name := "actions.npy"))
        tables: dict[str, Any] = {"journal": None}
        present = [name for name in written if name in _ALWAYS or (folder / name).exists()]
        for table in *_TABLES, "journal":
            if (name := f"{table}.csv") in present:
                text = {"name": pl.String, "node": pl.String} if table == "agents" else None
                tables[table] = pl.read_csv((folder / name).read_bytes(), schema_overrides=text)
        x = np.load(folder / name)["x"] if (name := "trace.npz") in present else None
        if (name := "expected.npz") in present:
            with np.load(folder / name) as stored:
                tables["expected_losses"] = stored["losses"].repeat(stored["rounds"], axis=0)
                tables["requests"] = stored.get("requests")
    except OSError as error:
        raise unreadable(folder / name, error) from None
    except (ValueError, EOFError, KeyError, pl.exceptions.PolarsError):
        raise InputError(f"{folder / name}: this file is damaged") from None
    return Result(summary, actions, spec, x=x, folder=folder, **tables)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError:
        raise InputError(f"{path}: this file is damaged") from None


def write_toml(path: Path, spec: dict[str, Any]) -> None:
    write_whole(path, tomli_w.dumps(spec).encode())


def read_json(path: Path) -> dict[str, Any]:
    """One of our own files, unless it is damaged or of a newer format."""
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: damaged: {error.msg.lower()}") from None
    version = content.get("format") if isinstance(content, dict) else None
    if type(version) is not int:
        raise InputError(f"{path}: this was not written by fedftrl; it names no format")
    if version > FORMAT:
        raise InputError(f"{path}: format {version} is newer than this fedftrl reads; upgrade it")
    return dict(content)


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_whole(path, json.dumps(content, indent=2, ensure_ascii=False).encode(), b"\n")


def csv_bytes(table: pl.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    names = pl.Series(table.columns, dtype=pl.String).str.replace(_FORMULA, "'$1")
    safe = table.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
    return safe.rename(dict(zip(table.columns, names, strict=True))).write_csv().encode()


def write_csv(path: Path, table: pl.DataFrame) -> None:
    write_whole(path, csv_bytes(table))


def read_as(kind: type[T], path: Path) -> T:
    """One of our own JSON files, as the dataclass that it was written from."""
    return checked_as(kind, read_json(path), path)


def checked_as(kind: type[T], content: Any, path: Path) -> T:
    hashable: type = kind
    try:
        found: T = _adapter(hashable).validate_python(content)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InputError(f"{path}: damaged: {place}: {problem['msg'].lower()}") from None
    return found
