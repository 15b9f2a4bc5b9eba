"""MovieLens: a user is an agent, a genre is an arm, and a rating r is the loss (5.5 − r)/5.

The agents are the users who rated every genre, in order of id. The ratings are streamed twice,
a block at a time: once to find those users, and once to collect their ratings.
"""

import codecs
import csv
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.contents import MAX_FILE_BYTES, stamp, unreadable
from fedftrl.base.errors import InputError, shown
from fedftrl.base.limits import MAX_AGENTS
from fedftrl.base.tables import Sheet, as_sheet, headed
from fedftrl.environments.environment import DataSizes
from fedftrl.environments.recorded import Ratings, starts_of

UNLISTED = "(no genres listed)"

# MovieLens 100K flags these, in this order. It calls the first "unknown".
_FLAGGED_GENRES = (
    *(UNLISTED, "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery"),
    *("Romance", "Sci-Fi", "Thriller", "War", "Western"),
)
_OLD_FORMS = {
    ".dat": ("id::title::genres", "^(.*?) *::.*::(.*)$"),
    ".item": ("id|title|…, then 19 flags of 0 or 1", r"^(.*?) *\|.*\|([01](?:\|[01]){18})$"),
}
_RATING_COLUMNS = ("userId", "movieId", "rating", "timestamp")
_MAX_GENRES = 63  # a set of genres is the bits of one integer
_BLOCK_BYTES = 16_000_000
_LINE_BYTES = 10_000


# The files of movies and of ratings, and the separator of the ratings. Only commas have a header.
_LAYOUTS = {
    "movies.csv": ("ratings.csv", b","),
    "movies.dat": ("ratings.dat", b"::"),
    "u.item": ("u.data", b"\t"),
}


