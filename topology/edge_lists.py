"""Edge lists: a table in which each row names the two ends of an edge.

Above the edges there may be titles, a header and a count of the nodes. Other columns, such as
weights, are ignored.
"""

import re
from pathlib import Path

import numpy as np
import polars as pl

from fedftrl.base.arrays import Ints
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_AGENTS, MAX_ROUNDS
from fedftrl.base.tables import Sheet, find_separator, is_number, name_key, parse_sheet, shown
from fedftrl.topology.given import Listing

_COMMENT = r"(?m)^[ \t]*(?:#|%|//).*|[ \t]#[ \t].*"
_NETWORKX_ATTRIBUTES = r"(?m)[ \t,;]\{.*\}[ \t]*$"
_NOUN = "(?:node|agent|vertex|site|id)"
_SOURCE = re.compile(rf"(?:source|src|from|start|origin){_NOUN}*|{_NOUN}+[1a]|u|i")
_TARGET = re.compile(rf"(?:target|dst|dest|destination|to|end){_NOUN}*|{_NOUN}+[2b]|v|j")
_MISSING = re.compile(r"(?i)nan|n/?a|null|none|-?inf|#.*")
_HEAD_ROWS = 20


def parse_edge_list(path: Path, text: str) -> Listing:
    sheet = _cells(path, text)
    start, columns = _find_header(sheet) or (_first_edge(sheet), None)
    if start == len(sheet):
        raise InputError(f"{path}: found no edges; each line should name two nodes, as in `0 1`")
    body = sheet.rows(start)
    if columns is None:
        body, columns = body.without_empty_columns(), (0, 1)
        _refuse_other_tables(body)
    ends = [body.column(column) for column in columns]
    lacking = ((ends[0] == "") | (ends[1] == "")).arg_true()
    if len(lacking):
        found = shown(" ".join(body.row(lacking[0])).strip())
        raise body.error(lacking[0], f"an edge needs two nodes, but this line has {found}")
    if _starts_with_counts(*ends):
        body, ends = body.rows(1), [end[1:] for end in ends]
    in_turn = pl.concat(ends).gather(np.arange(2 * len(ends[0])).reshape(2, -1).T.ravel())
    numbers = in_turn.cast(pl.Float64, strict=False)
    if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all(ignore_nulls=False):
        in_turn = numbers.cast(pl.Int64).cast(pl.String)  # NumPy writes 1 as 1.000e+00
    firsts = in_turn.arg_unique().sort()
    if len(firsts) > MAX_AGENTS:
        raise InputError(
            f"{path}: the graph has {len(firsts):,} nodes; the limit is {MAX_AGENTS:,}"
        )
    nodes = in_turn.gather(firsts).to_list()
    _refuse_doubtful_nodes(body, nodes, (firsts // 2).to_list())
    places = in_turn.cast(pl.Enum(nodes)).to_physical().to_numpy().astype(np.int64)
    headings = [name_key(cell) for cell in sheet.row(start - 1)] if start else []
    spans = None
    if {"first", "last"} <= set(headings):
        spans = _spans(sheet.rows(start), [headings.index("first"), headings.index("last")])
    nodes = _with_declared(sheet, start, nodes)
    return Listing("an edge list", nodes, places.reshape(-1, 2), spans=spans)


def _spans(body: Sheet, columns: list[int]) -> Ints:
    spans = body.numbers(columns, ["the first round", "the last round"])
    odd = (spans < 1) | (spans > MAX_ROUNDS) | (spans != np.floor(spans))
    for bad, cause in (
        (odd.any(axis=1), f"first and last must be rounds from 1 to {MAX_ROUNDS:,}"),
        (spans[:, 1] < spans[:, 0], "the last round is before the first"),
    ):
        if bad.any():
            raise body.error(int(bad.argmax()), cause)
    return spans.astype(np.int64)


def _cells(path: Path, text: str) -> Sheet:
    whole = pl.Series([text]).str.replace_all(_COMMENT, "")
    text = whole.str.replace_all(_NETWORKX_ATTRIBUTES, "").item()
    separator = find_separator(text)
    # Lists that are typed mix tabs with spaces; a tab on every row lets names hold spaces.
    if separator == "\t" and re.search(r"(?m)^ *\d+ +\d+\s", text):
        separator = " "
    return parse_sheet(path, text, separator)


def _find_header(sheet: Sheet) -> tuple[int, tuple[int, int]] | None:
    """The row after a header that names the two ends, and their columns."""
    for row in range(min(_HEAD_ROWS, len(sheet))):
        cells = sheet.row(row)
        words = [re.sub(r"[\W_]", "", cell).lower() for cell in cells]
        source, target = (
            next((column for column, word in enumerate(words) if pattern.fullmatch(word)), None)
            for pattern in (_SOURCE, _TARGET)
        )
        if source is None or target is None:
            continue
        # Nodes may be called u and v too, but then they appear in other edges.
        others = pl.concat([sheet.column(source), sheet.column(target)])
        if others.is_in([cells[source], cells[target]]).sum() == 2:
            return row + 1, (source, target)
    return None


def _first_edge(sheet: Sheet) -> int:
    """Skips rows of one cell and, where nodes are numbers, rows of words."""
    head = [[cell for cell in sheet.row(row) if cell] for row in range(min(_HEAD_ROWS, len(sheet)))]
    start = next((row for row, cells in enumerate(head) if len(cells) > 1), len(sheet))
    for row, cells in enumerate(head):
        if len(cells) > 1 and is_number(cells[0]) and is_number(cells[1]):
            below = sheet.rows(row).without_empty_columns()
            nodes = pl.concat([below.column(0), below.column(1)])
            numbered = nodes.str.contains(r"^(\d[-+.e\d]*)?$").all()
            named_above = any(nodes.is_in(cells[:2]).any() for cells in head[start:row])
            # A row such as `hub 1` is an edge, but `Network 2024` and `a b` are not.
            return row if numbered and not named_above else start
    return start


def _refuse_other_tables(body: Sheet) -> None:
    """An adjacency list or matrix would otherwise be read as edges with attributes."""
    if len(body) == body.width > 2 and all(cells.is_in(["0", "1"]).all() for cells in body.cells):
        raise InputError(f"{body.path}: this looks like an adjacency matrix; list one edge a line")
    if 2 < body.width <= 4 and len(body) <= MAX_AGENTS and body.column(0).is_unique().all():
        listed = {node: others for node, *others in body.cells.rows()}
        if all(a != b and a in listed.get(b, ()) for a in listed for b in listed[a]):
            raise InputError(
                f"{body.path}: this looks like an adjacency list; list one edge a line"
            )
    counts = body.filled().sum(axis=1)
    if counts.max() > 4 or counts.max() > max(3, counts.min()):
        row = int(counts.argmax())
        raise body.error(
            row,
            f"{counts[row]} cells are too many for one edge; list one edge a line, "
            "or name the two columns `source` and `target` in a header",
        )


def _refuse_doubtful_nodes(body: Sheet, nodes: list[str], rows: list[int]) -> None:
    """A slip in a name would otherwise add an agent, unnoticed."""
    numbered = all(is_number(node) or _MISSING.fullmatch(node) for node in nodes)
    spellings: dict[str, str] = {}
    for node, row in zip(nodes, rows, strict=True):
        if numbered and _MISSING.fullmatch(node):
            raise body.error(row, f"{shown(node)} stands where a node's number should be")
        first = spellings.setdefault(name_key(node), node)
        if first != node:
            raise body.error(
                row,
                f"{shown(node)} may be the node {shown(first)}; spell them alike, or rename one",
            )


def _starts_with_counts(sources: pl.Series, targets: pl.Series) -> bool:
    """Whether the first row is `nodes edges`: both counts are right, and the second is no node."""
    if targets[0] != str(len(targets) - 1):
        return False
    nodes = pl.concat([sources[1:], targets[1:]]).unique()
    return bool(sources[0] == str(len(nodes)) and targets[0] not in nodes)


def _with_declared(sheet: Sheet, start: int, nodes: list[str]) -> list[str]:
    """Holds the nodes to a count above the edges. Those in no edge have no name."""
    for row in range(start):
        count = "".join(sheet.row(row))
        if count not in sheet.row(row) or not re.fullmatch("[0-9]{1,9}", count):
            continue
        if not len(nodes) <= int(count) <= MAX_AGENTS:
            raise sheet.error(row, f"this declares {count} nodes, but the edges name {len(nodes)}")
        return nodes + [""] * (int(count) - len(nodes))
    return nodes
