"""The one reader of tables, as people and spreadsheets save them.

A file becomes a `Sheet` of text cells that remember their lines. What the cells mean, and which
row is the header, is for the caller to say; `read_matrix` does so for square tables of numbers.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.errors import InputError

MAX_FILE_BYTES = 250_000_000
MAX_CELLS = 60_000_000

# In order of precedence: a file with semicolons has commas too, as its decimal marks.
_SEPARATORS = {
    "\t": re.compile(r"[^,;\s] *\t+ *[^,;\s]"),
    ";": re.compile(";"),
    ",": re.compile(r"^(?![-+\d.,eE]*\d(?: +[-+\d.,eE]*\d)+$).*,"),
    "|": re.compile(r"\|"),
    " ": re.compile(" "),
}
_SAMPLE_CHARACTERS = 100_000
_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def stamp(path: Path) -> tuple[Path, int, int]:
    """What tells one version of a file from another, as the key of a cache."""
    try:
        status = path.stat()
    except OSError as error:
        raise unreadable(path, error) from None
    return path.resolve(), status.st_mtime_ns, status.st_size


def unreadable(path: Path | str, error: OSError) -> InputError:
    return InputError(f"{path}: {(error.strerror or 'cannot be read').lower()}")


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """A UTF-8 file of at most `limit` bytes, with every line ending as a line feed."""
    size = stamp(path)[2]
    if size > limit:
        raise InputError(f"{path}: the file has {size / 1e6:.0f} MB; the limit is {limit / 1e6:g}")
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8") from None


def shown(cell: str) -> str:
    """A cell as a message quotes it: on one line, and not too long."""
    return repr(cell if len(cell) <= 40 else cell[:40] + "…")


def name_key(name: str) -> str:
    """Names that differ only in letter case, spacing or Unicode form are the same name."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def stray_name(names: Iterable[str] | None, others: Iterable[str] | None) -> str | None:
    """One of `names` that `others` lack, where the two share a word and so were meant to match."""
    keys, other_keys = {name_key(n): n for n in names or ()}, set(map(name_key, others or ()))
    if all(map(is_number, keys.keys() & other_keys)):
        return None
    return next((name for key, name in keys.items() if key not in other_keys), None)


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


