"""The one reader of tables, as people and spreadsheets save them.

A file becomes a `Sheet` of text cells that remember their lines, and `headed` finds its header.
"""

import io
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from fedftrl.base.arrays import Bools, Floats, Ints
from fedftrl.base.contents import NPY, PARQUET, as_array, as_text, read_bytes, refuse_unless_room
from fedftrl.base.errors import InputError, shown, some
from fedftrl.base.limits import MAX_ARMS, MAX_ROUNDS
from fedftrl.base.names import GAPS_AMONG_NUMBERS, TRUTHS, is_number, name_key

MAX_CELLS = 60_000_000
MAX_COLUMNS = 2 * MAX_ARMS

# In order of precedence: a file with semicolons has commas too, as its decimal marks.
_SEPARATORS = {
    "\t": re.compile(r"[^,;\s] *\t+ *[^,;\s]"),
    ";": re.compile(";"),
    ",": re.compile(r"^(?![-+\d.,eE]*\d(?: +[-+\d.,eE]*\d)+$).*,"),
    "|": re.compile(r"\|"),
    " ": re.compile(" "),
}
_SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_BYTES_A_CELL, _BYTES_A_CHARACTER = 60, 6  # at the peak of reading, as measured
_MEANT_AS_NUMBER = (
    r"(?i)^([-+−]?[\d.,]+(e[-+]?\d+)?\D*|[-–—?]+|#.*|n/?a|nan|null|-?inf|true|false)$"
)
_SAMPLE_CHARACTERS, _HEAD_ROWS = 100_000, 50
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?( [a-z ]+| ?[:(].*)?|sum|mean|average):?")
_ARFF = r"(?im)^[ \t]*@(relation|attribute)[ \t]"
_LIBSVM = r"\A(?:(?:#.*|[-+\d.,]* *)\n)*+[-+\d.,e]+([ \t]+\w+:[-+\d.eE]+)+\s"
_DATE = r"(?:^|\s)(\w+[-/. ]+\w+[-/., ]+\d+)(?:$|[T ,])"
_ORDERS = "%Y %m %d", "%d %m %Y", "%d %B %Y", "%B %d %Y", "%m %d %Y"
_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def _natural(name: str) -> tuple[float, list[str | tuple[int, str]], str]:
    """A sort key that orders numbers by value, and puts "arm 2" before "arm 10"."""
    value = float(name) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", name) else np.inf
    pieces = re.split("0*([0-9]+)", name)
    return value, [(len(p), p) if place % 2 else p for place, p in enumerate(pieces)], name


def is_counting(cells: list[str]) -> bool:
    return any(all(cell == str(n) for n, cell in enumerate(cells, first)) for first in (0, 1))


def are_gaps(cells: pl.Series, spellings: list[str] = GAPS_AMONG_NUMBERS) -> pl.Series:
    return cells.str.to_lowercase().is_in(spellings)


def are_rounds(numbers: Floats) -> Bools:
    whole: Bools = numbers == np.floor(numbers)
    return whole & (numbers >= 1) & (numbers <= MAX_ROUNDS)


