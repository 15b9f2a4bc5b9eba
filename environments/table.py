"""Losses or rewards from a table, with a column for each arm or a row for each, or from an array.

Where rows name their round and agent, their order never matters. Where they name neither, they are
dealt to the agents in turn.
"""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import Annotated

import numpy as np
from annotated_types import Len

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.contents import NPY, as_array, read_bytes, stamp
from fedftrl.base.errors import InputError, shown, some
from fedftrl.base.limits import MAX_AGENTS, MAX_ARMS, MAX_ROUNDS
from fedftrl.base.names import is_number
from fedftrl.base.tables import Headed, Sheet, as_sheet, find_header, headed
from fedftrl.environments.environment import DataSizes, Scale, Values
from fedftrl.environments.recorded import TableLosses

_MEANINGS: dict[Values, str] = {"losses": "loss(es)?|costs?", "rewards": "rewards?|payoffs?"}
_NEGATED = "neg|negative|negated|minus|missed|lost|1 ?-"
_GOOD = (
    "click(ed)?|conversion|converted|revenue|profit|gain|score|accuracy|ctr|sale"
    "|success(es)?|utility|rating"
)
_PLAYED = r"(arm|action|choice|chosen|pull|pulled|played|variant|item)([ _](arm|action|id|index))?"
_OUTCOME = "loss|reward|cost|payoff|regret|click|clicked|conversion|converted|success|outcome"
_BOOKKEEPING = (
    r"((random[ _])?seed|run|trial|rep|replicate|repeat|episode|epoch|step|fold|time|timestamp|id"
    r"|index|user|visitor|total|sum|mean|average|best([ _]arm)?|.*[ _]id|unnamed: \d+)"
)
_A_LOG = "a log of pulls is not enough, since a run needs every arm's value in every round"
_LIST_ARMS = "list the arms' columns in environment.columns"


@dataclass(frozen=True)
class Table:
    path: Path
    values: Values | None = None
    """By default, what the headings say; if they say nothing, losses."""
    range: Annotated[list[float], Len(2, 2)] | None = field(default=None, hash=False)
    columns: Annotated[list[str], Len(1, MAX_ARMS)] | None = field(default=None, hash=False)
    """The arms' columns or, in a table with a row for each arm, the column of values."""

    def __post_init__(self) -> None:
        if self.range and not 0 < self.range[1] - self.range[0] < np.inf:
            raise InputError(f"range: give [least, most], not {self.range}")

    def sizes(self) -> DataSizes:
        table, scale, form = _read(self, stamp(self.path))
        *counts, arms = table.losses.shape
        listed = some(list(map(shown, table.arm_names)), 12)
        sizes = DataSizes(arms, origin=str(self.path), scale=scale)
        if len(counts) == 1:
            sizes, extent = replace(sizes, rows=counts[0]), f"{counts[0]:,} rows, dealt in turn,"
        else:
            sizes = replace(sizes, rounds=counts[0], agents=counts[1])
            extent = f"{counts[0]:,} rounds, {counts[1]:,} agents"
        reading = f"{scale.values} in {form}: {extent} and {arms:,} arms ({listed})"
        return replace(sizes, agent_names=table.agent_names or None, reading=reading)

    def build(self, order: Ints, rounds: int, seed: int) -> TableLosses:
        table, *_ = _read(self, stamp(self.path))
        losses = table.losses
        if losses.ndim == 2:
            losses = losses[: rounds * len(order)].reshape(rounds, len(order), -1)
        names = tuple(table.agent_names[place] for place in order if table.agent_names)
        return TableLosses(losses[:rounds].take(order, axis=1), names, table.arm_names)


