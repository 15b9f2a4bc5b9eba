"""A graph from a table: an adjacency matrix, or rows that each name the two ends of an edge.

A table that may mean another graph is refused, with the key that settles it.
"""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from fedftrl.base.errors import InputError, reworded, shown
from fedftrl.base.limits import MAX_AGENTS
from fedftrl.base.names import is_number, name_key
from fedftrl.base.tables import Sheet, are_rounds, is_counting
from fedftrl.topology.given import GraphKeys, Listing, refuse_too_many
from fedftrl.topology.matrices import as_matrix, find_labels
from fedftrl.topology.parts import part_sizes

_NOUN = "(?:node|agent|vertex|site|id)"
_SOURCE = re.compile(rf"(?:source|src|from|start|origin){_NOUN}*|{_NOUN}+[1a]|u|i")
_TARGET = re.compile(rf"(?:target|dst|dest|destination|to|end){_NOUN}*|{_NOUN}+[2b]|v|j")
_ENDS = _SOURCE, _TARGET
_MISSING = re.compile(r"(?i)nan|n/?a|null|none|-?inf|#.*")
_ARROW = r"^(<?[-=–—]+>?|[→←↔])$"


def read_table(sheet: Sheet, keys: GraphKeys, two_kinds: bool = False) -> Listing:
    """With `two_kinds` the graph is bipartite, and each side numbers its nodes separately."""
    start, columns = _named_columns(sheet, keys)
    named = bool(columns)
    told = named or keys.format or keys.columns or keys.header is not None or two_kinds
    if keys.format == "matrix" or (not told and _is_matrix(sheet)):
        matrix = as_matrix(sheet)
        names = matrix.names or map(str, range(len(matrix.values)))
        reading = matrix.reading.replace("matrix", "adjacency matrix", 1)
        return Listing(reading, list(names), np.argwhere(matrix.values), True, settled=True)
    start = start or _first_edge(sheet, keys.header)
    body = sheet.rows(start).without_totals()
    body = body.without_units() if start else body
    if not len(body):
        raise InputError(
            f"{sheet.path}: found no edges; each line should name two nodes, as in `0 1`, "
            "and one that starts with #, % or // is taken for a comment"
        )
    directed = None
    if keys.columns and isinstance(keys.columns[0], int):
        columns = list(map(int, keys.columns))
        if max(columns) >= sheet.width:
            raise InputError(f"topology.columns: {sheet.path} has columns 0 to {sheet.width - 1}")
    elif not named:
        columns, directed = _placed_columns(body, _has_row_names(sheet, start))
    if not named and keys.header is None and _starts_with_counts(body, columns):
        body = body.rows(1)
    listing = _edges(body, columns, two_kinds, whole=bool(keys.format))
    # R writes no heading above its row numbers, so a short header may be shifted.
    if columns == [0, 1] and not keys.columns and not (named and sheet.row(start - 1)[-1]):
        _refuse_other_ends(body)
    reading = f"an edge list {sheet.form} (columns {columns}, from {body.place(0)}"
    # The header that pandas writes for unnamed columns looks like the edge 0–1.
    like_pandas = "spaces" not in body.form and body.row(0)[:2] == ["0", "1"]
    if like_pandas and not start and keys.header is None:
        reading += ", unless topology.header = true says that pandas wrote it"
    listing = replace(
        listing,
        reading=f"{reading})",
        nodes=_with_declared(sheet.rows(0, start), listing.nodes),
        directed=directed,
        tabular=True,
        settled=named or (not keys.columns and columns != [0, 1]),
    )
    return _with_spans(listing, body, columns, bool(keys.columns)) if columns[2:] else listing


def leads_on(listing: Listing) -> bool:
    """Whether the graph is connected, and some edge starts where another ends."""
    return is_connected(listing) and bool(np.isin(*listing.ends.T).any())


def is_connected(listing: Listing) -> bool:
    return len(part_sizes(len(listing.nodes), listing.ends)) == 1


def _is_matrix(sheet: Sheet) -> bool:
    """Tell a matrix from a list of edges by its values, since both can be square."""
    if sheet.width < 3 or len(sheet) > sheet.width + len(sheet.head()):
        return False
    if (found := find_labels(sheet)) and sheet.row(found[0])[found[1]] == "":
        return True
    try:
        values = as_matrix(sheet).values
    except InputError:
        return False
    binary, no_nodes = np.isin(values, (0, 1)).all(), (values[:, :2] != 0) & (values[:, :2] < 1)
    unlike_edges = len(values) > 4 or no_nodes.any() or not values.diagonal().any()
    if found or len(values) < 3 or binary or not unlike_edges:
        return bool(found or (binary and len(values) > 2))
    if not np.array_equal(values, values.T):
        raise InputError(
            f"{sheet.path}: this may be an adjacency matrix or a list of edges; "
            'set topology.format to "matrix" or "edges"'
        )
    return True