@dataclass(frozen=True, eq=False)
class Sheet:
    """The rows of a file that hold something. Cells are unpadded text; an empty one is ""."""

    path: Path
    cells: pl.DataFrame
    lines: Ints
    """(rows,): the line of the file on which each row starts, from 1."""
    form: str
    """How the file was read, for messages, as in "split at commas"."""
    unit: str = "line"
    trimmed: bool = False
    """Whether empty columns were dropped."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def width(self) -> int:
        return self.cells.width

    def row(self, row: int) -> list[str]:
        return list(self.cells.row(row))

    def head(self) -> list[list[str]]:
        """The rows among which a header is looked for."""
        return [list(row) for row in self.cells.head(_HEAD_ROWS).rows()]

    def column(self, column: int) -> pl.Series:
        return self.cells.to_series(column)

    def filled(self) -> Bools:
        """(rows, columns): which cells hold something."""
        return np.stack([(column != "").to_numpy() for column in self.cells], axis=1)

    def rows(self, start: int, stop: int | None = None) -> "Sheet":
        return replace(self, cells=self.cells[start:stop], lines=self.lines[start:stop])

    def without_empty_columns(self) -> "Sheet":
        used = pl.DataFrame([column for column in self.cells if (column != "").any()])
        return replace(self, cells=used, trimmed=self.trimmed or used.width < self.width)

    def take(self, rows: Sequence[int] | Ints) -> "Sheet":
        return replace(self, cells=self.cells[rows], lines=self.lines[rows])

    def where(self, kept: Bools | pl.Series) -> "Sheet":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def without_empty_rows(self) -> "Sheet":
        used = self.filled().sum(axis=1) > 0
        if not used.any():
            raise InputError(f"{self.path}: the file is empty")
        return self.where(used)

    def without_footnotes(self) -> "Sheet":
        """Drop trailing rows that hold only a remark, such as a source or a comment."""
        stop = len(self)
        while stop > 1:
            first, *others = (cell for cell in self.row(stop - 1) if cell)
            if is_number(first) or any(map(is_number, others)):
                break
            if others and not first.startswith("#"):
                break
            stop -= 1
        return self.rows(0, stop)

    def without_totals(self) -> "Sheet":
        """Drop trailing rows that start with a word like Total, unless their words occur above."""
        cells = [cell for cell in self.row(-1) if cell] if len(self) > 1 else []
        if not (cells and _TOTAL.fullmatch(cells[0])):
            return self
        above, words = self.rows(0, -1), [c for c in cells if c.strip("-") and not is_number(c)]
        return self if any(c.is_in(words).any() for c in above.cells) else above.without_totals()

    def without_units(self) -> "Sheet":
        """Drops a first row of units: dashes, words in brackets, or words above numbers."""
        if len(self) < 2 or any(map(is_number, self.row(0))):
            return self
        cells = [column for column in self.cells if column[0].strip("-")]
        if any(column[1:].is_in([own[0] for own in cells]).any() for column in cells[:2]):
            return self  # the row is an edge, since one of its nodes occurs again
        numeric = [column.str.contains(_MEANT_AS_NUMBER) for column in cells]
        units = sum(not own[0] and own[1:].all() for own in numeric)
        bracketed = all(own[0][0] in "([" and own[1][:1] != own[0][0] for own in cells)
        return self.rows(1) if bracketed or units >= min(2, len(cells)) else self

    def columns_of_words(self) -> list[int]:
        """The columns in which no cell looks like a number, even a mistyped or missing one."""
        maybe = [column for column, cell in enumerate(self.row(0)) if not is_number(cell)]
        used = [column for column in maybe if (self.column(column) != "").any()]
        return [c for c in used if not self.column(c).str.contains(_MEANT_AS_NUMBER).any()]

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}" if self.lines[row] else "the header"

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, {self.place(row)}: {cause}")

    def refuse(self, bad: Bools | pl.Series, cause: str, column: int = 0) -> None:
        """Raise for the first bad row. In `cause`, {} stands for its cell in that column."""
        if bad.any():
            row = int(np.argmax(np.asarray(bad)))
            raise self.error(row, cause.replace("{}", shown(self.column(column)[row])))

    def outcomes(self, column: int, title: str) -> Floats:
        """(rows,) numbers, with 1 for true, 0 for false and NaN for a gap."""
        cells = self.column(column)
        digits = cells.str.to_lowercase().replace_strict(
            TRUTHS | {"y": "1", "n": "0"}, default=cells
        )
        return replace(self, cells=digits.to_frame()).numbers([0], [title], gaps=True)[:, 0]

    def numbers(self, columns: Sequence[int], titles: Sequence[str], gaps: bool = False) -> Floats:
        """(rows, columns) finite numbers, or NaN for any `gaps`. A message calls each column by its
        title."""
        text = pl.concat([self.column(column) for column in columns])
        text = text.set(are_gaps(text), None) if gaps else text
        parsed = text.cast(pl.Float64, strict=False)
        if parsed.null_count() > text.null_count():
            self._refuse_ambiguous_marks(text)
            plain = text.str.replace_many([",", "−"], [".", "-"])
            parsed = plain.cast(pl.Float64, strict=False)
        values: Floats = parsed.to_numpy().reshape(len(columns), len(self)).T
        bad = ~np.isfinite(values) & text.is_not_null().to_numpy().reshape(len(columns), -1).T
        if bad.any():
            row, place = map(int, np.unravel_index(bad.argmax(), bad.shape))
            cell = self.column(columns[place])[row]
            cause = f"is {shown(cell)}, which is not a finite number" if cell else "is empty"
            raise self.error(row, f"{titles[place]} {cause}")
        return values

    def rounds(self, column: int, title: str) -> Ints:
        rounds = self.numbers([column], [title])[:, 0]
        self.refuse(rounds == 0, "rounds count from 1, but this is round 0; add 1 to each")
        cause = f"{title} {{}} is not a whole number from 1 to {MAX_ROUNDS:,}"
        self.refuse(~are_rounds(rounds), cause, column)
        return rounds.astype(np.int64)

    def days(self, column: int, title: str) -> Floats:
        """Each row's number or day. Dates such as 01/02/2024 are taken only if the rows have one
        order whichever number is the month."""
        cells = self.column(column)
        if not cells.str.contains(r"\d[-/ :]\w|\d\.\d+\.\d|[a-zA-Z]{3}").any():
            return self.numbers([column], [title])[:, 0]
        dates = cells.str.extract(_DATE).str.replace_all(r"[-/., ]+", " ")
        dotted = cells.str.contains(r"^\d+\.").all()  # 1.03.2026 is always in March
        orders = _ORDERS[:-1] if dotted else _ORDERS
        readings = [dates.str.to_date(order, strict=False).cast(pl.Int32) for order in orders]
        best, *others = sorted(readings, key=pl.Series.null_count)
        cause = f"{title} is {{}}; write a number, or a date as 2024-01-31"
        self.refuse(best.is_null(), cause, column)
        for other in (other for other in others if not other.has_nulls()):
            self.refuse(other.rank("dense") != best.rank("dense"), cause, column)
        return best.to_numpy().astype(np.float64)

    def names(
        self, column: int, noun: str, limit: int, key: Callable[[str], Hashable] = name_key
    ) -> tuple[tuple[str, ...], Ints]:
        """The sorted distinct names, each in its commonest spelling, and each row's index."""
        cells = self.column(column)
        self.refuse(cells == "", f"the {noun} is empty")
        counts = cells.rename("name").value_counts()
        spellings = counts.sort("count", "name")["name"].to_list()
        names = {key(spelling): spelling for spelling in spellings[-10 * limit :]}
        if len(names) > limit or len(spellings) > 10 * limit:
            raise InputError(
                f"{self.path}: there are {len(counts):,} {noun}s; the limit is {limit:,}"
            )
        ordered = sorted(names.values(), key=lambda name: _natural(name_key(name)))
        places = {key(name): place for place, name in enumerate(ordered)}
        rows = cells.replace_strict(spellings, [places[key(name)] for name in spellings])
        return tuple(ordered), rows.to_numpy().astype(np.int64)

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


