import html
import json
import os
import re
import shutil
import subprocess

import polars as pl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import fedftrl
from fedftrl.plots.pens import Pens
from fedftrl.plots.regret import shade_faults
from fedftrl.reports import curve_plots, exhibits
from fedftrl.reports.cases import gather
from fedftrl.reports.intervals import with_worst
from fedftrl.reports.link_plots import Drawing, plot_links
from fedftrl.reports.panels import Panel, arrange
from fedftrl.reports.style import MOST_LINES, grid, level

pytestmark = pytest.mark.slow

LABELS = ["<script>alert(1)</script>", "=1+1", "_a_b% $\\oops{$ #&~^ é中"]
PLUGIN = """
from pathlib import Path
import numpy as np
import fedftrl

Path(__file__).with_name("ran").touch()

class Steady(fedftrl.Environment):
    def means(self, t):
        return np.tile([0.2, 0.5, 0.8], (len(self.site.agents), 1))
"""


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """A reported sweep with a plug-in, faults, a trace, awkward labels and one run missing."""
    home = tmp_path_factory.mktemp("reported")
    (home / "steady.py").write_text(PLUGIN)
    cut = {"kind": "partition", "groups": [[0, 1], [2, 3]], "rounds": [11, 20]}
    changes = [{"faults": []}, {"faults": [cut]}, {"algorithm.name": "independent"}]
    variants = [{"label": a, "set": b} for a, b in zip(LABELS, changes, strict=True)]
    spec = {
        "rounds": 40,
        "topology": {"agents": 4},
        "environment": {"kind": f"{home}/steady.py:Steady", "arms": 3},
        "output": {"trace": True},
        "sweep": {"seeds": 3, "rounds": [40], "variants": variants},
    }
    fedftrl.sweep(spec, home / "out", jobs=1)
    shutil.rmtree(home / "out/runs/case-2/seed-1")
    (home / "ran").unlink()
    (home / "steady.py").write_text(PLUGIN + "# another version, which no process has loaded")
    fedftrl.report(home / "out", x="rounds")
    return home / "out"


def test_a_report_runs_no_plugin(sweep):
    assert not (sweep.parent / "ran").exists()