@dataclass(frozen=True, eq=False)
class Sheet:
    """The rows of a file that hold something. Cells are unpadded text; an empty one is ""."""

    path: Path
    cells: pl.DataFrame
    lines: Ints
    """(rows,): the line of the file on which each row starts, from 1."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def width(self) -> int:
        return self.cells.width

    def row(self, row: int) -> list[str]:
        return list(self.cells.row(row))

    def column(self, column: int) -> pl.Series:
        return self.cells.to_series(column)

    def filled(self) -> Bools:
        """(rows, columns): which cells hold something."""
        return np.stack([(column != "").to_numpy() for column in self.cells], axis=1)

    def rows(self, start: int, stop: int | None = None) -> "Sheet":
        return replace(self, cells=self.cells[start:stop], lines=self.lines[start:stop])

    def without_empty_columns(self) -> "Sheet":
        return replace(self, cells=pl.DataFrame([c for c in self.cells if (c != "").any()]))

    def without_footnotes(self) -> "Sheet":
        """Drops the last rows while each is one remark, such as a source or a comment."""
        stop = len(self)
        while stop > 1:
            first, *others = (cell for cell in self.row(stop - 1) if cell)
            if is_number(first) or any(map(is_number, others)):
                break
            if others and not first.startswith("#"):
                break
            stop -= 1
        return self.rows(0, stop)

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {cause}")

    def numbers(self, columns: Sequence[int], titles: Sequence[str]) -> Floats:
        """(rows, columns) finite numbers. A message calls each column by its title."""
        text = pl.concat([self.column(column) for column in columns])
        parsed = text.cast(pl.Float64, strict=False)
        if parsed.has_nulls():
            self._refuse_ambiguous_marks(text)
            plain = text.str.replace_many([",", "−"], [".", "-"])
            parsed = plain.cast(pl.Float64, strict=False)
        values: Floats = parsed.to_numpy().reshape(len(columns), len(self)).T
        bad = ~np.isfinite(values)
        if bad.any():
            row, place = map(int, np.unravel_index(bad.argmax(), bad.shape))
            cell = self.column(columns[place])[row]
            cause = f"is {shown(cell)}, which is not a finite number" if cell else "is empty"
            raise self.error(row, f"{titles[place]} {cause}")
        return values

    def _refuse_ambiguous_marks(self, text: pl.Series) -> None:
        """1,234 is a decimal only where other cells show that the comma is the decimal mark."""
        doubtful = text.str.contains(_MAYBE_THOUSANDS)
        if not doubtful.any():
            return
        commas, points = (text.str.contains(f"^[^.,]*[{mark}][^.,]*$") for mark in ",.")
        if not (commas & ~doubtful).any():
            doubtful &= commas
        elif not (points & ~doubtful).any():
            doubtful &= points
        if doubtful.any():
            place = doubtful.arg_true()[0]
            cell = text[place]
            raise self.error(
                place % len(self),
                f"{shown(cell)} may mean {re.sub('[.,]', '', cell)} or {cell.replace(',', '.')}; "
                "write numbers with a decimal point and no thousands separator",
            )


def read_sheet(path: Path) -> Sheet:
    text = read_text(path)
    return parse_sheet(path, text, find_separator(text))


def find_separator(text: str) -> str:
    """The first separator that most rows have. The last rows vote, as titles come first."""
    sample = re.sub(r'"[^"\n]*"', "q", text.rstrip()[-_SAMPLE_CHARACTERS:])
    rows = [row.strip() for row in sample.split("\n") if row.strip(" \t,;")][-100:]
    votes = {mark: sum(bool(seen.search(r)) for r in rows) for mark, seen in _SEPARATORS.items()}
    most = max(votes.values())
    return next(mark for mark, count in votes.items() if 2 * count >= most)


def parse_sheet(path: Path, text: str, separator: str) -> Sheet:
    """Splits `text` into cells. A space as the separator stands for any run of blanks."""
    lines = pl.Series([text]).str.split("\n").explode()
    if separator == " ":
        lines = lines.str.strip_chars().str.replace_all(r"[ \t]{2,}|\t", " ")
    elif ' "' in text or '" ' in text:
        mark = f"[{separator}]"
        lines = lines.str.replace_all(f'(^|{mark}) +"', '$1"')
        lines = lines.str.replace_all(f'" +({mark}|$)', '"$1')
    width = 1 + int(lines.str.count_matches(separator, literal=True).to_numpy().max())
    if width * len(lines) > MAX_CELLS:
        raise InputError(
            f"{path}: {len(lines):,} lines of up to {width:,} cells; the limit is {MAX_CELLS:,}"
        )
    cells = _split(path, lines, separator, width)
    starts = np.arange(1, cells.height + 1)
    if '"' in text:
        breaks = sum(c.str.count_matches("\n", literal=True).fill_null(0).to_numpy() for c in cells)
        starts += np.cumsum(breaks, dtype=np.int64) - breaks
    cells = cells.select(pl.all().str.strip_chars().fill_null(""))
    used = Sheet(path, cells, starts).filled().sum(axis=1) > 0
    if not used.any():
        raise InputError(f"{path}: the file is empty")
    if not used.all():
        cells, starts = cells.filter(used), starts[used]
    return Sheet(path, cells, starts).without_empty_columns()


def _split(path: Path, lines: pl.Series, separator: str, width: int) -> pl.DataFrame:
    # A header of our own sets the width, whatever the file's first line holds.
    header = separator.join(f"c{column}" for column in range(width))
    text = pl.concat([pl.Series([header]), lines]).str.join("\n").cast(pl.Binary).item()
    try:
        return pl.read_csv(text, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        cell = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
        broken = (~lines.str.contains(f"^{cell}(?:[{separator}]{cell})*$")).arg_true()
        place = f"{path}, line {broken[0] + 1}" if len(broken) else path
        raise InputError(f"{place}: a quotation mark does not enclose a whole cell") from None


@dataclass(frozen=True, eq=False)
class Matrix:
    values: Floats
    """(n, n), finite. Where both rows and columns are labelled, rows are in the columns' order."""
    names: tuple[str, ...] | None

    @property
    def reading(self) -> str:
        size = len(self.values)
        return f"a {size} × {size} matrix {'with' if self.names else 'without'} labels"


