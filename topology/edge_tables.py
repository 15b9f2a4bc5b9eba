"""A graph from a table: an adjacency matrix, or rows that each name the two ends of an edge.

Above the edges there may be titles, a header and counts. Other columns, such as weights, are
ignored. A table that may mean another graph is refused, with the key that settles it.
"""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from fedftrl.base.errors import InputError, suggestion
from fedftrl.base.limits import MAX_AGENTS
from fedftrl.base.tables import Sheet, are_rounds, as_matrix, is_number, name_key, shown
from fedftrl.topology.given import GivenGraph, Listing
from fedftrl.topology.parts import part_sizes

_NOUN = "(?:node|agent|vertex|site|id)"
_SOURCE = re.compile(rf"(?:source|src|from|start|origin){_NOUN}*|{_NOUN}+[1a]|u|i")
_TARGET = re.compile(rf"(?:target|dst|dest|destination|to|end){_NOUN}*|{_NOUN}+[2b]|v|j")
_MISSING = re.compile(r"(?i)nan|n/?a|null|none|-?inf|#.*")
_ARROW = r"^(<?[-=–—]+>?|[→←↔])$"
_HEAD_ROWS = 20


def read_table(sheet: Sheet, keys: GivenGraph, two_kinds: bool = False) -> Listing:
    """With `two_kinds`, each end has a numbering of its own."""
    named = _named_columns(sheet, keys)
    told = keys.format or keys.columns or keys.header is not None
    if keys.format == "matrix" or (not (named or told or two_kinds) and _is_matrix(sheet)):
        matrix = as_matrix(sheet)
        names = matrix.names or map(str, range(len(matrix.values)))
        reading = matrix.reading.replace("matrix", "adjacency matrix", 1)
        return Listing(reading, list(names), np.argwhere(matrix.values), True, settled=True)
    start, columns = named or (_first_edge(sheet, keys.header), [])
    if start == len(sheet):
        raise InputError(
            f"{sheet.path}: found no edges; each line should name two nodes, as in `0 1`"
        )
    chosen = bool(columns or keys.columns)
    columns = columns or _placed_columns(sheet, start, keys)
    if not named and keys.header is None and _starts_with_counts(sheet.rows(start), columns):
        start += 1
    body = sheet.rows(start)
    listing = _edges(body, columns, two_kinds)
    if not keys.format:
        _refuse_pieces(body, listing)
    # R writes no heading above its row numbers, so a short header may be shifted.
    sure = keys.columns or (named and sheet.row(start - 1)[-1])
    rival = None if sure else _rival_columns(body, columns, listing)
    listing = replace(
        listing,
        reading=f"an edge list {sheet.form} (columns {columns}, from {body.place(0)})",
        nodes=_with_declared(sheet, start, listing.nodes),
        directed=None if chosen else _direction_of_arrows(body),
        doubt=rival or (None if start or keys.header is False else _may_be_header(body, listing)),
        tabular=True,
        settled=bool(named) or (not chosen and columns != [0, 1]),
    )
    return _with_spans(listing, body, columns, bool(keys.columns)) if columns[2:] else listing


def leads_on(listing: Listing) -> bool:
    """Whether the graph is connected, and some edge starts where another ends."""
    return is_connected(listing) and bool(np.isin(*listing.ends.T).any())


def is_connected(listing: Listing) -> bool:
    return len(part_sizes(len(listing.nodes), listing.ends)) == 1


def _is_matrix(sheet: Sheet) -> bool:
    """Three weighted edges also make a square of numbers, so the numbers must tell."""
    if sheet.width < 3 or len(sheet) > sheet.width + _HEAD_ROWS:
        return False
    side = set(map(name_key, sheet.column(0)))
    for row in range(min(_HEAD_ROWS, len(sheet))):
        labels = {name_key(cell) for cell in sheet.row(row)[1:] if cell}
        if len(labels) > 1 and labels <= side and not any(map(is_number, labels)):
            return not sheet.row(row)[0] or any(map(is_number, sheet.row(-1)[1:3]))
    try:
        values = as_matrix(sheet).values
    except InputError:
        return False
    no_nodes = (values[:, :2] != 0) & (values[:, :2] < 1)
    binary = np.isin(values, (0, 1)).all()
    if len(values) < 3 or not (
        binary or len(values) > 4 or no_nodes.any() or not values.diagonal().any()
    ):
        return False
    if binary or np.array_equal(values, values.T):
        return True
    raise InputError(
        f"{sheet.path}: this may be an adjacency matrix or a list of edges; "
        'set topology.format to "matrix" or "edges"'
    )


