import re
import shutil
import subprocess
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_rgb
from scipy import stats

import fedftrl
from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.plots.pens import Pens, colours
from fedftrl.reports import latex
from fedftrl.reports.cases import gather
from fedftrl.reports.panels import arrange
from fedftrl.reports.style import grid, spread_out, wrapped
from fedftrl.reports.tables import comparison_table
from fedftrl.reports.words import MATH, Wording, words
from fedftrl.spec.report import Report


def test_an_algorithm_keeps_its_colour_whatever_its_company_and_place(stored):
    runs = {name: stored(name, f"algorithm.name={name}") for name in ("fedftrl", "fedexp3", "drrb")}
    first, second = (
        Pens.of(arrange(gather([runs[name] for name in names])[0])[0].lines)
        for names in (["fedftrl", "fedexp3"], ["fedexp3", "drrb", "fedftrl"])
    )
    assert all(first[name]["color"] == second[name]["color"] for name in ("fedftrl", "fedexp3"))


def test_no_two_algorithms_or_plugins_share_a_colour():
    names = [*ALGORITHMS, *"ABCDEF"]
    found = colours(names, {})
    assert len({found[name] for name in names}) == len(names)
    assert colours(["A"], {"A": "#123456"})["A"] == "#123456"


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"faults.1.probability": 0.3}, "share of messages lost = 0.3"),
        ({"faults.0.probability": 0.3}, "chance of a crash = 0.3"),
        ({"algorithm.name": "fedexp3", "engine.deadline_ms": 5}, "FedExp3, deadline (ms) = 5"),
        ({"algorithm.name": "a/b.py:Mine", "algorithm.step_size": 2}, "Mine, step size = 2"),
        (
            {"algorithm.mixing": "none", "privacy.noise": "none"},
            "agents alone, privacy noise = none",
        ),
    ],
)
def test_keys_are_said_in_words(values, said):
    spec = {"faults": [{"kind": "crash"}, {"kind": "drop"}]}
    assert Wording().name(None, values, spec).words == said


def test_only_the_labels_under_math_hold_mathematics():
    wording = Wording(Report(labels={"a": "$5 or $6"}, math={"b": r"5% at $\eta_t$"}))
    text, formula, forged = (wording.label(name) for name in ("a", "b", f"{MATH}x{MATH}"))
    assert [wrapped(n, 40) for n in (text, formula, forged)] == [
        r"\$5 or \$6",
        r"5% at $\eta_t$",
        "x",
    ]
    assert [latex.escaped(words(n)) for n in (text, formula)] == [r"\$5 or \$6", r"5\% at $\eta_t$"]


@pytest.mark.parametrize(
    ("finals", "asked", "scale"),
    [
        ([10, 46, 380], "auto", "log"),
        ([10, 300, 380], "auto", "linear"),
        ([-100, -60, 500], "auto", "linear"),
        ([-1, 3, 500], "auto", "symlog"),
        ([10, 46, 380], "linear", "linear"),
        ([300, 380], "log", "log"),
        ([0, 0], "log", "linear"),
    ],
)
def test_the_best_curves_are_spread_out_and_stay_in_view(finals, asked, scale):
    _, (axes,) = grid([""])
    axes.plot(finals)
    spread_out({axes: finals}, asked)
    assert axes.get_yscale() == scale
    assert axes.get_ylim()[0] < min(finals) <= max(finals) < axes.get_ylim()[1]


@pytest.mark.parametrize(
    ("other", "scale"),
    [([200, 300], "log"), ([0, 0], "symlog"), ([1e-12, 5], "symlog"), ([-90, 5], "linear")],
)
def test_the_panels_of_a_figure_have_one_kind_of_scale_and_none_is_empty(other, scale):
    panels = dict(zip(grid(["a", "b"])[1], ([10, 46, 380], other), strict=True))
    for axes, finals in panels.items():
        axes.plot(finals)
    spread_out(panels, "auto")
    for axes, finals in panels.items():
        assert axes.get_yscale() == scale
        assert axes.get_ylim()[0] < min(finals) <= max(finals) < axes.get_ylim()[1]


