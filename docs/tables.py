"""Refreshes the manual's reference tables from the code's declarations: `make docs`.

A generated table follows a marker, which is an HTML comment on a line of its own.

`<!-- keys from=MODULE:CLASS -->` marks a table with the columns Key, Default, Allowed and Meaning,
and one row for each field of that dataclass. Default and Allowed are generated. The order of the
rows, and their Key and Meaning, stay as written. So does Default where the field's is None, since
the program then works it out. The options are read from left to right, and may be repeated:

    from=MODULE:CLASS   a dataclass that declares keys
    prefix=NAME         the keys of the classes that follow are written `NAME.key`
    omit=KEY,KEY        declared keys that this table leaves out
    written=KEY,KEY     rows that no dataclass declares, which stay as written

`<!-- combinations -->` marks the table of features that cannot be combined, and
`<!-- searched -->` that of the constants which `fedftrl tune` searches.
"""

import dataclasses
import json
import pkgutil
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from fedftrl import Range
from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.spec.combinations import CLASHES
from fedftrl.spec.fields import keys_of

ROOT = Path(__file__).resolve().parent.parent
MARKED = re.compile(r"^(<!-- (keys|combinations|searched)\b(.*?)-->\n)((?:\|.*\n)*)", re.M)
KEY_COLUMNS = ["Key", "Default", "Allowed", "Meaning"]

_TYPES = {bool: "boolean", str: "text", Path: "path", int: "integer", float: "number"}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

Rows = list[list[str]]


class TableError(Exception):
    """A table and its declarations disagree in a way that only a writer can settle."""


def pages() -> list[Path]:
    names = ["README.md", "CHANGELOG.md", "deploy/README.md"]
    return [ROOT / name for name in names] + sorted(ROOT.glob("docs/*.md"))


def refreshed(page: str) -> str:
    return MARKED.sub(_refreshed_table, page)


def _refreshed_table(match: re.Match[str]) -> str:
    marker, kind, options, table = match.groups()
    if kind == "keys":
        header, *rows = _keys(options, table)
    else:
        header, *rows = _combinations() if kind == "combinations" else _searched()
    return marker + _line(header) + "|---" * len(header) + "|\n" + "".join(map(_line, rows))


def _line(cells: list[str]) -> str:
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells) + "\n"


def _combinations() -> Rows:
    rows = [["This", "Cannot be combined with"]]
    for clash in CLASHES:
        under = f", under {clash.under}" if clash.under else ""
        cells = "; ".join(clash.one), "; ".join(clash.others) + under
        rows.append([cell[0].upper() + cell[1:] for cell in cells])
    return rows


def _searched() -> Rows:
    rows = [["Algorithm", "Constants searched"]]
    for name, algorithm in ALGORITHMS.items():
        keys = [
            f"`{key}`"
            for key, hint in keys_of(algorithm.Parameters).items()
            if any(isinstance(part, Range) for part in get_args(hint))
        ]
        rows.append([f"`{name}`", ", ".join(keys)])
    return rows


def _keys(options: str, table: str) -> Rows:
    owners, written = declared(options)
    cells = [[c.strip() for c in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines()]
    if cells[:1] != [KEY_COLUMNS] or any(len(row) != len(KEY_COLUMNS) for row in cells):
        raise TableError(f"the table under keys{options}needs the columns {', '.join(KEY_COLUMNS)}")
    rows = cells[2:]
    keys = [row[0].split("`")[1] if "`" in row[0] else row[0] for row in rows]
    _refuse("has no row", [key for key in [*owners, *written] if key not in keys])
    _refuse("has a row, but is not declared", [k for k in keys if k not in [*owners, *written]])
    _refuse("has more than one row", [key for key in keys if keys.count(key) > 1])
    for key, row in zip(keys, rows, strict=True):
        if key not in written:
            name = key.rpartition(".")[2]
            row[1] = _default(owners[key], name, as_written=row[1])
            row[2] = _either(w for owner in owners[key] for w in _allowed(keys_of(owner)[name]))
    return [KEY_COLUMNS, *rows]


def declared(options: str) -> tuple[dict[str, list[type]], list[str]]:
    """The dataclasses that declare each key, and the keys whose rows stay as written."""
    owners: dict[str, list[type]] = {}
    prefix, omitted, written = "", [], []
    for option in options.split():
        name, _, value = option.partition("=")
        if name == "from":
            try:
                owner = pkgutil.resolve_name(value)
            except (ImportError, AttributeError, ValueError) as error:
                raise TableError(f"{option}: {error}") from None
            for key in keys_of(owner):
                owners.setdefault(prefix + key, []).append(owner)
        elif name == "prefix":
            prefix = f"{value}." if value else ""
        elif name == "omit":
            omitted += value.split(",")
        elif name == "written":
            written += value.split(",")
        else:
            raise TableError(f"{option}: a marker takes only from, prefix, omit and written")
    _refuse("is omitted, but is not declared", [key for key in omitted if key not in owners])
    return {key: classes for key, classes in owners.items() if key not in omitted}, written


def _refuse(cause: str, keys: list[str]) -> None:
    if keys:
        raise TableError("; ".join(f"{key} {cause}" for key in dict.fromkeys(keys)))


def _default(owners: list[type], name: str, as_written: str) -> str:
    shown = []
    for owner in owners:
        field = next(field for field in dataclasses.fields(owner) if field.name == name)
        if field.default is None:
            return as_written
        if field.default is not dataclasses.MISSING:
            shown.append(_value(field.default))
        elif field.default_factory is not dataclasses.MISSING:
            made = field.default_factory()
            shown.append(_value(made) if made else "empty")
        else:
            shown.append("required")
    return _either(shown)


def _allowed(hint: Any) -> list[str]:
    """The alternatives that a type allows, in words."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return [words for part in parts if part is not NoneType for words in _allowed(part)]
    if origin is Literal:
        return [_value(part) for part in parts]
    if origin is Annotated:
        bounds = _bounds(parts[1:])
        return [bounds] if bounds else _allowed(parts[0])
    if origin in (list, dict):
        return ["list" if origin is list else "table"]
    return [_TYPES.get(hint, "table")]


def _bounds(constraints: tuple[Any, ...]) -> str:
    limits = {
        side: _number(limit)
        for constraint in constraints
        for side in ("ge", "gt", "le", "lt")
        if (limit := getattr(constraint, side, None)) is not None
    }
    if limits.keys() == {"ge", "le"}:
        dash = " to " if limits["ge"].startswith("−") else "–"
        return limits["ge"] + dash + limits["le"]
    signs = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
    return ", ".join(signs[side] + limit for side, limit in limits.items())


def _value(value: Any) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number(value)
    return f"`{json.dumps(value, ensure_ascii=False)}`"


def _number(number: float) -> str:
    if number == 2**63 - 1:
        return "2⁶³−1"
    digits, exponent = f"{number:e}".split("e")
    if float(digits) == 1 and abs(int(exponent)) >= 6:
        return "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    text = f"{int(number):,}" if number == int(number) else f"{number:.4g}"
    return text.replace("-", "−")


def _either(alternatives: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(alternatives))


def main() -> None:
    for path in pages():
        page = path.read_text(encoding="utf-8")
        try:
            fresh = refreshed(page)
        except TableError as error:
            sys.exit(f"{path.relative_to(ROOT)}: {error}")
        if fresh != page:
            path.write_text(fresh, encoding="utf-8", newline="\n")
            print(f"Refreshed {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
