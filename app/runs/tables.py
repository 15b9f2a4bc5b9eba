"""The tables of curves and of links, which a run has at any barrier as well as at its end."""

import numpy as np
import polars as pl

from fedftrl.base.arrays import Floats
from fedftrl.coordinator.regret import Regret, disagreement
from fedftrl.simulation.gossip.tally import Tally


def curves_table(regret: Regret, tally: Tally, x: Floats | None) -> pl.DataFrame:
    """One row for each round that `regret` covers."""
    played = len(regret.mean)
    curves = {
        "round": np.arange(1, played + 1),
        "regret_mean": regret.mean,
        "regret_min": regret.least,
        "regret_max": regret.most,
        "regret_uniform": regret.uniform,
        "payload_bytes": tally.bytes_by_round[:played].cumsum(),
        "share_on_best": pl.Series(regret.on_best_of_round) / pl.Series(regret.requests),
    }
    if x is not None:
        curves["disagreement"] = disagreement(x)
    return pl.DataFrame(curves).with_columns(pl.col("share_on_best").fill_nan(None))


def links_table(tally: Tally) -> pl.DataFrame:
    return pl.DataFrame(
        np.hstack([tally.sent, tally.harmed[:, 2:]]),
        ["sender", "receiver", "messages", "payload_bytes", "lost", "late", "repeated"],
        orient="row",
    )
