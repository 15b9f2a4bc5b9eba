"""A warm start: a site learns from a table of earlier outcomes, under its own privacy noise."""

import hashlib
import os
from pathlib import Path

import numpy as np

from fedftrl.base.contents import MAX_FILE_BYTES, read_bytes, stamp
from fedftrl.base.errors import InputError, printable
from fedftrl.live import log
from fedftrl.live.arms import arm_key
from fedftrl.live.decisions import FIRST_LINE, HEADER
from fedftrl.live.journal import Events, as_entries
from fedftrl.live.site import SiteFile
from fedftrl.live.ticks import Ticks

_IN_A_ROUND, _MOST_ROUNDS = 20, 2000
_UNPACKED = 20
"""A log may have any size, and gzip shrinks one by less than this."""


def warm_up(host: Ticks, site: SiteFile, taken: dict[str, str], afresh: bool) -> bool:
    """Learn from the tables that are not in `taken`, by name or by digest, and add them to it.
    Returns whether there were any. A state that goes on takes no log, since it may be its own."""
    new = []
    for path in site.warm_start:
        name = os.path.relpath(path, site.path.parent if site.path else None)
        if name not in taken:
            content = read_bytes(path, MAX_FILE_BYTES + _UNPACKED * stamp(path)[2])
            digest, is_log = hashlib.sha256(content).hexdigest(), FIRST_LINE.match(content)
            if digest not in taken.values() and content != HEADER and (afresh or not is_log):
                new.append(path)
            taken[name] = digest
    if new:
        _learn(host, site, new)
    return bool(new)


def _learn(host: Ticks, site: SiteFile, paths: list[Path]) -> None:
    from fedftrl.evaluation.outcomes import read_outcomes

    scale, table = site.scale, read_outcomes(*paths, silence="failure", need_probability=False)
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
    reported, silent = rows["reported"].to_numpy(), scale.silent_loss
    outcomes[:, 2] = np.where(reported, outcomes[:, 2].clip(0, 1), silent or 0)
    if site.learnt_features:
        outcomes = np.column_stack([outcomes, table.contexts(site.features, partial=True)])
    known = host.arms.numbered(outcomes[:, 0]) >= 0
    if not known.any():
        raise InputError(f"{table.source}: it has none of the site's arms")
    if others := ", ".join(rows["name"].filter(~known).unique(maintain_order=True)):
        said = "%s: the site has no arm %.200s; those rows are passed over"
        log.warning(said, table.source, printable(others))
    outcomes = outcomes[known & (reported | (silent is not None))]
    if not table.timed:  # it may be sorted by arm, and arms are compared within each round
        np.random.default_rng(0).shuffle(outcomes)
    rounds = min(_MOST_ROUNDS, 1 + len(outcomes) // _IN_A_ROUND)
    for part in np.array_split(outcomes, rounds):
        host.chances()
        host.pass_ticks(Events.of(site.learnt_features, b"", as_entries(part.tolist())), 0, 1, 0)
    log.info("%s has learnt from %s of %s rows", site.name, len(outcomes), len(rows))