@lru_cache(maxsize=2)
def _read(keys: Table, version: object) -> tuple[TableLosses, Scale, str]:
    """The losses, what the file's numbers meant, and the form in which it held them."""
    data = read_bytes(keys.path)
    if data.startswith(NPY):
        return *_from_array(keys, data), "a NumPy array"
    sheet = as_sheet(keys.path, data)
    dealt = find_header(sheet, ["round"]) is None and find_header(sheet, ["agent"]) is None
    table = headed(sheet, keys.columns or () if dealt else ["round", "agent"])
    body, columns = table.body, _value_columns(table, keys)
    headings = [table.heading(column) for column in columns]
    long = len(columns) == 1
    above = np.flatnonzero((sheet.lines < body.lines[0]) & (sheet.lines != table.header.lines[0]))
    remarks = [cell for row in above.tolist() for cell in sheet.row(row)]  # titles and units
    scale = _scale(keys, headings, remarks, must_say=dealt or long)
    noun = {"losses": "loss", "rewards": "reward"}[scale.values]
    titles = [f"the {noun}" if long else f"the {noun} of arm {shown(name)}" for name in headings]
    numbers = body.numbers(columns, titles)
    if len(outside := np.argwhere((numbers < scale.low) | (numbers > scale.high))):
        row, place = outside[0].tolist()
        found = body.column(columns[place])[row]
        raise body.error(row, f"{titles[place]} is {found}; {_must_lie(scale)}")
    losses, arm_names = scale.to_losses(numbers), tuple(headings)
    if not keys.columns and not long:
        _refuse_bookkeeping(table, headings, numbers, int(losses.sum(axis=0).argmin()), dealt)
    form = f"a table {sheet.form}, with a {'row' if long else 'column'} for each arm"
    if dealt:
        return TableLosses(losses, (), arm_names), scale, form
    rounds = body.rounds(table.column("round"), "the round")
    agent_names, agents = body.names(table.column("agent"), "agent", MAX_AGENTS)
    axes, places = {"agent": agent_names}, [rounds - 1, agents]
    if long:
        arm_names, arms = body.names(table.column("arm"), "arm", MAX_ARMS)
        if len(arm_names) < 2:
            raise InputError(
                f"{keys.path}: the only arm is {shown(arm_names[0])}; a bandit needs two"
            )
        if len(body) == len(np.unique(rounds * MAX_AGENTS + agents)):
            raise InputError(f"{keys.path}: each round and agent has only one row; {_A_LOG}")
        axes["arm"] = arm_names
        places.append(arms)
    losses = losses[_sorted_rows(body, places, axes)].reshape(-1, len(agent_names), len(arm_names))
    return TableLosses(losses, agent_names, arm_names), scale, form


def _from_array(keys: Table, data: bytes) -> tuple[TableLosses, Scale]:
    path, scale = keys.path, _scale(keys, [], [], must_say=False)
    numbers = as_array(path, data, (2, 3), "rounds × agents × arms, or rows × arms")
    rounds, agents, arms = numbers.shape if numbers.ndim == 3 else (1, 1, numbers.shape[1])
    if keys.columns:
        raise InputError(f"environment.columns: {path} is an array, which has no headings")
    if rounds > MAX_ROUNDS or agents > MAX_AGENTS or not 2 <= arms <= MAX_ARMS:
        raise InputError(
            f"{path}: the array has shape {numbers.shape}, but there can be at most {MAX_ROUNDS:,} "
            f"rounds, {MAX_AGENTS:,} agents, and 2 to {MAX_ARMS:,} arms"
        )
    inside = (numbers >= scale.low) & (numbers <= scale.high)
    if not inside.all():
        place = np.argwhere(~inside)[0].tolist()
        raise InputError(f"{path}: {place} is {numbers[*place]}; {_must_lie(scale)}")
    return TableLosses(scale.to_losses(numbers), (), tuple(map(str, range(arms)))), scale


def _must_lie(scale: Scale) -> str:
    return f"{scale.values} must lie in [{scale.low:g}, {scale.high:g}], or set environment.range"


def _scale(keys: Table, headings: list[str], remarks: list[str], must_say: bool) -> Scale:
    """Decide between losses and rewards from `values`, or else the headings. Refuse to guess."""
    said = [
        values
        for values, words in _MEANINGS.items()
        if headings and all(_says(h, words) and not _says(h, _NEGATED) for h in headings)
    ]
    text = " ".join([keys.path.name, *remarks, *headings])
    hinted = _says(text, f"({_GOOD})s?") or re.search(_MEANINGS["rewards"], text.lower())
    if not keys.values and len(said) != 1 and (must_say or hinted):
        raise InputError(
            f"{keys.path}: this does not say whether high numbers are good; "
            'set environment.values to "rewards" if they are, or else to "losses"'
        )
    return Scale(keys.values or (said[0] if said else "losses"), *keys.range or ())