@dataclass(frozen=True, eq=False)
class Headed:
    """A table with a header, less its titles, units, totals and footnotes."""

    header: Sheet
    body: Sheet
    columns: dict[str, int]
    """By the `name_key` of each heading, in the file's order."""

    def heading(self, column: int) -> str:
        return self.header.row(0)[column]

    def listed(self, columns: Sequence[int] = ()) -> str:
        return some([shown(self.header.column(c)[0]) for c in columns or self.columns.values()], 30)

    def column(self, heading: str, key: str = "") -> int:
        """`key` is the one under `[environment]` that names the column, if any does."""
        if _heading(heading) not in self.columns:
            cause = f"there is no column {shown(heading)} among {self.listed()}"
            raise self.error(f"{cause}; name one with environment.{key}" if key else cause)
        return self.columns[_heading(heading)]

    def error(self, cause: str) -> InputError:
        return self.header.error(0, cause)


def find_header(sheet: Sheet, headings: Sequence[str]) -> int | None:
    """The first row that has all of `headings`. With none, the first that is not a title."""
    rows = [set(map(_heading, cells)) - {""} for cells in sheet.head()]
    wanted = set(map(_heading, headings))
    least = 0 if wanted else min(2, max(map(len, rows)))
    return next((row for row, own in enumerate(rows) if wanted <= own and len(own) >= least), None)