def read_matrix(path: Path) -> Matrix:
    """A square table of numbers, with or without a header row and a column of labels."""
    sheet = _without_titles(read_sheet(path).without_footnotes())
    has_header, has_labels = _find_labels(sheet)
    body = sheet.rows(int(has_header))
    columns = range(int(has_labels), sheet.width)
    if not len(body) or not columns:
        raise InputError(f"{path}: the file holds no numbers")
    across = down = None
    if has_header:
        top = sheet.row(0)
        # R writes no cell above the labels.
        across = top[:-1] if has_labels and not top[-1] else top[columns.start :]
        _refuse_unclear_labels(sheet, across, [0] * len(across))
    if has_labels:
        down = body.column(0).to_list()
        _refuse_unclear_labels(body, down, range(len(body)))
    titles = [f"column {name}" for name in across or range(1, len(columns) + 1)]
    values = body.numbers(columns, titles)
    # Rows that are merely numbered, as pandas and R number them, have no names to match.
    if across and down and (sorted(across) == sorted(down) or not _is_counting(down)):
        values = values[_rows_by_name(body, down, across)]
    if len(values) != len(columns):
        raise InputError(f"{path}: the matrix is {len(values)} × {len(columns)}; it must be square")
    names = across or down
    return Matrix(np.array(values, order="C"), tuple(names) if names else None)


def _without_titles(sheet: Sheet) -> Sheet:
    """A title is text in a row that is shorter than a header, or that stands above one."""
    counts = sheet.filled().sum(axis=1)
    full = counts[len(sheet) // 2 :].max()
    start = 0
    while start < len(sheet) - 1:
        cells, below = ([cell for cell in sheet.row(r) if cell] for r in (start, start + 1))
        short = len(cells) < max(2, full - 1)
        if is_number(cells[0]) or not (short or not any(map(is_number, below))):
            break
        start += 1
    return sheet.rows(start).without_empty_columns()


def _find_labels(sheet: Sheet) -> tuple[bool, bool]:
    """Whether the first row, and the first column, are labels. Labels may be numbers."""
    corner, *top = sheet.row(0)
    side = sheet.column(0).to_list()[1:]
    has_header, has_labels = _are_words(top), _are_words(side)
    if top and not is_number(corner) and sorted(top) == sorted(set(side)):
        return True, True
    if has_header and not has_labels:
        return True, not corner or sheet.width == len(sheet)
    if not has_header and len(sheet) == sheet.width + 1:
        return _is_counting([corner, *top]), has_labels
    if not has_labels and sheet.width == len(sheet) + 1:
        return has_header, _is_counting([corner, *side])
    return has_header, has_labels


def _are_words(cells: list[str]) -> bool:
    words = [not is_number(cell) for cell in cells if cell]
    return 2 * sum(words) > len(words)


def _is_counting(cells: list[str]) -> bool:
    return any(cells == [str(first + n) for n in range(len(cells))] for first in (0, 1))


def _refuse_unclear_labels(sheet: Sheet, labels: list[str], rows: Sequence[int]) -> None:
    seen = set()
    for label, row in zip(labels, rows, strict=True):
        if not label:
            raise sheet.error(row, "a label is missing")
        if name_key(label) in seen:
            raise sheet.error(row, f"the label {shown(label)} appears twice")
        seen.add(name_key(label))


def _rows_by_name(body: Sheet, down: list[str], across: list[str]) -> list[int]:
    rows = {name_key(name): row for row, name in enumerate(down)}
    order = []
    for name in across:
        if name_key(name) not in rows:
            raise InputError(f"{body.path}: the column {shown(name)} has no row of that name")
        order.append(rows.pop(name_key(name)))
    if rows:
        row = min(rows.values())
        raise body.error(row, f"the row {shown(down[row])} has no column of that name")
    return order
