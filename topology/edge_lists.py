"""Splits the text of an edge list into cells.

A name may hold any separator, so the graph decides among those that the lines have. Cut at the
wrong one, the lines no longer share names, and no path leads on from one to the next.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from fedftrl.base.contents import refuse_unless_room
from fedftrl.base.errors import InputError
from fedftrl.base.tables import is_number, parse_sheet, separators, shown
from fedftrl.topology.edge_tables import is_connected, leads_on, read_table
from fedftrl.topology.given import GivenGraph, Listing

_MARKS = ("#", "%", "//")
_COMMENT = r"(?m)^[ \t]*(?:{marks}).*|[ \t]#[ \t].*"
_TIGHT_COMMENT = re.compile(r"(?m)^[ \t]*(#|%|//)(\w[^,;|\t\n]*)[\t,;|]([^,;|\t\n]+)")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_NETWORKX_ATTRIBUTES = r"(?m)[ \t,;]\{.*\}[ \t]*$"
_ITEMS = r"(?:[^()\n\"]|\([^()\n\"]*\))*"
_NETWORKX_TUPLES = rf"(?m)^(\({_ITEMS},{_ITEMS}\))([ \t,;] *)(\({_ITEMS},{_ITEMS}\))"
_SAYS_DIRECTED = re.compile(r"\A(% *asym\b|# *Directed graph)")  # KONECT and SNAP
_SAYS_TWO_KINDS = re.compile(r"\A% *bip\b")  # KONECT
_SETTLE = 'quote the names, or set topology.format to "csv" or "spaces"'
_COPIES_OF_TEXT = 14  # at the peak of taking comments out, with room for threads
_SEPARATORS: dict[str | None, str] = {"csv": ",", "tsv": "\t", "spaces": " "}


def parse_edge_list(text: str, keys: GivenGraph) -> Listing:
    """A mark starts a comment, unless a name starts with it too and no blank follows it."""
    in_names = list(_MARKS) if keys.format in ("csv", "tsv") else []
    listing = _read(text, keys, in_names)
    if not in_names:
        in_names = [m for m in _MARKS if any(node.startswith(m) for node in listing.nodes)]
        listing = _read(text, keys, in_names) if in_names else listing
    if keys.format is None and any(mark in text for mark in _MARKS):
        _refuse_unclear_comments(keys.place, text, listing.nodes)
    return replace(listing, directed=True) if _SAYS_DIRECTED.match(text) else listing


def _read(text: str, keys: GivenGraph, in_names: list[str]) -> Listing:
    two_kinds = bool(_SAYS_TWO_KINDS.match(text))
    marks = "|".join(rf"{mark}+(?:[ \t]|$)" if mark in in_names else mark for mark in _MARKS)
    refuse_unless_room(keys.place, _COPIES_OF_TEXT * len(text))
    whole = pl.Series([text]).str.replace_all(_COMMENT.format(marks=marks), "")
    whole = whole.str.replace_all(_NETWORKX_ATTRIBUTES, "")
    text = whole.str.replace_all(_NETWORKX_TUPLES, '"$1"$2"$3"').item()
    del whole
    likeliest, *others = _separators(text, keys)
    rivals = _rivals(text, keys, two_kinds, likeliest, others)
    try:
        listing = read_table(parse_sheet(keys.place, text, likeliest), keys, two_kinds)
    except InputError:
        if rival := next(filter(_convinces, rivals), None):
            return rival
        raise
    if not others or _convinces(listing):
        return listing
    for rival in rivals:
        if _convinces(rival):
            return rival
        # A star leads nowhere under either cut. One that merges its leaves is the wrong one, and a
        # mark that is only ever on one side of a space, as in `New York,Oslo`, separates.
        marked = np.array([likeliest in node for node in rival.nodes])
        left, right = (marked[side].any() for side in rival.ends.T)
        named = ".csv" in keys.place.name.lower() and "spaces" in rival.reading
        merges = len(rival.nodes) < len(listing.nodes) and is_connected(listing)
        if not merges and left == right and not named:
            one, other = (" and ".join(map(shown, each.nodes[:2])) for each in (listing, rival))
            raise InputError(f"{keys.place}: the first edge may join {one}, or {other}; {_SETTLE}")
        listing = replace(listing, doubt=f"if another mark separates the nodes, {_SETTLE}")
    return listing


def _convinces(listing: Listing) -> bool:
    return listing.settled or leads_on(listing)


def _rivals(
    text: str, keys: GivenGraph, two_kinds: bool, likeliest: str, others: list[str]
) -> Iterator[Listing]:
    """The connected graphs that other separators give, with no piece of a name left over."""
    for separator in others:
        with suppress(InputError):
            rival = read_table(sheet := parse_sheet(keys.place, text, separator), keys, two_kinds)
            beyond = sheet.cells.tail(min(len(rival.ends), 1000))[:, 2:]
            whole = all(is_number(cell) for column in beyond for cell in column if cell)
            odd = any(n != n.strip(likeliest) or ";" in n or "\t" in n for n in rival.nodes)
            if rival.settled or (whole and not odd and is_connected(rival)):
                yield rival


def _separators(text: str, keys: GivenGraph) -> list[str]:
    if keys.format in _SEPARATORS:
        return [_SEPARATORS[keys.format]]
    found = list(separators(text))
    # Lists that are typed mix tabs with spaces; a tab on every row lets names hold spaces.
    return [" "] if found[0] == "\t" and re.search(r"(?m)^ *\d+ +\d+\s", text) else found


def _refuse_unclear_comments(path: Path, text: str, nodes: list[str]) -> None:
    """Where spaces separate, a mark starts a comment by custom. CSV has no such custom."""
    known = set(nodes)
    for found in _TIGHT_COMMENT.finditer(text):
        mark, first, second = (group.strip() for group in found.groups())
        strange = not (known & {first, mark + first} or is_number(second))
        if second in known and (strange or _SPREADSHEET_ERROR.fullmatch(mark + first)):
            line = text.count("\n", 0, found.start()) + 1
            raise InputError(
                f"{path}, line {line}: this may be a comment, or an edge from "
                f"{shown(mark + first)}; put a space after {mark}, or the name in quotes"
            )