def _named_columns(sheet: Sheet, keys: GraphKeys) -> tuple[int, list[int]]:
    """The first row below a header that names the edges' columns, and those columns' indices."""
    wanted = [name_key(heading) for heading in keys.columns or () if isinstance(heading, str)]
    for row, cells in enumerate([] if keys.header is False else sheet.head()):
        headings = list(map(name_key, cells))
        if wanted and set(wanted) <= set(headings):
            return row + 1, list(map(headings.index, wanted))
        words = [re.sub(r"[\W_]", "", heading) for heading in headings]
        ends = [words.index(w) for end in _ENDS for w in [*filter(end.fullmatch, words)][:1]]
        if len(ends) < 2 or wanted:
            continue
        # Nodes may be called u and v, or site 1 and site 2, but then they appear elsewhere too.
        if sum(column.is_in([cells[end] for end in ends]).sum() for column in sheet.cells) == 2:
            span = [headings.index(heading) for heading in ("first", "last") if heading in headings]
            return row + 1, (ends + span if len(span) == 2 else ends)
    if wanted:
        found = shown(", ".join(sheet.row(_first_edge(sheet, True) - 1)))
        cause = "topology.header is false" if keys.header is False else f"its header is {found}"
        raise InputError(f"topology.columns: {sheet.path} has no columns {keys.columns}; {cause}")
    return 0, []


def _first_edge(sheet: Sheet, header: bool | None) -> int:
    """The first row below titles and a header. By default, words above numbers are a header."""
    head = [[cell for cell in cells if cell] for cells in sheet.head()]
    start = next((row for row, cells in enumerate(head) if len(cells) > 1), len(sheet))
    if header is not None or start == len(sheet):
        return min(start + 1, len(sheet)) if header else start
    if not sheet.lines[start] or _has_row_names(sheet, start + 1):
        return start + 1
    for row, cells in enumerate(head):
        if len(cells) > 1 and is_number(cells[0]) and is_number(cells[1]):
            below = sheet.rows(row).without_totals().without_empty_columns()
            nodes = pl.concat([below.column(0), below.column(1)])
            numbered = nodes.str.contains(r"^(\d[-+.e\d]*)?$").all()
            # A row such as `hub 1` is an edge, but `Network 2024` and `a b` are not.
            named_above = any(nodes.is_in(cells[:2]).any() for cells in head[start:row])
            return row if numbered and not named_above else start
    return start


def _has_row_names(sheet: Sheet, start: int) -> bool:
    """Whether the first column holds row names, which pandas and R write without a heading."""
    if not 0 < start < len(sheet) or sheet.width < 3:
        return False
    corner, *headings = sheet.row(start - 1)
    return corner in ("", "Unnamed: 0") and all(headings) and (sheet.column(0)[start:] != "").all()


def _placed_columns(body: Sheet, row_names: bool) -> tuple[list[int], bool | None]:
    """The two columns of nodes in a table without headings, and whether arrows make it directed."""
    used = [column for column, cells in enumerate(body.cells) if (cells != "").any()]
    if row_names:
        used = used[1:]
    if len(used) < 2:
        raise body.error(0, "an edge needs two nodes, but this line has one")
    directed = None
    if len(used) > 2 and body.column(used[1]).str.contains(_ARROW).all():
        kinds = {(a[0] in "<←↔", a[-1] in ">→↔") for a in body.column(used.pop(1)).unique()}
        directed = kinds == {(False, True)}
        if not directed and any(back != onward for back, onward in kinds):
            raise InputError(f"{body.path}: write every edge as `a -> b`, or every one as `a -- b`")
    _refuse_other_tables(replace(body, cells=body.cells[:, used]))
    return used[:2], directed


def _refuse_other_tables(body: Sheet) -> None:
    """Refuse an adjacency list or a chain of nodes, which would pass for edges with attributes."""
    counts = body.filled().sum(axis=1)
    crowded = (counts > 4) | (counts > max(3, counts.min()))
    for cells in body.cells[:, 2:]:
        crowded |= cells.str.contains("^(--|<?-+>|→)$").to_numpy()
    if crowded.any():
        raise body.error(
            int(crowded.argmax()),
            f"{counts[crowded.argmax()]} cells are too many for one edge; list one edge a line, "
            "put a name with spaces in quotes, or pick the ends with topology.columns",
        )
    if body.width > 2 and len(body) <= MAX_AGENTS:
        listed = {node: others for node, *others in body.cells.rows()}
        mutual = all(a != b and a in listed.get(b, ()) for a in listed for b in listed[a] if b)
        binary = np.isin(body.cells[:, :3].cast(pl.Float64, strict=False), (0, 1)).all()
        if (mutual and len(listed) == len(body)) or (binary and len(body) > 2):
            raise InputError(
                f"{body.path}: this looks like an adjacency list, or a matrix that is not square; "
                'set topology.format = "adjlist", or topology.columns = [0, 1]'
            )