@dataclass(frozen=True)
class MovieLens:
    path: Path
    """The folder or the zip, as GroupLens ships it."""
    unlisted: bool = False
    """Whether "(no genres listed)" counts as a genre."""

    def sizes(self) -> DataSizes:
        ratings, files = self._ratings(), " and ".join(_layout(self.path)[:2])
        arms, agents = len(ratings.arm_names), len(ratings.users)
        reading = f"MovieLens, from {files}: {agents:,} users rated all {arms} genres"
        return DataSizes(arms, agents, ratings.users, origin=str(self.path), reading=reading)

    def build(self, order: Ints, rounds: int, seed: int) -> Ratings:
        ratings = self._ratings()
        starts, counts = ratings.starts[order], ratings.counts[order]
        users = tuple(ratings.users[place] for place in order)
        return Ratings(users, ratings.arm_names, ratings.losses, starts, counts, rounds)

    def files(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        return [self.path / name for name in _layout(self.path)[:2]]

    def _ratings(self) -> Ratings:
        return _read(self.path, self.unlisted, tuple(map(stamp, self.files())))


@lru_cache(maxsize=2)
def _read(path: Path, unlisted: bool, version: object) -> Ratings:
    genres, movies = _read_movies(path, unlisted)
    users = _users_of_every_genre(path, movies, len(genres))
    theirs = pl.col("userId").is_in(users.implode())
    ratings = pl.concat([block.filter(theirs) for block in _rating_blocks(path, movies)])
    ratings = ratings.sort("userId", "timestamp", "movieId", "rating")
    agents = np.searchsorted(users.to_numpy(), ratings["userId"].to_numpy())
    losses = (5.5 - ratings["rating"].to_numpy()) / 5
    sets = ratings["genres"].to_numpy()
    in_genre: list[Bools] = [sets & (1 << arm) != 0 for arm in range(len(genres))]
    counts = np.stack([np.bincount(agents[rows]) for rows in in_genre])
    by_genre = np.concatenate([losses[rows] for rows in in_genre])
    return Ratings(tuple(map(str, users)), genres, by_genre, starts_of(counts).T, counts.T)


def _users_of_every_genre(path: Path, movies: pl.DataFrame, genres: int) -> pl.Series:
    rated = pl.col("genres").bitwise_or()
    blocks = [block.group_by("userId").agg(rated) for block in _rating_blocks(path, movies)]
    if not blocks:
        raise InputError(f"{path / _layout(path)[1]}: there are no ratings")
    seen = pl.concat(blocks).group_by("userId").agg(rated)
    users = seen.filter(pl.col("genres") == 2**genres - 1)["userId"].sort()
    if users.is_empty():
        most = np.bitwise_count(seen["genres"].to_numpy()).max()
        raise InputError(
            f"{path}: no user rated all {genres} genres (the most is {most}), "
            "so there are no agents"
        )
    if len(users) > MAX_AGENTS:
        raise InputError(
            f"{path}: {len(users):,} users rated every genre; the limit is {MAX_AGENTS:,} agents"
        )
    return users


def _read_movies(path: Path, unlisted: bool) -> tuple[tuple[str, ...], pl.DataFrame]:
    """The genres in alphabetical order, and each movie's set of them."""
    file = path / _layout(path)[0]
    with _open(path, file.name) as source:
        body, ids, listed = _movies(file, source.read(MAX_FILE_BYTES))
    movies = ids.cast(pl.Int64, strict=False)
    if (row := (movies.is_null() | ~movies.is_first_distinct()).index_of(True)) is not None:
        if movies[row] is None:
            raise body.error(row, f"movieId is {shown(ids[row])}, not a whole number")
        raise body.error(row, f"movie {movies[row]} is listed twice")
    labels = [{label.strip() for label in own} for own in listed]
    genres = sorted(set().union(*labels) - ({""} if unlisted else {"", UNLISTED}))
    if not 2 <= len(genres) <= _MAX_GENRES:
        raise InputError(f"{file}: there must be 2 to {_MAX_GENRES} genres, not {len(genres)}")
    bits = {genre: 1 << arm for arm, genre in enumerate(genres)}
    sets = [sum(bits.get(label, 0) for label in own) for own in labels]
    return tuple(genres), pl.DataFrame({"movieId": movies, "genres": sets})


def _movies(file: Path, data: bytes) -> tuple[Sheet, pl.Series, list[Iterable[str]]]:
    """The rows, and each one's id and genres."""
    if file.suffix == ".csv":
        body = (table := headed(as_sheet(file, data), ["movieId", "genres"])).body
        ids, genres = (body.column(table.column(name)) for name in ("movieId", "genres"))
        return body, ids, genres.str.split("|").to_list()
    # The titles are in Latin-1, and are not used.
    lines = pl.DataFrame({"text": data.decode("utf-8-sig", "replace").split("\n")})
    body = Sheet(file, lines.select(pl.all().str.strip_chars()), np.arange(len(lines)) + 1, "")
    body, (form, pattern) = body.without_empty_rows(), _OLD_FORMS[file.suffix]
    ids, genres = (body.column(0).str.extract(pattern, group) for group in (1, 2))
    body.refuse(ids.is_null(), f"expected {form}")
    cells = genres.str.split("|").to_list()
    flagged = file.suffix == ".item"
    return body, ids, [compress(_FLAGGED_GENRES, map(int, c)) if flagged else c for c in cells]


def _rating_blocks(path: Path, movies: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Checked ratings, each with its movie's genres."""
    listing, name, separator = _layout(path)
    file = path / name
    with _open(path, name) as source:
        header, line = list(_RATING_COLUMNS), 1
        if separator == b",":
            header = next(csv.reader([source.readline(_LINE_BYTES).decode("utf-8-sig")]), [])
            line = 2
        headings = [cell.strip().lower() for cell in header]
        if lacking := [name for name in _RATING_COLUMNS if name.lower() not in headings]:
            cure = f"the header must name {', '.join(_RATING_COLUMNS)}, with commas between"
            raise InputError(f"{file}, line 1: there is no column {lacking[0]}; {cure}")
        columns = [headings.index(name.lower()) for name in _RATING_COLUMNS]
        # One column more than the header has, to notice rows that are too long.
        numbered = ",".join(map(str, range(len(header) + 1))).encode() + b"\n"
        wanted = dict(zip([*_RATING_COLUMNS, "surplus"], [*columns, len(header)], strict=True))
        while block := source.read(_BLOCK_BYTES) + source.readline(_LINE_BYTES):
            block = block.removeprefix(codecs.BOM_UTF8).replace(separator, b",")
            cells = pl.read_csv(numbered + block, infer_schema=False, truncate_ragged_lines=True)
            cells = cells.select(pl.nth(column).alias(name) for name, column in wanted.items())
            ratings = _checked(file, cells.with_row_index("line", line), movies, listing)
            line += cells.height
            if ratings.height:
                yield ratings


def _checked(file: Path, cells: pl.DataFrame, movies: pl.DataFrame, listing: str) -> pl.DataFrame:
    types = dict.fromkeys(_RATING_COLUMNS, pl.Int64) | {"rating": pl.Float64}
    parsed = [pl.col(name).cast(kind, strict=False) for name, kind in types.items()]
    ratings = cells.select(parsed)
    if any(column.has_nulls() for column in ratings):
        cells = cells.with_columns(pl.exclude("line").str.strip_chars().replace("", None))
        cells = cells.filter(pl.any_horizontal(pl.exclude("line").is_not_null()))
        ratings = cells.select(parsed)
    ratings = ratings.join(movies, on="movieId", how="left", maintain_order="left")
    stars = ratings["rating"].is_between(0.5, 5).fill_null(False)
    for bad, column, cause in (
        (cells["surplus"].is_not_null(), "surplus", "{} is in a column that has no heading"),
        (ratings["userId"].is_null(), "userId", "userId is {}, not a whole number"),
        (ratings["movieId"].is_null(), "movieId", "movieId is {}, not a whole number"),
        (~stars, "rating", "the rating is {}, not a number from 0.5 to 5"),
        (ratings["timestamp"].is_null(), "timestamp", "timestamp is {}, not a whole number"),
        (ratings["genres"].is_null(), "movieId", f"movie {{}} is not in {listing}"),
    ):
        if bad.any():
            row = cells.row(bad.arg_true()[0], named=True)
            found = shown(row[column]) if row[column] else "empty"
            raise InputError(f"{file}, line {row['line']}: {cause.format(found)}")
    return ratings


def _layout(path: Path) -> tuple[str, str, bytes]:
    with _blamed(path, ""), ExitStack() as stack:
        names = {file.name for file in _members(path, stack)}
    movies = max(_LAYOUTS, key=lambda own: len({own, _LAYOUTS[own][0]} & names))
    if not {movies, _LAYOUTS[movies][0]} & names:
        pairs = ", or ".join(f"{own} and {ratings}" for own, (ratings, _) in _LAYOUTS.items())
        raise InputError(f"{path}: a MovieLens folder or zip holds {pairs}; this has none of them")
    return movies, *_LAYOUTS[movies]


def _members(path: Path, stack: ExitStack) -> Sequence[Path | zipfile.Path]:
    if path.is_dir():
        return list(path.iterdir())
    archive = stack.enter_context(zipfile.ZipFile(path))
    if any(info.flag_bits & 1 for info in archive.infolist()):
        raise InputError(f"{path}: the zip has a password; unpack it first")
    return [zipfile.Path(archive, name) for name in archive.namelist()]


@contextmanager
def _open(path: Path, name: str) -> Iterator[IO[bytes]]:
    with _blamed(path, name), ExitStack() as stack:
        found = [file for file in _members(path, stack) if file.name == name]
        if len(found) != 1:
            raise InputError(f"{path}: this must hold one {name}, but has {len(found)}")
        yield stack.enter_context(found[0].open("rb"))


@contextmanager
def _blamed(path: Path, name: str) -> Iterator[None]:
    """Whatever goes wrong in reading becomes one line."""
    try:
        yield
    except OSError as error:
        raise unreadable(path / name, error) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError):
        raise InputError(f"{path}: this is neither a MovieLens folder nor a whole zip") from None
    except UnicodeDecodeError:
        raise InputError(f"{path / name}: this is not UTF-8 text; save it as UTF-8") from None
    except (csv.Error, pl.exceptions.ComputeError):
        raise InputError(
            f"{path / name}: this is not valid CSV in UTF-8; look for a stray quotation mark"
        ) from None
