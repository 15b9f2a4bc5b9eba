"""Proposes trials, with Optuna's tree-structured Parzen estimator."""

from itertools import product
from typing import Any

import optuna
from optuna import distributions

from fedftrl.base.draws import generator
from fedftrl.base.limits import Range
from fedftrl.tuning.record import Search, Space, Trial

_DIGITS = 3  # so that a paper can print a constant whole
_SMALL_BATCH = 5


def next_batch(search: Search) -> list[Trial]:
    """The next trials depend only on the earlier ones, so `--jobs` and resuming change nothing."""
    space = {key: _distribution(own, key in search.whole) for key, own in search.ranges.items()}
    seed = int(generator(search.search_seed, f"tune {len(search.trials)}").integers(2**32))
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    optuna.logging.set_verbosity(verbosity)
    study.add_trials(
        optuna.trial.create_trial(params=trial.constants, distributions=space, value=score[0])
        for trial, score in zip(search.trials, search.scores(), strict=True)
        if trial.constants  # the defaults may lie outside the ranges
    )
    batch = [Trial({})] if search.try_defaults and not search.trials else []
    # A batch learns nothing from itself, so none adds more than half to what is known.
    size = min(search.batch, max(_SMALL_BATCH, len(search.trials) // 2))
    while len(batch) < min(size, search.length - len(search.trials)):
        tried = [search.constants(trial) for trial in search.trials + batch]
        batch.append(Trial(_untried(search, study.ask(space).params, tried)))
    return batch


def _untried(search: Search, asked: dict[str, Any], tried: list[dict[str, Any]]) -> dict[str, Any]:
    """The constants that were asked for, or else the nearest that no trial has had."""
    taken = {tuple(map(constants.get, search.ranges)) for constants in tried}
    axes = [_nearest_first(search, key, asked[key], len(tried)) for key in search.ranges]
    points = (p for n in range(1, len(tried) + 2) for p in product(*(axis[:n] for axis in axes)))
    return dict(zip(search.ranges, next(p for p in points if p not in taken), strict=True))


def _nearest_first(search: Search, key: str, value: Any, reach: int) -> list[Any]:
    space, choices = search.ranges[key], search.choices(key)
    if isinstance(space, Range) and not choices:
        short = float(f"{value:.{_DIGITS}g}")
        return [short if space.low < short < space.high else value, value]
    own = choices.index(value)
    near = range(max(0, own - reach), min(len(choices), own + reach + 1))
    return [choices[place] for place in sorted(near, key=lambda place: abs(place - own))]


def _distribution(space: Space, whole: bool) -> distributions.BaseDistribution:
    if not isinstance(space, Range):
        return distributions.CategoricalDistribution(space)
    log = space.low > 0 if space.log is None else space.log
    if whole:
        return distributions.IntDistribution(int(space.low), int(space.high), log=log)
    return distributions.FloatDistribution(space.low, space.high, log=log)