def _named_columns(sheet: Sheet, keys: GivenGraph) -> tuple[int, list[int]] | None:
    """The row after a header that names the columns, and their places."""
    wanted = [name_key(heading) for heading in keys.columns or () if isinstance(heading, str)]
    rows = range(0 if keys.header is False else min(_HEAD_ROWS, len(sheet)))
    for row in rows:
        headings = [name_key(cell) for cell in sheet.row(row)]
        if wanted and set(wanted) <= set(headings):
            return row + 1, [headings.index(heading) for heading in wanted]
        if not wanted and (ends := _source_and_target(sheet, row)):
            span = [headings.index(heading) for heading in ("first", "last") if heading in headings]
            return row + 1, _within(sheet, keys) if keys.columns else ends + span * (len(span) == 2)
    if wanted:
        found = [name_key(cell) for cell in sheet.row(_first_edge(sheet, True) - 1) if cell]
        missing = next((heading for heading in wanted if heading not in found), wanted[0])
        hint = suggestion(missing, found[:20]) if rows else "topology.header is false"
        raise InputError(f"topology.columns: {sheet.path} has no column {shown(missing)}; {hint}")
    return None


def _source_and_target(sheet: Sheet, row: int) -> list[int] | None:
    cells = sheet.row(row)
    words = [re.sub(r"[\W_]", "", cell).lower() for cell in cells]
    source, target = (
        next((column for column, word in enumerate(words) if pattern.fullmatch(word)), None)
        for pattern in (_SOURCE, _TARGET)
    )
    if source is None or target is None:
        return None
    # Nodes may be called u and v too, but then they appear in other edges.
    others = pl.concat([sheet.column(source), sheet.column(target)])
    if others.is_in([cells[source], cells[target]]).sum() != 2:
        return None
    return [source, target]


def _within(sheet: Sheet, keys: GivenGraph) -> list[int]:
    columns = [int(column) for column in keys.columns or ()]
    if max(columns) >= sheet.width:
        raise InputError(f"topology.columns: {sheet.path} has columns 0 to {sheet.width - 1}")
    return columns


def _first_edge(sheet: Sheet, header: bool | None) -> int:
    """Skips rows of one cell, then a header: by default, rows of words where nodes are numbers."""
    head = [[cell for cell in sheet.row(row) if cell] for row in range(min(_HEAD_ROWS, len(sheet)))]
    start = next((row for row, cells in enumerate(head) if len(cells) > 1), len(sheet))
    if header is not None or start == len(sheet):
        return min(start + bool(header), len(sheet))
    if not sheet.lines[start] or _has_row_names(sheet, start + 1):
        return start + 1
    for row, cells in enumerate(head):
        if len(cells) > 1 and is_number(cells[0]) and is_number(cells[1]):
            below = sheet.rows(row).without_empty_columns()
            nodes = pl.concat([below.column(0), below.column(1)])
            numbered = nodes.str.contains(r"^(\d[-+.e\d]*)?$").all()
            named_above = any(nodes.is_in(cells[:2]).any() for cells in head[start:row])
            # A row such as `hub 1` is an edge, but `Network 2024` and `a b` are not.
            return row if numbered and not named_above else start
    return start


def _has_row_names(sheet: Sheet, start: int) -> bool:
    """pandas and R write them first, under no heading."""
    if not 0 < start < len(sheet) or sheet.width < 3:
        return False
    corner, *headings = sheet.row(start - 1)
    return corner in ("", "Unnamed: 0") and all(headings) and (sheet.column(0)[start:] != "").all()


