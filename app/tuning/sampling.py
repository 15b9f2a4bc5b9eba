"""Proposes trials, with Optuna's tree-structured Parzen estimator."""

from typing import Any

import optuna
from optuna import distributions

from fedftrl.base.draws import generator
from fedftrl.base.limits import Range
from fedftrl.tuning.record import Search, Space, Trial

_DIGITS = 3  # so that a paper can print a constant whole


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
    while len(batch) < min(search.batch, search.budget - len(search.trials)):
        asked = study.ask(space).params
        batch.append(Trial({key: _rounded(asked[key], own) for key, own in search.ranges.items()}))
    return batch


def _distribution(space: Space, whole: bool) -> distributions.BaseDistribution:
    if not isinstance(space, Range):
        return distributions.CategoricalDistribution(space)
    log = space.low > 0 if space.log is None else space.log
    if whole:
        return distributions.IntDistribution(int(space.low), int(space.high), log=log)
    return distributions.FloatDistribution(space.low, space.high, log=log)


def _rounded(value: Any, space: Space) -> Any:
    if isinstance(space, Range) and isinstance(value, float):
        short = float(f"{value:.{_DIGITS}g}")
        return short if space.low < short < space.high else value
    return value
