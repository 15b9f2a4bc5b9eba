"""Polars' threads do not survive a fork, and a child that needs them would wait for ever."""

import multiprocessing
import threading

import polars as pl

from fedftrl.base.errors import RunError

_PATIENCE_S = 10


def refuse_stuck_fork() -> None:
    if multiprocessing.parent_process() is None:
        return
    query = pl.LazyFrame({"a": [1, 1]}).group_by("a").len()
    (probe := threading.Thread(target=query.collect, daemon=True)).start()
    probe.join(_PATIENCE_S)
    if probe.is_alive():
        raise RunError(
            "this process was forked from one that had used Polars, which then hangs; start it "
            'with multiprocessing.get_context("spawn"), or fork before the first run'
        )
