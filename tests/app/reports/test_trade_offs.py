from dataclasses import replace

import polars as pl
import pytest

from fedftrl.reports.cases import gather
from fedftrl.reports.exhibits import Exhibits
from fedftrl.reports.panels import arrange
from fedftrl.reports.tables import timing_table, traffic_table
from fedftrl.reports.trade_offs import BYTES, PREDICTED, TradeOffs


@pytest.fixture
def case(stored):
    """`case(values, bytes, regret)` is a made-up case of two seeds."""
    (real,), _ = gather([stored("run")])
    first = real.first

    def make(values, size, regret, variant=None, sets=None, **changes):
        summaries = (
            replace(
                first,
                regret=replace(first.regret, mean=regret + off),
                traffic=replace(first.traffic, payload_bytes=size),
                timing=replace(first.timing, predicted_s=size / 10),
                **changes,
            )
            for off in (-1, 1)
        )
        runs = [replace(real.runs[0], summary=summary) for summary in summaries]
        own = {"variant": variant, "variant_keys": [f"messages.{key}" for key in sets or ()]}
        return replace(real, values=values, runs=runs, spec=real.spec | {"messages": sets}, **own)

    return make


def lines(found):
    return {p.title: {name: len(found.lines[c]) for name, c in p.lines} for p in found.panels}


@pytest.mark.parametrize("key", ["messages.every", "topology.kind"])
def test_each_algorithm_is_a_line_and_the_unbeaten_are_marked(case, key):
    points = {"a": [(9000, 10), (90, 50), (900, 20)], "b": [(500, 15), (5000, 12), (50_000, 11)]}
    points["silent"] = [(0, 80)] * 3
    cases = [
        case({"algorithm.name": name, key: n}, *point)
        for name, own in points.items()
        for n, point in enumerate(own)
    ]
    found = TradeOffs(cases, BYTES)
    assert lines(found) == {"": {"a": 3, "b": 3, "silent": 3}}
    (axes,) = found.plot(found.panels).axes
    assert axes.get_xscale() == "log"
    assert axes.lines[0].get_xydata().tolist() == [[90, 50], [900, 20], [9000, 10]]
    (rings,) = (line for line in axes.lines if line.get_gid() == "frontier")
    assert rings.get_ydata().tolist() == [80, 50, 15, 12, 10]
    marked = traffic_table(cases, found.frontier).frame().filter(pl.col("frontier") == "yes")
    assert marked["payload_bytes"].to_list() == [9000, 90, 500, 5000, 0, 0, 0]


def test_variants_that_set_a_budget_are_the_points_of_a_line_in_each_graphs_panel(case):
    cases = [
        case({"algorithm.name": name, "topology.kind": graph}, bits, 9, f"{bits}", {"bits": bits})
        for bits in (8, 64)
        for name in "ab"
        for graph in ("ring", "star")
    ]
    assert lines(TradeOffs(cases, BYTES)) == {"ring": {"a": 2, "b": 2}, "star": {"a": 2, "b": 2}}


def test_a_key_that_only_tells_algorithms_apart_makes_no_line(case):
    cases = [
        case({"algorithm.name": name, "algorithm.records": way, "topology.kind": graph}, 5, 9)
        for name, way in (("a", "flood"), ("b", "auto"))
        for graph in ("ring", "star")
    ]
    assert lines(TradeOffs(cases, BYTES)) == {"": {"a, records = flood": 2, "b, records = auto": 2}}


def test_no_frontier_is_drawn_across_problems_of_unlike_size(case):
    cases = [case({"topology.agents": v}, 10 * v, v, agents=v) for v in (4, 9)]
    assert not TradeOffs(cases, BYTES).frontier


def test_predicted_time_is_shown_where_runs_have_it(case):
    cases = [case({"topology.kind": kind}, size, 5) for kind, size in (("ring", 40), ("star", 0))]
    assert [p.name for p in Exhibits(arrange(cases)).predicted_time()] == ["regret-predicted"]
    assert not Exhibits(arrange(cases[1:])).predicted_time()
    assert PREDICTED.of(cases[0]).mean == timing_table(cases).frame()["predicted_s"][0] == 4