def _refuse_other_ends(body: Sheet) -> None:
    """Refuse a table whose third column may be a node, and its first or second a mere label."""
    sources, targets = body.column(0), body.column(1)
    if (sources != targets).all() and sources.sort().equals(targets.sort()):
        return  # a ring, which row numbers would make only by chance
    if body.width <= 2 or len(body) <= 1:
        return
    for odd in 0, 1:
        cells, others, rival = body.column(odd), [1 - odd, 2], None
        counts = odd == 0 and is_counting(cells.to_list())
        if counts or (cells.n_unique() == 1 and not is_number(cells[0])):
            with suppress(InputError):
                rival = _edges(body, others)
        if rival and leads_on(rival) and np.diff(rival.ends).all():
            what = "may number the rows" if counts else f"always holds {shown(cells[0])}"
            raise InputError(
                f"{body.path}: column {odd} {what}, so it is unclear which two are the ends; "
                f"set topology.columns to {others} or [0, 1]"
            )


def _edges(body: Sheet, columns: list[int], two_kinds: bool = False, whole: bool = True) -> Listing:
    """Read the edges. Unless `whole`, refuse cells that look like pieces of a split name."""
    ends = [body.column(column) for column in columns[:2]]
    if (row := ((ends[0] == "") | (ends[1] == "")).index_of(True)) is not None:
        found = shown(" ".join(body.row(row)).strip())
        raise body.error(row, f"an edge needs two nodes, but this line has {found}")
    in_turn = pl.concat(ends).gather(np.arange(2 * len(body)).reshape(2, -1).T.ravel())
    numbers = in_turn.cast(pl.Float64, strict=False)
    if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all(ignore_nulls=False):
        in_turn = numbers.cast(pl.Int64).cast(pl.String)  # NumPy writes 1 as 1.000e+00
    in_turn = in_turn.str.normalize("NFC")
    if two_kinds:
        in_turn = pl.Series(["left ", "right "] * len(body)) + in_turn
    firsts = in_turn.arg_unique().sort()
    refuse_too_many(body.path, len(firsts))
    nodes: list[str] = in_turn.gather(firsts).to_list()
    present = [node for node in nodes if is_number(node) or not _MISSING.fullmatch(node)]
    numbered = bool(present) and all(map(is_number, present))
    spellings: dict[str, str] = {}
    # A typing mistake would silently add an agent, so look for near-duplicates among the names.
    for node, row in zip(nodes, firsts // 2, strict=True):
        if numbered and _MISSING.fullmatch(node):
            raise body.error(row, f"{shown(node)} stands where a node's number should be")
        if (first := spellings.setdefault(name_key(node).removesuffix("."), node)) != node:
            cause = f"may be the node {shown(first)}; spell them alike, or rename one"
            raise body.error(row, f"{shown(node)} {cause}")
        if not whole and re.match(rf"[(\[][^)\]]*$|{_ARROW}", node):
            cause = "looks like a piece of a name; quote whole names, or set topology.format"
            raise body.error(row, f"{shown(node)} {cause}")
    places = in_turn.cast(pl.Enum(nodes)).to_physical().to_numpy().astype(np.int64)
    return Listing("", nodes, places.reshape(-1, 2))


def _with_spans(listing: Listing, body: Sheet, columns: list[int], asked: bool) -> Listing:
    """Add each edge's first and last round. Columns so headed that hold dates are ignored."""
    numbers = body.cells[:, columns[2:]].cast(pl.Float64, strict=False).to_numpy()
    if not asked and not are_rounds(numbers).any():
        return replace(listing, reading=f"{listing.reading}, whose first and last hold no rounds")
    cure = f"if first and last are not rounds, set topology.columns = {columns[:2]}"
    with reworded(after=f"; {cure}"):
        first, last = map(body.rounds, columns[2:], ["the first round", "the last round"])
        body.refuse(last < first, "the last round is before the first")
    return replace(listing, spans=np.stack([first, last], axis=1))


def _starts_with_counts(body: Sheet, columns: list[int]) -> bool:
    """Whether the first row is `nodes edges`. If both counts are right, it may yet be an edge."""
    sources, targets = (body.column(column) for column in columns[:2])
    pair = [sources[0], targets[0]]
    if len(body) == 1 or pair[1] != str(len(body) - 1):
        return False
    nodes = pl.concat([sources[1:], targets[1:]]).unique()
    if pair[0] != str(len(nodes)) or pair[1] not in nodes:
        return bool(pair[0] == str(len(nodes)))
    repeated = (sources.is_in(pair) & targets.is_in(pair) & (sources != targets))[1:].any()
    if pair[0] == pair[1] or repeated:
        return False  # as an edge it adds nothing, so the graph is the same either way
    raise body.error(
        0,
        f"{shown(' '.join(pair))} may count the nodes and edges, or be an edge; "
        "set topology.header to true if it counts them, or else to false",
    )


def _with_declared(head: Sheet, nodes: list[str]) -> list[str]:
    """Check the nodes against a count above the edges, and add unnamed nodes to make it up."""
    for row in range(len(head)):
        if re.fullmatch("[0-9]{1,9}", count := " ".join(head.row(row)).strip()):
            if not len(nodes) <= int(count) <= MAX_AGENTS:
                raise head.error(
                    row, f"this declares {count} nodes, but the edges name {len(nodes)}"
                )
            return nodes + [""] * (int(count) - len(nodes))
    return nodes
