"""Reads an edge list from text: strips its comments, and finds its separator."""

import re
from dataclasses import replace
from pathlib import Path

import polars as pl

from fedftrl.base.contents import refuse_unless_room
from fedftrl.base.errors import InputError
from fedftrl.base.names import is_number
from fedftrl.base.printable import shown
from fedftrl.base.tables import parse_sheet, separators
from fedftrl.topology.edge_tables import is_connected, leads_on, read_table
from fedftrl.topology.listing import GraphKeys, Listing

_MARKS = ("#", "%", "//")
_COMMENT = r"(?m)^[ \t]*(?:{marks}).*|[ \t]#[ \t].*"
_IN_A_NAME = r'(?m)^[ \t]*(?:"|[^\s,;|]+ +"?|[^\n\t,;|]*[\t,;|] *"?){mark}\w'
_TIGHT_COMMENT = re.compile(r"(?m)^[ \t]*(#|%|//)(\w[^,;|\t\n]*)[\t,;|]([^,;|\t\n]+)")
_NETWORKX_ATTRIBUTES = r"(?m)[ \t,;]\{.*\}[ \t]*$"
_ITEMS = r"(?:[^()\n\"]|\([^()\n\"]*\))*"
_NETWORKX_TUPLES = rf"(?m)^(\({_ITEMS},{_ITEMS}\))([ \t,;] *)(\({_ITEMS},{_ITEMS}\))"
_SAYS_DIRECTED = re.compile(r"% *asym\b|# *Directed graph")  # KONECT and SNAP
_COPIES_OF_TEXT = 14  # at the peak of taking comments out, with room for threads
_SEPARATORS: dict[str | None, str] = {"csv": ",", "tsv": "\t", "spaces": " "}


def parse_edge_list(path: Path, text: str, keys: GraphKeys) -> Listing:
    refuse_unless_room(path, _COPIES_OF_TEXT * len(text))
    bare = _without_comments(text, keys.format in ("csv", "tsv"))
    marks = [_SEPARATORS[keys.format]] if keys.format in _SEPARATORS else separators(bare)
    # Lists that are typed mix tabs with spaces; a tab on every row lets names hold spaces.
    if keys.format != "tsv" and marks[0] == "\t" and re.search(r"(?m)^ *\d+ +\d+\s", bare):
        marks = [" "]
    listing = _joined_up(path, bare, marks, keys, two_kinds=bool(re.match(r"% *bip\b", text)))
    if keys.format is None and any(mark in text for mark in _MARKS):
        _refuse_unclear_comments(path, text, set(listing.nodes))
    return replace(listing, directed=True) if _SAYS_DIRECTED.match(text) else listing


def _without_comments(text: str, in_names: bool) -> str:
    """Strip comments. If a node's name starts with #, % or //, that mark needs a blank after it."""
    spaced = "|".join(rf"{mark}+(?:[ \t]|$)" for mark in _MARKS)
    whole = pl.Series([text]).str.replace_all(_COMMENT.format(marks=spaced), "")
    free = [m for m in _MARKS if not whole.str.contains(_IN_A_NAME.format(mark=m)).item()]
    if free and not in_names:
        whole = whole.str.replace_all(_COMMENT.format(marks="|".join(free)), "")
    whole = whole.str.replace_all(_NETWORKX_ATTRIBUTES, "")
    return str(whole.str.replace_all(_NETWORKX_TUPLES, '"$1"$2"$3"').item())


def _joined_up(
    path: Path, text: str, marks: list[str], keys: GraphKeys, two_kinds: bool
) -> Listing:
    """Read the text with each likely separator, and keep the reading that makes a sound graph.

    With a wrong separator the graph is disconnected, or no edge starts where another ends. A true
    star looks like that too, so star-like readings are compared at the end.
    """
    stars: list[Listing] = []
    failure: InputError | None = None
    for mark in marks:
        try:
            listing = read_table(sheet := parse_sheet(path, text, mark), keys, two_kinds)
        except InputError as error:
            failure = error if mark == marks[0] else failure
            continue
        if mark != marks[0] and not listing.settled:
            beyond = sheet.cells.tail(min(len(listing.ends), 1000))[:, 2:].to_numpy()
            pieces = any(n != n.strip(marks[0]) or ";" in n or "\t" in n for n in listing.nodes)
            if pieces or not all(map(is_number, beyond[beyond != ""])) or not is_connected(listing):
                continue
        if len(marks) == 1 or listing.settled or leads_on(listing):
            return listing
        stars.append(listing)
    if failure:
        raise failure
    first, *rivals = stars
    # A wrong separator merges a star's leaves, and names seldom hold a tab or a bar.
    for rival in rivals:
        worse = is_connected(first) and (len(rival.nodes) < len(first.nodes) or marks[0] != ",")
        if not (worse or rival.nodes == first.nodes or ".csv" in path.name.lower()):
            one, other = (" and ".join(map(shown, each.nodes[:2])) for each in (first, rival))
            raise InputError(
                f"{path}: the first edge may join {one}, or {other}; "
                'quote the names, or set topology.format to "csv" or "spaces"'
            )
    return first


def _refuse_unclear_comments(path: Path, text: str, nodes: set[str]) -> None:
    """Refuse a line that may be a comment or an edge, since CSV has no convention for comments."""
    for found in _TIGHT_COMMENT.finditer(text):
        mark, first, second = (group.strip() for group in found.groups())
        strange = not (nodes & {first, mark + first} or is_number(second))
        if second in nodes and (strange or re.fullmatch(r"N/A|[A-Z/0]+[!?]", first)):
            line = text.count("\n", 0, found.start()) + 1
            raise InputError(
                f"{path}, line {line}: this may be a comment, or an edge from "
                f"{shown(mark + first)}; put a space after {mark}, or the name in quotes"
            )