def _says(text: str, words: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return bool(re.search(rf"(?<![a-z])({words})(?![a-z])", spaced))


def _value_columns(table: Headed, keys: Table) -> list[int]:
    """The columns of values: one for each arm, or a single one if a column names the arms."""
    own = {name: c for name, c in table.columns.items() if name not in ("round", "agent")}
    long = {"round", "agent", "arm"} <= table.columns.keys()
    if wanted := keys.columns:
        columns = list(dict.fromkeys(map(table.column, wanted)))
    elif long:
        named = [name for name in ("loss", "reward", "cost", "payoff") if name in own]
        meant = [name for name in named if keys.values and _says(name, _MEANINGS[keys.values])]
        columns = [own[name] for name in (meant or named)[:1] or own if name != "arm"]
        if len(columns) != 1:
            raise table.error(
                "beside arm, name the column of values loss or reward, or give it in "
                f"environment.columns; if arm is the one played, {_A_LOG}"
            )
    else:
        words = table.body.columns_of_words()
        columns = [column for column in own.values() if column not in words]
        outcomes = [name for name in own if re.fullmatch(_OUTCOME, name)]
        for name, column in own.items():
            lone = len(own) == 2 and outcomes == [name]
            among_arms = column in words and column < max(columns, default=0)
            if lone or among_arms or re.fullmatch(_PLAYED, name):
                raise table.error(
                    f"the column {shown(table.heading(column))} does not look like an arm; "
                    f"{_A_LOG}. If this is no log, {_LIST_ARMS}"
                )
    if not (1 if long else 2) <= len(columns) <= MAX_ARMS:
        raise table.error(
            f"there must be a column for each of 2 to {MAX_ARMS:,} arms, or the columns round, "
            f"agent, arm and loss; found {len(columns):,}"
        )
    top = table.header.row(0)
    if all(map(is_number, top)) and not (wanted or top[:3] in (["0", "1", "2"], ["1", "2", "3"])):
        raise table.error("expected a header that names the arms, but found only numbers")
    return columns


def _refuse_bookkeeping(
    table: Headed, headings: list[str], numbers: Floats, best: int, dealt: bool
) -> None:
    """Refuse a column that is no arm: one with a heading such as "seed", a constant whole number
    that beats columns of fractions, or a running count of days or steps."""
    odd = [heading for heading in headings if re.fullmatch(_BOOKKEEPING, heading.lower())]
    whole = (numbers % 1 == 0).all(axis=0)
    among_fractions = whole[best] and whole.sum() == 1 and len(headings) > 2
    if among_fractions and len(numbers) > 1 and np.ptp(numbers[:, best]) == 0:
        odd.append(headings[best])
    if dealt:
        counts = whole & np.isin(np.diff(numbers, axis=0), (0, 1)).all(axis=0)
        odd += compress(headings, counts & (np.ptp(numbers, axis=0) > 1))
    if odd:
        raise table.error(f"the column {shown(odd[0])} does not look like an arm; {_LIST_ARMS}")


def _sorted_rows(body: Sheet, places: list[Ints], axes: dict[str, tuple[str, ...]]) -> Ints:
    """The rows in order of (round, agent, arm), once it is sure that each is there exactly once."""
    shape = (int(places[0].max()) + 1, *map(len, axes.values()))

    def describe(code: int) -> str:
        before, *others = np.unravel_index(code, shape)
        named = [f"{noun} {shown(axes[noun][p])}" for noun, p in zip(axes, others, strict=True)]
        return ", ".join([f"round {before + 1}", *named])

    codes = np.ravel_multi_index(tuple(places), shape)
    rows = np.argsort(codes, kind="stable")
    codes = codes[rows]
    repeats = np.flatnonzero(codes[1:] == codes[:-1])
    if len(repeats):
        first = repeats[rows[repeats + 1].argmin()]
        cause = f"{describe(codes[first])} is already on line {body.lines[rows[first]]}"
        raise body.error(rows[first + 1], cause)
    missing = int(np.prod(shape)) - len(codes)
    if missing:
        gap = int((codes == np.arange(len(codes))).sum())
        more = f" ({missing:,} rows are missing in all)" if missing > 1 else ""
        side = "after" if gap else "before"
        raise body.error(
            rows[max(gap - 1, 0)], f"there is no row for {describe(gap)} {side} this one{more}"
        )
    return rows