def headed(sheet: Sheet, headings: Sequence[str] = ()) -> Headed:
    """The table under the first row that has all of `headings`."""
    start = find_header(sheet, headings)
    if start is None:
        row = find_header(sheet, ()) or 0
        found = shown(", ".join(cell for cell in sheet.row(row) if cell))
        wanted = ("columns " if len(headings) > 1 else "column ") + " and ".join(headings)
        raise sheet.error(row, f"expected a header with the {wanted}, but found {found}")
    sheet = sheet.rows(start)
    if sheet.width > 1:
        sheet = sheet.without_footnotes()
    sheet = sheet.without_totals().without_empty_columns()
    columns: dict[str, int] = {}
    for column, cell in enumerate(sheet.row(0)):
        if cell and columns.setdefault(_heading(cell), column) != column:
            raise sheet.error(0, f"the column {shown(cell)} appears twice")
        if column and not cell:  # the first may hold the row numbers that pandas and R write
            sheet.refuse(
                sheet.column(column) != "", "{} is in a column that has no heading", column
            )
    if len(sheet) == 1:
        raise sheet.error(0, "there are no rows below the header")
    return Headed(sheet.rows(0, 1), sheet.rows(1).without_units(), columns)


def _heading(cell: str) -> str:
    """NumPy writes a header as a comment."""
    return name_key(cell.removeprefix("#")) or cell


def read_sheet(path: Path) -> Sheet:
    return as_sheet(path, read_bytes(path))


def as_sheet(path: Path, data: bytes) -> Sheet:
    if data.startswith(PARQUET):
        return _from_parquet(path, data)
    if data.startswith(NPY):
        array = as_array(path, data, (2,), "rows × columns")
        _refuse_too_large(path, len(array), array.shape[1], len(data))
        cells = pl.DataFrame(array, orient="row").cast(pl.String)
        return Sheet(path, cells, np.arange(1, len(array) + 1), "in NumPy's format", "row")
    text = as_text(path, data)
    for name, pattern in ("an ARFF file", _ARFF), ("a LIBSVM file", _LIBSVM):
        if re.search(pattern, text[:_SAMPLE_CHARACTERS]):
            raise InputError(f"{path}: this is {name}; save it as CSV, with a header")
    return parse_sheet(path, text, _separator(path, text))


def _from_parquet(path: Path, data: bytes) -> Sheet:
    try:
        table = pl.scan_parquet(io.BytesIO(data)).select(pl.exclude("^__index_level_.*$"))
        names = table.collect_schema().names()
        _refuse_too_large(path, table.select(pl.len()).collect().item(), len(names), len(data))
        body = table.select(pl.all().cast(pl.String).str.strip_chars().fill_null("")).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError(
            f"{path}: this Parquet file is damaged, or has a column of neither text nor numbers"
        ) from None
    cells = pl.concat([pl.DataFrame({name: [name] for name in names}), body])
    return Sheet(path, cells, np.arange(cells.height), "in Parquet", "row").without_empty_rows()


