"""`labelled`: a table of features and a class. The arms are the classes; a wrong one loses 1."""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fedftrl.base.arrays import Floats, Ints, Keys
from fedftrl.base.contents import refuse_unless_room, stamp
from fedftrl.base.draws import agent_keys, generator
from fedftrl.base.errors import InputError, quantity, reworded, shown, some
from fedftrl.base.features import Features
from fedftrl.base.limits import MAX_AGENTS, MAX_ARMS, MAX_FEATURES
from fedftrl.base.names import GAPS, GAPS_AMONG_NUMBERS, is_number, value_key
from fedftrl.base.tables import Headed, are_gaps, find_header, headed, is_counting, read_sheet
from fedftrl.environments.environment import EVERYONE, Among, DataSizes, LossModel
from fedftrl.environments.traffic import Arrivals

_DEALS = ("even", "skewed")
_NUMBER = r"^[-+−]?[\d.,]+([eE][-+]?\d+)?$"
_AMOUNT = r"^[-+−]?\p{Sc}?\s?[\d.,]+\s?[^\d\s]*$"
_ID = re.compile(
    r"(?i:(.*[\W_])?(id|index|no|nr|number|key|row|sample)\W*|(user|customer|visitor|[pu])id"
    r"|unnamed: 0|#)|.*[a-z](Id|ID)"
)
_FEW = 20
_OUTLIERS = 0.001
"""The share of values clipped at each end of a feature, lest one outlier squeeze all the others."""


@dataclass(frozen=True)
class Labelled:
    path: Path
    label: str | None = None
    split: str = "even"
    ignore: list[str] = field(default_factory=list, hash=False)
    categories: list[str] = field(default_factory=list, hash=False)
    keep: list[str] = field(default_factory=list, hash=False)
    header: bool | None = None
    repeat: bool = False

    def sizes(self) -> DataSizes:
        rows = _read(self, stamp(self.path))
        agents = len(rows.agents) or None
        most = None if self.repeat or not agents else int(np.bincount(rows.owners).max())
        sizes = DataSizes(len(rows.classes), agents, rows.agents or None, most, str(self.path))
        dealt = None if self.repeat or agents else len(rows.labels)
        return replace(sizes, reading=rows.reading, rows=dealt, features=rows.features)

    def build(self, order: Ints, rounds: int, seed: int) -> LossModel:
        rows, dice = _read(self, stamp(self.path)), generator(seed, "deal")
        if len(rows.labels) < len(order):
            raise InputError(f"{self.path}: its rows are fewer than the {len(order):,} agents")
        shuffled = dice.permutation(len(rows.labels))
        if rows.agents:
            by_owner = shuffled[rows.owners[shuffled].argsort(kind="stable")]
            hands = np.split(by_owner, np.bincount(rows.owners).cumsum()[:-1])
        else:
            hands = np.array_split(shuffled, len(order))
        if self.split == "skewed":
            hands = _skewed(shuffled[rows.labels[shuffled].argsort(kind="stable")], hands, dice)
        return _Dealt(rows, [hands[place] for place in order], self.repeat, rounds, seed)


