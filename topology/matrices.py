"""Square tables of numbers, with or without a header row and a column of labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedftrl.base.arrays import Floats
from fedftrl.base.errors import InputError, shown
from fedftrl.base.names import is_number, name_key
from fedftrl.base.tables import Sheet, is_counting, read_sheet

_BLANK = ["", "-", "--", "–", "—", "na", "n/a", "nan"]


@dataclass(frozen=True, eq=False)
class Matrix:
    values: Floats
    """(n, n), finite. Rows and columns are in the order of `names`."""
    names: tuple[str, ...] | None
    reading: str
    """How the file was read, phrased to follow "read as" in a note."""


def read_matrix(path: Path) -> Matrix:
    return as_matrix(read_sheet(path))


def as_matrix(sheet: Sheet) -> Matrix:
    sheet = sheet.without_totals()
    if found := find_labels(sheet):
        return _by_labels(sheet.rows(found[0]), found[1])
    sheet = _without_titles(sheet.without_footnotes())
    (corner, *top), side = sheet.row(0), sheet.column(0).to_list()[1:]
    has_header, has_labels = _are_words(top), _are_words(side)
    # Labels may be numbers, but a symmetric matrix whose diagonal is blank starts in the same way.
    alike = top and not is_number(corner) and sorted(top) == sorted(set(side))
    if alike and (is_counting(top) or not {corner.lower(), sheet.row(1)[1].lower()} <= {*_BLANK}):
        return _by_labels(sheet, 0)
    if has_header and has_labels and not is_counting(side):
        return _by_labels(sheet, 0)
    has_header |= len(sheet) == sheet.width + 1 and is_counting([corner, *top])
    body = sheet.rows(1).without_units() if has_header else sheet
    has_labels |= sheet.width == len(body) + 1 and is_counting(body.column(0).to_list())
    columns = range(1 if has_labels else 0, sheet.width)
    names = None
    if has_header:  # R writes no cell above the labels
        shifted = has_labels and not top[-1]
        names = _labels(sheet, sheet.row(0)[:-1] if shifted else sheet.row(0)[columns.start :])
    elif has_labels:
        names = _labels(body, body.column(0).to_list(), range(len(body)))
    return _square(body, columns, names, sure=has_header)


def find_labels(sheet: Sheet) -> tuple[int, int] | None:
    """The header's row and the labels' column, found by their sharing at least two words."""
    for row, cells in enumerate(sheet.head()[: len(sheet) - 2]):
        words = {name_key(cell) for cell in cells if not is_number(cell)} - {*_BLANK}
        if len(words) < 2:
            continue
        for column in sheet.rows(row + 1).columns_of_words():
            if len(words & set(map(name_key, sheet.column(column)[row + 1 :]))) > 1:
                return row, column
    return None


def _by_labels(sheet: Sheet, side: int) -> Matrix:
    """Match rows to columns by label. Those with no match and no number are skipped as remarks."""
    top, labels = sheet.row(0), sheet.column(side).to_list()
    if side == 0 and top[0] in labels[1:] and top[0] and not top[-1]:
        top = ["", *top[:-1]]  # R writes no cell above the labels
    across, down = ({name_key(cell) for cell in cells} - {""} for cells in (top, labels[1:]))
    rows = [row for row in range(1, len(sheet)) if _counts(labels[row], across, sheet.row(row))]
    body, others = sheet.take(rows), [column for column in range(sheet.width) if column != side]
    columns = [column for column in others if _counts(top[column], down, body.column(column))]
    headings = _labels(sheet, [top[column] for column in columns])
    names = _labels(body, body.column(side).to_list(), range(len(body)))
    column_of = dict(zip(map(name_key, headings), columns, strict=True))
    row_of = {name_key(name): row for row, name in enumerate(names)}
    for name in headings:
        if name_key(name) not in row_of:
            raise InputError(f"{sheet.path}: the column {shown(name)} has no row of that name")
    for key, row in row_of.items():
        if key not in column_of:
            raise body.error(row, f"the row {shown(names[row])} has no column of that name")
    # Where the labels do not come first, the columns have been moved about.
    order = list(row_of if side else column_of)
    columns = [column_of[key] for key in order]
    body = body.take([row_of[key] for key in order])
    return _square(body, columns, [top[column] for column in columns], sure=True)


def _square(body: Sheet, columns: Sequence[int], names: list[str] | None, sure: bool) -> Matrix:
    """Read a matrix whose diagonal or one triangle may be blank. `sure`: a header gave its size."""
    if not len(body) or not columns:
        raise InputError(f"{body.path}: the file holds no numbers")
    size, titles = len(columns), [f"column {n}" for n in names or range(1, len(columns) + 1)]
    if len(body) != size:
        body.numbers(columns, titles)  # a cell that is no number says more than the shape does
        raise InputError(f"{body.path}: the matrix is {len(body)} × {size}; it must be square")
    cells = [body.column(column) for column in columns]
    blank = np.stack([own.str.to_lowercase().is_in(_BLANK).to_numpy() for own in cells], axis=1)
    below, diagonal = np.tri(size, k=-1, dtype=bool), np.eye(size, dtype=bool)
    halves = (below.T, below) if size > 2 or sure or body.trimmed else ()
    half = next((own for own in halves if blank[own].all()), np.zeros_like(below))
    hollow = all(blank[i, i] or cells[i][i] == "0" for i in range(size))
    spared = half | (diagonal & hollow)
    zeroed = [own.clone().scatter(np.flatnonzero(spared[:, i]), "0") for i, own in enumerate(cells)]
    values = replace(body, cells=body.cells.with_columns(zeroed)).numbers(columns, titles)
    values = np.where(half, values.T, values)
    if half.any() and values.diagonal().any() and not sure:
        if names or not body.trimmed:
            raise InputError(
                f"{body.path}: half of the matrix is blank, so it is unclear which cells are its "
                "diagonal; write 0 there, or label the rows and columns"
            )
        # The row and the column that hold nothing but the blank half were skipped as empty.
        lower = np.pad(np.tril(values), ((1, 0), (0, 1)))
        values, size = lower + lower.T, size + 1
    reading = f"a {size} × {size} matrix {body.form}, {'with' if names else 'without'} labels"
    if half.any():
        reading += ", whose blank half mirrors the other"
    if blank.diagonal().any():
        reading += ", whose blank diagonal is 0"
    return Matrix(np.ascontiguousarray(values), tuple(names) if names else None, reading)


def _without_titles(sheet: Sheet) -> Sheet:
    """A title is text in a row that is shorter than a header, or that stands above one."""
    full = sheet.filled().sum(axis=1)[len(sheet) // 2 :].max()
    for start in range(len(sheet) - 1):
        cells, below = ([cell for cell in sheet.row(r) if cell] for r in (start, start + 1))
        above_header = not any(map(is_number, below)) and len(set(below)) == len(below)
        if is_number(cells[0]) or not (above_header or len(cells) < max(2, full - 1)):
            return sheet.rows(start).without_empty_columns()
    return sheet.rows(len(sheet) - 1).without_empty_columns()


def _counts(label: str, partners: set[str], cells: Iterable[str]) -> bool:
    return name_key(label) in partners or any(map(is_number, cells))


def _are_words(cells: list[str]) -> bool:
    words = [not is_number(cell) for cell in cells if cell.lower() not in _BLANK]
    return 2 * sum(words) > len(words)


def _labels(sheet: Sheet, labels: list[str], rows: Sequence[int] = ()) -> list[str]:
    seen: dict[str, int] = {}
    for place, label in enumerate(labels):
        if not label or seen.setdefault(name_key(label), place) != place:
            cause = f"the label {shown(label)} appears twice" if label else "a label is missing"
            raise sheet.error(rows[place] if rows else 0, cause)
    return labels