def separators(text: str) -> list[str]:
    """The likely separators, best first. The last rows decide, since titles come at the top."""
    sample = re.sub(r'"[^"\n]*"', "q", text[-2 * _SAMPLE_CHARACTERS :].rstrip() or text.rstrip())
    rows = [row.strip() for row in sample[-_SAMPLE_CHARACTERS:].split("\n") if row.strip(" \t,;")]
    votes = {m: sum(bool(seen.search(r)) for r in rows[-100:]) for m, seen in _SEPARATORS.items()}
    most = max(votes.values())
    return [mark for mark, count in votes.items() if 2 * count >= most]


def _separator(path: Path, text: str) -> str:
    """The likeliest, unless it stands inside the cells of another that splits all rows alike."""
    usual, *others = separators(text)
    rival = next((mark for mark in others if mark in ",|"), "")
    rows = re.sub(r'"[^"]*"', "q", text[:_SAMPLE_CHARACTERS]).split("\n")[:-1]
    own = [row for row in rows if usual in row and row.strip(" ,;|")]
    if usual == "\t" or not rival or len({row.count(rival) for row in own}) != 1:
        return usual
    if all(is_number(cell) for cell in own[-1].split(usual) if rival in cell):
        return usual  # any commas are decimal
    alike = [row for row in rows if row.count(rival) == own[0].count(rival)]
    if len({row.count(usual) for row in alike}) > 1:
        return rival
    # Both split every row alike, the header too. Punctuation has a space after it.
    tight = [mark for mark in (usual, rival) if re.search(rf"[{mark}]\S", "\n".join(own))]
    if len(tight) != 1:
        raise InputError(
            f"{path}: this may be split at {_SEPARATOR_NAMES[usual]} or at "
            f"{_SEPARATOR_NAMES[rival]}; put quotation marks around the cells that hold either"
        )
    return tight[0]


def parse_sheet(path: Path, text: str, separator: str) -> Sheet:
    """Splits `text` into cells. A space as the separator stands for any run of blanks."""
    _refuse_too_large(path, text.count("\n") + 1, 1, len(text))
    lines = pl.Series(text.split("\n"))  # Polars's own split reserves 20 bytes a character
    if separator == " ":
        lines = lines.str.strip_chars().str.replace_all(r"[ \t]{2,}|\t", " ")
    elif ' "' in text or '" ' in text:
        mark = f"[{separator}]"
        lines = lines.str.replace_all(f'(^|{mark}) +"', '$1"')
        lines = lines.str.replace_all(f'" +({mark}|$)', '"$1')
    width = 1 + int(lines.str.count_matches(separator, literal=True).to_numpy().max())
    _refuse_too_large(path, len(lines), width, len(text))
    cells = _split(path, lines, separator, width)
    starts = np.arange(1, cells.height + 1)
    if '"' in text:
        breaks = sum(c.str.count_matches("\n", literal=True).fill_null(0).to_numpy() for c in cells)
        starts += np.cumsum(breaks, dtype=np.int64) - breaks
    cells = cells.select(pl.all().str.strip_chars().fill_null(""))
    sheet = Sheet(path, cells, starts, f"split at {_SEPARATOR_NAMES[separator]}")
    return sheet.without_empty_rows().without_empty_columns()


def _refuse_too_large(path: Path, rows: int, width: int, characters: int) -> None:
    if width * rows > MAX_CELLS:
        raise InputError(
            f"{path}: {rows:,} lines of up to {width:,} cells; the limit is {MAX_CELLS:,}"
        )
    if width > MAX_COLUMNS:
        raise InputError(
            f"{path}: a line has {width:,} cells; the limit is {MAX_COLUMNS:,} columns, "
            f"and {MAX_ARMS:,} arms"
        )
    refuse_unless_room(path, _BYTES_A_CELL * (width + 2) * rows + _BYTES_A_CHARACTER * characters)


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