def _skewed(by_label: Ints, hands: list[Ints], dice: np.random.Generator) -> list[Ints]:
    """Deal again with label skew: each agent gets two shards of the rows sorted by class."""
    sizes = np.array([[len(hand) // 2, (len(hand) + 1) // 2] for hand in hands]).ravel()
    turns = dice.permutation(len(sizes))
    owners = np.repeat(turns // 2, sizes[turns])
    dealt = by_label[np.lexsort((dice.random(len(owners)), owners))]
    return np.split(dealt, sizes.cumsum()[1:-1:2])


class _Rows(NamedTuple):
    features: Features
    contexts: Floats
    classes: tuple[str, ...]
    labels: Ints
    agents: tuple[str, ...]
    owners: Ints
    reading: str


class _Dealt:
    def __init__(
        self, rows: _Rows, hands: list[Ints], repeat: bool, rounds: int, seed: int
    ) -> None:
        self._rows, self._hands, self._rounds, self._seed = rows, hands, rounds, seed
        self.arm_names = rows.classes
        self.quotas = None if repeat else np.array([len(hand) for hand in hands])

    def global_losses(self, among: Among = EVERYONE) -> Floats:
        hands = [self._hands[agent] for agent in np.arange(len(self._hands))[among]]
        labels, arms = self._rows.labels[np.concatenate(hands)], len(self.arm_names)
        wrong = 1 - np.bincount(labels, minlength=arms) / len(labels)
        return np.broadcast_to(wrong, (self._rounds, arms))

    def stream(self, agents: Ints) -> "_Hands":
        own, rows = np.concatenate([self._hands[agent] for agent in agents]), self._rows
        sizes = np.array([len(self._hands[agent]) for agent in agents])
        keys = agent_keys(self._seed, "row", agents) if self.quotas is None else None
        starts, arms = sizes.cumsum() - sizes, len(self.arm_names)
        return _Hands(rows.contexts[own], rows.labels[own], starts, sizes, keys, arms)


@dataclass(frozen=True)
class _Hands:
    """The rows of a block's agents, one agent's after another's."""

    table: Floats
    labels: Ints
    starts: Ints
    sizes: Ints
    keys: Keys | None
    """If given, each request draws a random row. Otherwise rows are used in order."""
    arms: int

    def contexts(self, arrivals: Arrivals) -> Floats:
        return self.table[self._rows(arrivals)]

    def expected(self, arrivals: Arrivals) -> Floats:
        wrong = self.labels[self._rows(arrivals), None] != np.arange(self.arms)
        return np.asarray(wrong, dtype=np.float64)

    def observe(self, t: int, arms: Ints, arrivals: Arrivals) -> Floats:
        return np.asarray(self.labels[self._rows(arrivals)] != arms, dtype=np.float64)

    def _rows(self, arrivals: Arrivals) -> Ints:
        starts, sizes = self.starts[arrivals.rows], self.sizes[arrivals.rows]
        if self.keys is None:
            return starts + (arrivals.rounds - 1) % sizes
        return starts + (arrivals.uniforms(self.keys) * sizes).astype(np.int64)


@lru_cache(maxsize=2)
def _read(keys: Labelled, version: object) -> _Rows:
    whole = _with_header(keys)
    owner = None if keys.split in _DEALS else whole.column(keys.split, "split")
    aside = {owner, *(whole.column(name, "ignore") for name in keys.ignore)}
    columns = [column for column in whole.columns.values() if column not in aside]
    target = whole.column(keys.label, "label") if keys.label else max(columns, default=0)
    cells = whole.body.column(target)
    body = whole.body.where(~are_gaps(cells, GAPS if _of_words(cells) else GAPS_AMONG_NUMBERS))
    table, label = replace(whole, body=body), shown(whole.heading(target))
    classes, labels = body.names(target, "label", MAX_ARMS, value_key)
    if not 2 <= len(classes) <= max(2, len(body) // 2):
        raise table.error(
            f"the column {label} has {quantity(len(classes), 'different value')} in {len(body):,} "
            "rows; name a column of classes with environment.label"
        )
    if len(columns := [column for column in columns if column != target]) > MAX_FEATURES:
        raise table.error(f"there are {len(columns):,} features; the limit is {MAX_FEATURES:,}")
    named = {table.column(name, "categories") for name in keys.categories}
    words = {column for column in columns if column in named or _of_words(body.column(column))}
    in_blocks = int(np.count_nonzero(np.diff(labels))) < max(len(classes), len(body) // _FEW)
    kept = {table.column(name, "keep") for name in keys.keep}
    ids = [c for c in columns if c not in kept and _tells_nothing(whole, c, c in words, in_blocks)]
    columns = [column for column in columns if column not in ids]
    left_out = f"; left out as ids or constants (see environment.keep): {table.listed(ids)}"
    if not columns:
        raise table.error(
            f"the table needs at least one feature beside {label}{left_out if ids else ''}"
        )
    declared, values = _features(table, columns, words)
    with reworded(f"{keys.path}: ", "; leave columns out with environment.ignore"):
        others = [table.heading(c) for c in table.columns.values() if c not in columns]
        features = Features(declared, others if table.heading(0) else [*others, "", "Unnamed: 0"])
    refuse_unless_room(keys.path, 24 * len(body) * features.width)
    agents, owners = ((), labels[:0]) if owner is None else body.names(owner, "agent", MAX_AGENTS)
    spelt = (body.column(target).filter(labels == n).unique().sort() for n in range(len(classes)))
    listed = some([" = ".join(map(shown, own[:3])) for own in spelt], 12)
    reading = (
        f"{len(body):,} rows; the label is {label}, with {len(classes):,} classes ({listed}); "
        f"{quantity(len(columns), 'feature')} ({table.listed(columns)}){left_out if ids else ''}"
    )
    if unlabelled := len(whole.body) - len(body):
        reading += f"; left out with no label: {quantity(unlabelled, 'row')}"
    contexts = features.many(values, len(body))
    return _Rows(features, contexts, classes, labels, agents, owners, reading)


def _with_header(keys: Labelled) -> Headed:
    """A first row may be data if it is mostly numbers, or its words occur again below. One such
    word is enough, unless another stands above numbers."""
    sheet, wanted = read_sheet(keys.path), [keys.label] if keys.label else []
    rows = sheet.rows(find_header(sheet, () if find_header(sheet, wanted) is None else wanted) or 0)
    if keys.header is False:
        own = pl.DataFrame({name: [f"c{n}"] for n, name in enumerate(rows.cells.columns, 1)})
        return headed(replace(rows, cells=own.vstack(rows.cells), lines=np.append(0, rows.lines)))
    first = [column for column in rows.cells if column[0]]
    words = [column for column in first if not is_number(column[0])]
    numbered = wanted or is_counting([column[0] for column in first[:-1]])
    again = sum((column[1:] == column[0]).any() for column in words)
    repeats = 2 * again > len(first) or (again and all(_of_words(own[1:]) for own in words))
    if keys.header is None and (repeats or (2 * len(words) <= len(first) and not numbered)):
        raise rows.error(
            0,
            "this looks like a row of data, and the table needs a header; set environment.header "
            "to false to call the columns c1, c2 and so on, or to true if this is the header",
        )
    return headed(rows)


def _of_words(cells: pl.Series) -> bool:
    """Whether a column is categorical. Numbers with units are not, and are refused."""
    known = cells.filter(~are_gaps(cells))
    is_flag = known.n_unique() == 1 and len(known) < len(cells)
    return is_flag or not (known.str.contains(_NUMBER).any() or known.str.contains(_AMOUNT).all())


def _tells_nothing(table: Headed, column: int, of_words: bool, in_blocks: bool) -> bool:
    """Whether it is a constant, or an id: one of words that mostly differ, one with a heading such
    as "id", or one that numbers rows which were shuffled since or have classes `in_blocks`."""
    cells = table.body.column(column)
    if (count := cells.n_unique()) <= max(_FEW, len(cells) * (0.5 if of_words else 0.85)):
        return count == 1 or are_gaps(cells, GAPS).all()
    numbers = cells.cast(pl.Float64, strict=False)
    named = bool(_ID.fullmatch(table.heading(column))) and not (numbers % 1 > 0).any()
    counts = numbers.sort().diff().tail(-1).eq_missing(1).all()
    return of_words or named or (counts and (in_blocks or not numbers.is_sorted()))


def _features(
    table: Headed, columns: list[int], words: set[int]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each feature's range or categories, and its column of values."""
    body, numeric = table.body, [column for column in columns if column not in words]
    titles = [table.heading(column) for column in numeric]
    with reworded(after="; name such a column in environment.categories or environment.ignore"):
        numbers = body.numbers(numeric, titles, gaps=True).T if numeric else ()
    declared: dict[str, Any] = {}
    values: dict[str, Any] = {}
    for title, column in zip(titles, numbers, strict=True):
        known = np.sort(column[~np.isnan(column)]).tolist() or [0.0]
        wild = int(_OUTLIERS * len(known))
        if known[wild] == known[-1 - wild]:  # clipping would make the feature a constant
            wild = 0
        low, high = known[wild], known[-1 - wild]
        if len(known) < len(column):  # a gap counts as the range's middle, so the mean goes there
            mean = float(np.clip(known, low, high).mean())
            low, high = min(low, 2 * mean - high), max(high, 2 * mean - low)
        declared[title], values[title] = (low, high), np.nan_to_num(column, nan=low / 2 + high / 2)
    for place in sorted(words.intersection(columns)):
        title, given = table.heading(place), ~are_gaps(body.column(place), GAPS).to_numpy()
        names, places = body.where(given).names(place, f"value of {title}", len(body), value_key)
        declared[title], values[title] = names, np.full(len(body), None)
        values[title][given] = np.array(names, dtype=object)[places]
    return declared, values