def _placed_columns(sheet: Sheet, start: int, keys: GivenGraph) -> list[int]:
    """The first two that hold something other than row names and arrows."""
    if keys.columns:
        return _within(sheet, keys)
    body = sheet.rows(start)
    used = [column for column, cells in enumerate(body.cells) if (cells != "").any()]
    used = used[_has_row_names(sheet, start) :]
    if len(used) > 2 and body.column(used[1]).unique().str.contains(_ARROW).all():
        del used[1]
    if len(used) < 2:
        raise body.error(0, "an edge needs two nodes, but this line has one")
    _refuse_other_tables(replace(body, cells=body.cells[:, used]))
    return used[:2]


def _direction_of_arrows(body: Sheet) -> bool | None:
    arrows = body.column(1).unique()
    if not arrows.str.contains(_ARROW).all():
        return None
    kinds = {(arrow[0] in "<←↔", arrow[-1] in ">→↔") for arrow in arrows}
    if kinds == {(False, True)} or all(back == onward for back, onward in kinds):
        return kinds == {(False, True)}
    raise InputError(f"{body.path}: write every edge as `a -> b`, or every edge as `a -- b`")


def _edges(body: Sheet, columns: list[int], two_kinds: bool = False) -> Listing:
    ends = [body.column(column) for column in columns[:2]]
    lacking = ((ends[0] == "") | (ends[1] == "")).arg_true()
    if len(lacking):
        found = shown(" ".join(body.row(lacking[0])).strip())
        raise body.error(lacking[0], f"an edge needs two nodes, but this line has {found}")
    in_turn = pl.concat(ends).gather(np.arange(2 * len(ends[0])).reshape(2, -1).T.ravel())
    numbers = in_turn.cast(pl.Float64, strict=False)
    if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all(ignore_nulls=False):
        in_turn = numbers.cast(pl.Int64).cast(pl.String)  # NumPy writes 1 as 1.000e+00
    else:
        in_turn = in_turn.str.normalize("NFC")
    if two_kinds:
        in_turn = pl.Series(["left ", "right "] * len(body)) + in_turn
    firsts = in_turn.arg_unique().sort()
    if len(firsts) > MAX_AGENTS:
        raise InputError(
            f"{body.path}: the graph has {len(firsts):,} nodes; the limit is {MAX_AGENTS:,}"
        )
    nodes = in_turn.gather(firsts).to_list()
    _refuse_doubtful_nodes(body, nodes, (firsts // 2).to_list())
    places = in_turn.cast(pl.Enum(nodes)).to_physical().to_numpy().astype(np.int64)
    return Listing("", nodes, places.reshape(-1, 2))


def _with_spans(listing: Listing, body: Sheet, columns: list[int], asked: bool) -> Listing:
    """Columns that are headed first and last but hold no round, as of dates, are attributes."""
    numbers = body.cells[:, columns[2:]].cast(pl.Float64, strict=False).to_numpy()
    if not asked and not are_rounds(numbers).any():
        return replace(listing, doubt="first and last hold no rounds, and are ignored")
    doubt = f"if first and last are not rounds, set topology.columns = {columns[:2]}"
    try:
        first, last = map(body.rounds, columns[2:], ["the first round", "the last round"])
        if (last < first).any():
            raise body.error(int((last < first).argmax()), "the last round is before the first")
    except InputError as error:
        raise InputError(f"{error}; {doubt}") from None
    return replace(listing, spans=np.stack([first, last], axis=1), doubt=None if asked else doubt)


def _refuse_other_tables(body: Sheet) -> None:
    """An adjacency list, or a chain of nodes, would otherwise be read as edges with attributes."""
    if 2 < body.width <= 4 and len(body) <= MAX_AGENTS and body.column(0).is_unique().all():
        listed = {node: others for node, *others in body.cells.rows()}
        if all(a != b and a in listed.get(b, ()) for a in listed for b in listed[a]):
            raise InputError(
                f"{body.path}: this looks like an adjacency list; "
                'set topology.format = "adjlist", or topology.columns = [0, 1]'
            )
    if min(len(body), body.width) > 2 and all(_is_binary(cells) for cells in body.cells[:, :3]):
        raise InputError(f"{body.path}: this looks like an adjacency matrix, but is not square")
    for cells in body.cells[:, 2:]:
        for row in cells.str.contains("^(--|<?-+>|→)$").arg_true()[:1]:
            raise body.error(row, "list one edge a line, and put a name with spaces in quotes")
    counts = body.filled().sum(axis=1)
    if counts.max() > 4 or counts.max() > max(3, counts.min()):
        row = int(counts.argmax())
        raise body.error(
            row,
            f"{counts[row]} cells are too many for one edge; list one edge a line, "
            "or pick its ends with topology.columns",
        )


def _is_binary(cells: pl.Series) -> bool:
    return bool(cells.cast(pl.Float64, strict=False).is_in([0.0, 1.0]).all(ignore_nulls=False))


def _rival_columns(body: Sheet, columns: list[int], listing: Listing) -> str | None:
    """One of the first two columns may number the rows, or hold one word, and the third a node."""
    if columns != [0, 1] or body.width < 3:
        return None
    for odd in columns:
        cells, others = body.column(odd), [1 - odd, 2]
        counts = odd == 0 and _counts(cells)
        if len(body) < 2 or not (counts or (cells.n_unique() == 1 and not is_number(cells[0]))):
            continue
        with suppress(InputError):
            rival = _edges(body, others)
            if not (leads_on(rival) and _is_plain(rival)):
                continue
            if counts and _is_plain(listing):
                return f"if the first column numbers the rows, set topology.columns = {others}"
            break
    else:
        return None
    what = "may number the rows" if counts else f"always holds {shown(cells[0])}"
    raise InputError(
        f"{body.path}: column {odd} {what}, so it is unclear which two are the ends; "
        f"set topology.columns to {others} or {columns}"
    )


def _is_plain(listing: Listing) -> bool:
    return is_connected(listing) and bool(np.diff(listing.ends).all())


def _counts(cells: pl.Series) -> bool:
    steps = cells.cast(pl.Float64, strict=False).to_numpy() - np.arange(len(cells))
    return len(cells) > 0 and steps[0] in (0, 1) and bool((steps == steps[0]).all())


def _may_be_header(body: Sheet, listing: Listing) -> str | None:
    """Headings are no nodes, though those that pandas makes up look like them."""
    made_up = body.row(0) == [str(column) for column in range(body.width)]
    apart = len(body) > 1 and not np.isin(listing.ends[1:], listing.ends[0]).any()
    if (made_up and "spaces" not in body.form) or apart:
        return f"{body.place(0)} was read as an edge; if it is a header, set topology.header = true"
    return None


def _refuse_doubtful_nodes(body: Sheet, nodes: list[str], rows: list[int]) -> None:
    """A slip in a name would otherwise add an agent, unnoticed."""
    numbered = all(is_number(node) or _MISSING.fullmatch(node) for node in nodes)
    spellings: dict[str, str] = {}
    for node, row in zip(nodes, rows, strict=True):
        if numbered and _MISSING.fullmatch(node):
            raise body.error(row, f"{shown(node)} stands where a node's number should be")
        first = spellings.setdefault(name_key(node).removesuffix("."), node)
        if first != node:
            raise body.error(
                row,
                f"{shown(node)} may be the node {shown(first)}; spell them alike, or rename one",
            )


def _refuse_pieces(body: Sheet, listing: Listing) -> None:
    for place, node in enumerate(listing.nodes):
        if (node[0] in "([" and not set(")]") & set(node)) or re.match(_ARROW, node):
            raise body.error(
                int((listing.ends == place).argmax()) // 2,
                f"{shown(node)} looks like a piece of a name; quote whole names, "
                "or set topology.format",
            )


def _starts_with_counts(body: Sheet, columns: list[int]) -> bool:
    """Whether the first row is `nodes edges`. If both counts are right, it may yet be an edge."""
    sources, targets = (body.column(column) for column in columns[:2])
    if len(body) == 1 or targets[0] != str(len(body) - 1):
        return False
    nodes = pl.concat([sources[1:], targets[1:]]).unique()
    if sources[0] != str(len(nodes)):
        return False
    if targets[0] not in nodes:
        return True
    pair = [sources[0], targets[0]]
    repeated = (sources.is_in(pair) & targets.is_in(pair) & (sources != targets))[1:].any()
    if repeated or pair[0] == pair[1]:
        return False  # as an edge it adds nothing, so the graph is the same either way
    raise body.error(
        0,
        f"{shown(' '.join(pair))} may count the nodes and edges, or be an edge; "
        "set topology.header to true if it counts them, or else to false",
    )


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
