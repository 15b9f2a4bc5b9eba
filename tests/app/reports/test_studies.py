"""Sweeps that a researcher makes first, and what their reports must show."""

from dataclasses import replace

import pytest

import fedftrl
from fedftrl.plots.pens import Pens
from fedftrl.reports import exhibits, reporting
from fedftrl.reports.cases import gather
from fedftrl.reports.message_sizes import message_sizes, size_figures, sizes_among
from fedftrl.reports.panels import arrange
from fedftrl.reports.style import Picture
from fedftrl.sweeps.waiting import SAME_REGRET, only_waiting_differs
from fedftrl.workers import pool, tasks

SMALL = {"rounds": 30, "topology": {"agents": 4}}
SIX = ["fedftrl", "fedexp3", "gossip-ucb", "independent", "adaptive", "thompson"]


@pytest.fixture(autouse=True)
def figures(monkeypatch):
    """Each figure of a report, by name. Runs are made in this process, and nothing is printed."""
    drawn = {}

    def keep(name, caption, figure):
        drawn[name] = figure
        return Picture(name, caption, b"", b"")

    monkeypatch.setattr(exhibits, "picture", keep)
    monkeypatch.setattr(
        pool.Processes, "run", lambda _, own, ready, most: tasks.in_turn(own, ready)
    )
    return drawn


def test_six_algorithms_in_two_variants_get_a_panel_for_each_variant(tmp_path, figures):
    variants = [{"label": f"K is {k}", "set": {"environment.arms": k}} for k in (3, 5)]
    fedftrl.sweep(SMALL | {"sweep": {"algorithm.name": SIX, "variants": variants}}, tmp_path)
    cases, _ = gather([tmp_path])
    show = exhibits.Exhibits(arrange(cases))
    assert [len(own) for own in (show.regret(), show.differences(), show.cost())] == [1, 1, 1]
    for figure in figures.values():
        assert [axes.get_title() for axes in figure.axes] == ["K is 3", "K is 5"]
    # As twelve lines, six have no difference from the first. Told their keys, they part again.
    lines = [replace(case, variant=case.name, values={}, variant_keys=[]) for case in cases]
    assert len(exhibits.Exhibits(arrange(lines)).differences()) == 1
    assert len(figures["differences"].axes[0].get_yticks()) == 5
    lines = [replace(case, variant_keys=["algorithm.name", "environment.arms"]) for case in lines]
    assert [len(panel.lines) for panel in arrange(lines)] == [6, 6]
    pens = Pens.of(*(panel.lines for panel in arrange(lines)))
    assert [pens[case.name]["color"] for case in lines] == [case.colour for case in lines]


def test_a_sweep_of_latency_shows_the_time_and_says_why_regret_stays(
    tmp_path, cli, figures, monkeypatch
):
    (tmp_path / "spec.toml").write_text(
        'rounds = 30\ntopology.agents = 4\nfaults = [{kind = "latency", ms = 1}]\n'
        '[sweep]\n"faults.0.ms" = [10, 100]'
    )
    said = str(cli("sweep", tmp_path / "spec.toml", "--out", tmp_path / "sweep"))
    assert all(part in said for part in (", in 0.30 s", ", in 3.00 s", "Set engine.deadline_ms"))
    monkeypatch.setattr(exhibits.Exhibits, "_curves", lambda *_: [])
    assert SAME_REGRET in reporting.report(tmp_path / "sweep").read_text()
    assert list(figures["against-time"].axes[0].lines[0].get_ydata()) == pytest.approx([0.3, 3])
    specs = [case.spec for case in gather([tmp_path / "sweep"])[0]]
    assert not only_waiting_differs(spec | {"engine": {"deadline_ms": 20}} for spec in specs)


def test_bytes_a_message_are_drawn_against_arms_and_agents(tmp_path):
    lists = {"environment.arms": [5, 40], "topology.agents": [4, 9]}
    lists["algorithm.name"] = ["fedexp3", "independent"]
    fedftrl.sweep(SMALL | {"sweep": lists}, tmp_path)
    sizes = sizes_among(gather([tmp_path])[0])
    (by_arms,), (by_agents,) = (sizes[size].values() for size in ("arms", "agents"))
    few, many, *_ = (message_sizes(case)[0] for case in by_arms + by_agents)
    assert many - few == pytest.approx(8 * 35, abs=2)
    assert [message_sizes(case)[0] for case in by_agents] == [many, many]
    assert [picture.name for picture in size_figures(sizes)] == ["size"]
