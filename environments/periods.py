"""The column of time in a log, and the periods over which its rates are taken."""

import numpy as np
import polars as pl

from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.tables import Sheet

_MOST_PERIODS = 1000
_CLOCK = r"(?i)(\d\d?):(\d\d)(?:[:.\d]* ?([ap])m)?"
_DATE = r"(?:^|\s)(\w+[-/. ]+\w+[-/., ]+\d+)(?:$|[T ,])"
_ORDERS = "%Y %m %d", "%d %m %Y", "%d %B %Y", "%B %d %Y", "%m %d %Y"


def days_of(body: Sheet, column: int, title: str) -> Floats:
    """Each row's number or day. Dates such as 01/02/2024 are taken only if the rows have one order
    whichever number is the month."""
    cells = body.column(column)
    if not cells.str.contains(r"\d[-/ :]\w|\d\.\d+\.\d|[a-zA-Z]{3}").any():
        return body.numbers([column], [title])[:, 0]
    dates = cells.str.extract(_DATE).str.replace_all(r"[-/., ]+", " ")
    orders = _ORDERS[:-1] if cells.str.contains(r"^\d+\.").all() else _ORDERS  # 1.03. is in March
    readings = [dates.str.to_date(order, strict=False).cast(pl.Int32) for order in orders]
    best, *others = sorted(readings, key=pl.Series.null_count)
    cause = f"{title} is {{}}; write a number, or a date as 2024-01-31"
    body.refuse(best.is_null(), cause, column)
    for other in (other for other in others if not other.has_nulls()):
        body.refuse(other.rank("dense") != best.rank("dense"), cause, column)
    return best.to_numpy().astype(np.float64)


def periods_of(body: Sheet, column: int, impressions: Floats) -> Ints:
    """Each row's period, from 0. Minutes share one if they hold too few of all the impressions."""
    *clock, half = body.column(column).str.extract_groups(_CLOCK).struct.unnest()
    hour, minute = (part.cast(pl.Float64).fill_null(0).to_numpy() for part in clock)
    hour = np.where(half.is_null(), hour, hour % 12 + np.where(half.is_in(["p", "P"]), 12, 0))
    times = days_of(body, column, "the time") + (hour + minute / 60) / 24
    places = np.unique(times, return_inverse=True)[1]
    sizes = np.bincount(places, impressions)
    periods = (sizes.cumsum() - sizes) * _MOST_PERIODS // max(1, sizes.sum())
    return np.unique(periods, return_inverse=True)[1][places]


def pooled_rates(counts: Floats, least: float) -> Floats:
    """(periods,) from one arm's (periods, 2) impressions and clicks. Periods are pooled until
    they hold about `least` impressions, so one that has none takes the rate of the next."""
    before = counts[:, 0].cumsum() - counts[:, 0]
    last = before[before + least <= counts[:, 0].sum()].max(initial=0)
    pools = np.unique(np.minimum(before, last) // least, return_inverse=True)[1]
    impressions, clicks = (np.bincount(pools, column) for column in counts.T)
    rates: Floats = (clicks / impressions)[pools]
    return rates
