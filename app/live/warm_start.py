"""A warm start: a site learns from a table of earlier outcomes, under its own privacy noise."""

import logging
from pathlib import Path

import numpy as np

from fedftrl.base.errors import InputError
from fedftrl.live.arms import arm_key
from fedftrl.live.site import SiteFile
from fedftrl.live.ticks import Events, Ticks

log = logging.getLogger("fedftrl.live")

_IN_A_ROUND, _MOST_ROUNDS = 20, 2000


def warm_up(host: Ticks, site: SiteFile, paths: list[Path]) -> None:
    from fedftrl.evaluation.outcomes import read_outcomes

    scale = site.scale
    table = read_outcomes(*paths, silence=site.tickets.silence, need_probability=False)
    rows, values = table.rows, table.rows["value"].to_numpy()
    if not scale.declared and not 0 <= values.min() <= values.max() <= 1:
        raise InputError(f"{table.source}: a {table.unit} is not from 0 to 1; declare its range")
    if table.unit != scale.unit:
        if scale.term or not 0 <= values.min() <= values.max() <= 1:
            raise InputError(f"{table.source}: it has a {table.unit}, and the site a {scale.unit}")
        values = 1 - values
    keys = {name: float(arm_key(name)) for name in rows["name"].unique()}
    columns = [rows["name"].replace_strict(keys), rows["probability"], scale.as_loss(values)]
    outcomes = np.column_stack(columns)
    outcomes[:, 2] = outcomes[:, 2].clip(0, 1)
    if site.learnt_features:
        outcomes = np.column_stack([outcomes, table.contexts(site.features, partial=True)])
    if not len(outcomes := outcomes[host.arms.numbered(outcomes[:, 0]) >= 0]):
        raise InputError(f"{table.source}: it has none of the site's arms")
    if not table.timed:  # it may be sorted by arm, and arms are compared within each round
        np.random.default_rng(0).shuffle(outcomes)
    rounds = min(_MOST_ROUNDS, 1 + len(outcomes) // _IN_A_ROUND)
    for part in np.array_split(outcomes, rounds):
        host.chances()
        host.pass_ticks(Events([], [], [(int(k), *rest) for k, *rest in part.tolist()]), 0, 1, 0)
    log.info("%s has learnt from %s of %s rows", site.name, len(outcomes), len(rows))
