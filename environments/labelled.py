"""`labelled`: a table of features and a class. The arms are the classes; a wrong one loses 1."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedftrl.base.arrays import Floats, Ints, Keys
from fedftrl.base.contents import refuse_unless_room, stamp
from fedftrl.base.draws import agent_keys, generator
from fedftrl.base.errors import InputError, quantity, reworded, shown
from fedftrl.base.features import Features
from fedftrl.base.limits import MAX_AGENTS, MAX_ARMS, MAX_FEATURES
from fedftrl.base.names import is_number
from fedftrl.base.tables import Headed, headed, is_counting, read_sheet
from fedftrl.environments.environment import EVERYONE, Among, DataSizes, LossModel
from fedftrl.environments.traffic import Arrivals

_DEALS = ("even", "skewed")
_NUMBER = r"^[-+−]?[\d.,]+([eE][-+]?\d+)?$"
_AMOUNT = r"^[-+−]?\p{Sc}?\s?[\d.,]+\s?[^\d\s]*$"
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
    repeat: bool = False

    def sizes(self) -> DataSizes:
        rows = _read(self, stamp(self.path))
        count, agents = len(rows.labels), rows.agents or None
        most = None if self.repeat or not agents else int(np.bincount(rows.owners).max())
        arms, features = len(rows.classes), rows.features
        reading = f"{count:,} rows of {len(features):,} features and {arms:,} classes"
        sizes = DataSizes(arms, len(rows.agents) or None, agents, most, str(self.path), reading)
        return replace(sizes, rows=None if self.repeat or agents else count, features=features)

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
    path, label = keys.path, keys.label
    table = headed(read_sheet(path), [label] if label else [])
    body, headings = table.body, [table.heading(column) for column in table.columns.values()]
    numbers = 2 * sum(map(is_number, headings)) >= len(headings) and not is_counting(headings[:-1])
    if numbers and label is None:
        raise table.error("this looks like a row of data; the table needs a header")
    owner = None if keys.split in _DEALS else _column(table, "split", keys.split)
    aside = {owner, *(_column(table, "ignore", name) for name in keys.ignore)}
    columns = [column for column in table.columns.values() if column not in aside]
    target = table.column(label) if label else max(columns, default=0)
    if not (columns := [column for column in columns if column != target]):
        raise table.error("the table needs a column of classes, and at least one feature")
    classes, labels = body.names(target, "label", MAX_ARMS)
    if not 2 <= len(classes) <= max(2, len(body) // 2):
        raise table.error(
            f"the column {shown(table.heading(target))} has "
            f"{quantity(len(classes), 'different value')} in {len(body):,} rows; "
            "name a column of classes with environment.label"
        )
    if len(columns) > MAX_FEATURES:
        raise table.error(f"there are {len(columns):,} features; the limit is {MAX_FEATURES:,}")
    named = {_column(table, "categories", name) for name in keys.categories}
    words = [column for column in columns if column in named or _of_words(table, column)]
    declared, values = _features(table, [c for c in columns if c not in words], words)
    if len(body) >= _FEW and np.count_nonzero(np.diff(labels)) < len(classes):
        for title, column in values.items():
            if column.dtype != object and (np.diff(column) == 1).all():
                raise table.error(
                    f"the column {shown(title)} numbers rows that are sorted by class, so it gives "
                    "the class away; leave it out with environment.ignore"
                )
    try:
        features = Features(declared)
    except InputError as error:
        raise table.error(f"{error}; leave columns out with environment.ignore") from None
    refuse_unless_room(path, 24 * len(body) * features.width)
    agents, owners = ((), labels[:0]) if owner is None else body.names(owner, "agent", MAX_AGENTS)
    return _Rows(features, features.many(values, len(body)), classes, labels, agents, owners)


def _column(table: Headed, key: str, heading: str) -> int:
    with reworded(f"environment.{key}: "):
        return table.column(heading)


def _of_words(table: Headed, column: int) -> bool:
    """Whether a column is categorical. Numbers with blanks or units are not, and are refused."""
    cells = table.body.column(column)
    return not (cells.str.contains(_NUMBER).any() or cells.str.contains(_AMOUNT).all())


def _features(
    table: Headed, numeric: list[int], words: list[int]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each feature's range or categories, and its column of values."""
    body, titles = table.body, [table.heading(column) for column in numeric]
    with reworded(after="; a column of categories goes in environment.categories"):
        values = dict(zip(titles, body.numbers(numeric, titles).T, strict=True)) if numeric else {}
    declared: dict[str, Any] = {}
    for title, column in values.items():
        ordered, wild = np.sort(column).tolist(), int(_OUTLIERS * len(column))
        if ordered[wild] == ordered[-1 - wild]:  # clipping would make the feature a constant
            wild = 0
        declared[title] = ordered[wild], ordered[-1 - wild]
    for place in words:
        title = table.heading(place)
        names, places = body.names(place, f"value of {title}", len(body))
        if len(names) > min(MAX_FEATURES, max(_FEW, len(body) // 2)):
            raise table.error(
                f"the column {shown(title)} has {len(names):,} different words in {len(body):,} "
                "rows; leave it out with environment.ignore"
            )
        declared[title], values[title] = names, np.array(names, dtype=object)[places]
    return declared, values