def in_cielab(colour):
    light = np.array(to_rgb(colour))
    light = np.where(light > 0.04045, ((light + 0.055) / 1.055) ** 2.4, light / 12.92)
    to_xyz = [[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]]
    x, y, z = np.cbrt(to_xyz @ light)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize(
    ("algorithms", "least"),
    [([*ALGORITHMS, *"ABCDEF"], 30), *(([name] * 6 + ["batched"], 20) for name in ALGORITHMS)],
)
def test_no_two_lines_look_alike(algorithms, least):
    own = colours(algorithms, {})
    pens = Pens({str(n): own[name] for n, name in enumerate(algorithms)})
    drawn = [in_cielab(pens[str(n)]["color"]) for n in range(len(algorithms))]
    assert min(np.linalg.norm(one - other) for one, other in combinations(drawn, 2)) > least


def test_a_label_names_its_algorithm(stored):
    runs = [stored(f"{n}", "algorithm.name=thompson", f"messages.every={n}") for n in (1, 2)]
    (name, _), _ = arrange(gather(runs)[0])[0].lines
    assert (name, name.words) == ("every = 1", "Thompson, rounds between messages = 1")


def test_the_best_and_its_paired_ties_are_bold(made_up):
    luck = np.array([0, 30, 60, 90])
    regrets = {"close": luck + 1.0, "best": luck + 0.0, "tied": luck + np.array([9, -5, 8, -4])}
    assert stats.ttest_rel(regrets["tied"], regrets["best"]).pvalue > 0.05
    cases = [
        made_up({"algorithm.name": name, "topology.kind": graph}, sign * finals)
        for name, finals in regrets.items()
        for graph, sign in (("ring", 1), ("star", -1))
    ]
    table = comparison_table(arrange(cases))
    assert table.text[0] == ["", "ring", "star"]
    assert table.bold == {(1, 1), (2, 1), (0, 2), (1, 2), (2, 2)}
    rows = latex.fragment(table).splitlines()[-5:-2]
    assert [row.count("bfseries") for row in rows] == [1, 2, 2]
    wide = replace(table, headings=dict.fromkeys("abcdefghi", ""), rows=[tuple("abcdefghi")])
    assert [piece.count("\na & ") for piece in latex.tabulars(wide)] == [1, 1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("rounds=3", "can change only the keys of [report]"),
        ("report.width=1", "report.width: must be"),
        ("report.colours.a=blue", "report.colours.a: must be"),
        ("report.math.a=$x", "between two $ signs"),
        (r"report.math.a=$\input{x}$", "no formula"),
        (r"report.math.a=$\text{\input x}$", "no formula"),
    ],
)
def test_a_bad_report_key_is_one_line(cli, tmp_path, change, cause):
    status, _, err = cli("report", tmp_path, "--set", change)
    assert (status, err.count("\n")) == (2, 1)
    assert cause in err


@pytest.mark.long
def test_a_stored_table_is_used_and_can_be_changed_without_running_again(tmp_path):
    stored = {"width": "column", "x": "rounds", "math": {"drrb": r"$\rho$", "fedexp3": "$E_3$"}}
    lists = {"seeds": 2, "algorithm.name": ["fedexp3", "drrb"], "rounds": [10, 20]}
    fedftrl.sweep({"report": stored, "sweep": lists}, tmp_path, jobs=1)
    change = {"report": {"labels": {"fedexp3": "$E_3$", "fedexp4": "typo"}}}
    page = fedftrl.report(tmp_path, spec=change, sets=["report.labels.rounds=horizon"])
    assert "no figure or table names: fedexp4." in page.read_text()
    table = (tmp_path / "tables/comparison.tex").read_text()
    assert all(part in table for part in (r"$\rho$ &", r"\$E\_3\$ &", "horizon = 10"))
    assert pl.read_csv(tmp_path / "tables/comparison.csv")["case"].to_list() == ["fedexp3", "drrb"]
    box = re.search(rb"MediaBox \[ 0 0 ([\d.]+)", (tmp_path / "figures/against.pdf").read_bytes())
    assert float(box[1]) == pytest.approx(3.3 * 72)
    command = [
        shutil.which("pdflatex") or pytest.skip("needs pdflatex"),
        "-interaction=nonstopmode",
        "-halt-on-error",
        "all.tex",
    ]
    subprocess.run(command, cwd=tmp_path / "tables", capture_output=True, check=True)


def test_the_table_says_which_rows_were_tuned(made_up):
    first, second = (made_up({"algorithm.name": name}, [1]) for name in ("fedftrl", "drrb"))
    tuned = replace(first, trials=40)
    assert "uned" not in comparison_table(arrange([first, second])).caption
    caption = comparison_table(arrange([tuned, second])).caption
    assert caption.endswith("Tuned with 40 trials on other seeds: FedFTRL. Not tuned: DRRB.")