def test_every_figure_is_there_as_png_and_pdf(sweep):
    figures = "against against-bytes regret differences worst-agent disagreement "
    figures += "regret-bytes graph harm wall-time"
    for name in figures.split():
        assert (sweep / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        pdf = (sweep / "figures" / f"{name}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF")
        assert b"/Type3" not in pdf


def test_the_tables_agree_with_the_runs(sweep):
    runs = pl.read_csv(sweep / "results.csv").filter(pl.col("label") == "'=1+1")
    row = pl.read_csv(sweep / "tables/regret.csv").row(1, named=True)
    assert row["case"].startswith("'=1+1")
    assert row["regret_mean"] == pytest.approx(runs["regret_mean"].mean())
    found, limits = with_worst(runs["regret_max"]), (row["regret_max_low"], row["regret_max_high"])
    assert limits == pytest.approx((found.low, found.high))
    shorter_arm = min(abs(limit - row["regret_max"]) for limit in limits)
    assert shorter_arm == pytest.approx(4.302653 * runs["regret_max"].std() / 3**0.5)
    worst = runs.sort("regret_mean").row(-1, named=True)
    assert row["regret_mean_worst"] == pytest.approx(worst["regret_mean"])
    assert row["worst_seed"] == worst["seed"]
    links = pl.read_csv(sweep / "tables/links.csv").select("sender", "receiver", "lost")
    assert sorted(links.rows()) == [(0, 2, 10), (1, 3, 10), (2, 0, 10), (3, 1, 10)]


def test_the_page_says_what_was_computed_and_what_is_missing(sweep):
    page = (sweep / "report.html").read_text()
    assert "Traffic was computed, not measured in 2 of the 3 cases" in page
    assert "Only 8 of the 9 runs" in page
    traffic = pl.read_csv(sweep / "tables/traffic.csv")["traffic"]
    assert traffic.to_list() == ["computed", "measured", "computed"]


def test_the_page_holds_its_figures_and_shows_labels_as_text(sweep):
    page = (sweep / "report.html").read_text()
    assert "<script" not in page
    assert all(label in html.unescape(page) for label in LABELS)
    for target in re.findall(r'(?:src|href)="([^"]*)"', page):
        assert target.startswith(("data:", "#")) or (sweep / target).is_file()


def test_a_browser_logs_no_error_and_the_page_requests_nothing(sweep, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync enable-logging=stderr dump-dom "
    flags += "no-sandbox" * (os.geteuid() == 0)
    browser = subprocess.run(
        [
            program("chromium"),
            *(f"--{flag}" for flag in flags.split()),
            "--host-resolver-rules=MAP * ~NOTFOUND",
            f"--user-data-dir={tmp_path / 'profile'}",
            f"--log-net-log={tmp_path / 'net.json'}",
            (sweep / "report.html").as_uri(),
        ],
        capture_output=True,
        text=True,
        check=True,
    )
    assert browser.stdout.count("<img") == 10
    assert "CONSOLE" not in browser.stderr
    events = [
        event.get("params", {})
        for event in json.loads((tmp_path / "net.json").read_text())["events"]
    ]
    assert not [event for event in events if event.get("initiator") in ("null", "file://")]


@pytest.mark.parametrize("source", ["all.tex", "bare.tex"])
def test_the_latex_compiles(sweep, tmp_path, source):
    shutil.copytree(sweep / "tables", tmp_path, dirs_exist_ok=True)
    inputs = "\n\n".join(rf"\input{{{path.stem}.tex}}" for path in tmp_path.glob("*.csv"))
    (tmp_path / "bare.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{inputs}\end{{document}}"
    )
    words = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", source]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-1000:]
    assert r"\_a\_b\% \$\textbackslash{}oops" in (tmp_path / "regret.tex").read_text()


def test_fault_windows_are_shaded_and_lines_differ_without_colour(sweep):
    panels = arrange(gather([sweep])[0])
    figure = curve_plots.plot_curves(panels, Pens(LABELS), curve_plots.REGRET)
    (shade,) = figure.axes[0].patches
    assert (shade.get_x(), shade.get_x() + shade.get_width()) == (11, 20)
    assert [t.get_text().replace("\\$", "$") for t in figure.legends[0].texts][:3] == LABELS
    pens = Pens(names := list(map(str, range(MOST_LINES))))
    assert len({(pens[name]["marker"], pens[name]["linestyle"]) for name in names}) == MOST_LINES


def test_many_cases_are_spread_over_legible_figures():
    panels = [Panel(f"{p}", [(f"{n}", (p, n)) for n in range(23)]) for p in range(11)]
    sheets = list(exhibits._sheets(panels, keep=0))
    drawn = [case for sheet in sheets for panel in sheet for _, case in panel.lines]
    assert sorted(drawn) == [case for panel in panels for _, case in panel.lines]
    for sheet in sheets:
        assert len(sheet) <= 9
        assert len({name for panel in sheet for name, _ in panel.lines}) <= MOST_LINES


def test_one_round_of_one_agent_can_be_reported_elsewhere(stored, cli, tmp_path):
    run = stored("run", "rounds=1", "topology.agents=1")
    assert cli("report", run, "--out", tmp_path / "there")[0] == 0
    assert "only one seed" in (tmp_path / "there" / "report.html").read_text()
    assert not (run / "report.html").exists()


def test_links_summed_by_sender_shade_the_agents(stored):
    (case,), _ = gather(
        [stored("run", "topology.agents=3963", "topology.kind=complete", "rounds=2")]
    )
    assert set(case.runs[0].links()["receiver"]) == {-1}
    graph, scale = plot_links([Drawing("", case.runs[0], "payload_bytes")]).axes
    assert len(graph.collections[0].get_offsets()) == 3963
    assert scale.get_xlabel() == "payload, by sender (computed)"


def test_a_new_report_removes_the_old_ones_files_and_no_others(tmp_path):
    for name in "fedftrl", "independent":
        fedftrl.run(
            {"rounds": 5, "algorithm": {"name": name}, "engine": {"kind": "local"}}, tmp_path / name
        )
    out = fedftrl.report([tmp_path / "fedftrl", tmp_path / "independent"]).parent
    assert list(out.glob("*/differences.*"))
    (out / "figures/mine.png").touch()
    fedftrl.report(out)
    assert not list(out.glob("*/differences.*"))
    assert (out / "figures/mine.png").exists()


def test_panels_of_like_height_share_a_scale():
    _, panels = grid(["low", "high", "huge"])
    for axes, top in zip(panels, (50, 70, 400), strict=True):
        axes.set_ylim(0, top)
    level(panels)
    assert [axes.get_ylim()[1] for axes in panels] == [70, 70, 400]


def test_overlapping_fault_windows_are_no_darker_than_one():
    def pixels(windows):
        figure, (axes,) = grid([""], height=1)
        shade_faults(axes, [{"kind": kind, "rounds": span} for kind, span in windows], 100)
        axes.set_xlim(0, 100)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return bytes(canvas.buffer_rgba())

    one = pixels([("drop", (10, 69))])
    assert pixels([("drop", (10 + n, 40 + n)) for n in range(30)]) == one != pixels([])


def test_link_drawings_share_one_colour_scale(stored):
    cases, _ = gather([stored("short", "rounds=3"), stored("long")])
    drawings = [Drawing("", case.runs[0], "payload_bytes") for case in cases]
    short, long, scale = plot_links(drawings).axes
    assert scale.get_xlim()[1] > cases[1].runs[0].links()["payload_bytes"].max()
    pale, dark = (axes.collections[0].get_colors()[:, :3].sum(axis=1) for axes in (short, long))
    assert pale.min() > dark.max() + 1
