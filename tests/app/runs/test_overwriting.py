"""Only what a folder's own record lists is ever deleted, wherever a command is cut short."""

import itertools
import shutil
from pathlib import Path

import pytest

import fedftrl
from fedftrl import InputError
from fedftrl.base.files import fresh_folder
from fedftrl.plots import regret
from support import ROOT

pytestmark = pytest.mark.slow

TINY = {"rounds": 4, "topology": {"agents": 2}, "environment": {"arms": 2}}
RUN = TINY | {"engine": {"kind": "local", "barrier_every": 2, "checkpoint_every_s": 0}}
STORED = ROOT / "tests/app/format-1"
MINE = ["checkpoints/model.pt", "journal.csv", "replay.toml", "figures/mine.png", "runs/mine/a.txt"]


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return dict.fromkeys(names, b"mine")


def held(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def with_a_report(folder):
    put(folder, "figures/regret.png", "tables/all.tex")
    page = '<a href="figures/regret.png"></a><footer>Made by fedftrl 0.1.0.</footer>'
    (folder / "report.html").write_text(page)
    return folder


@pytest.fixture(autouse=True)
def blank_plot(monkeypatch):
    """These tests make many runs, and drawing is most of a tiny one."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setattr(regret, "plot_regret", lambda *_: regret.Figure((0.1, 0.1)))


@pytest.mark.parametrize("old", [None, "finished", "unfinished"])
def test_a_users_files_outlive_an_overwrite_and_a_resume(tmp_path, old):
    if old:
        shutil.copytree(STORED / old, tmp_path, dirs_exist_ok=True)
    mine = put(tmp_path, *MINE)
    result = fedftrl.run(RUN, tmp_path, overwrite=True)
    assert fedftrl.resume(tmp_path).journal is None
    assert mine.items() <= held(tmp_path).items()
    assert held(tmp_path).keys() - mine == {"summary.json", *result.summary["files"]}


@pytest.mark.parametrize(
    "name", ["curves.csv", "summary.json", "checkpoints", "checkpoints/round-00000007.ckpt"]
)
def test_a_run_is_refused_where_it_would_replace_a_users_file(tmp_path, name):
    mine = put(tmp_path, name)
    with pytest.raises(InputError, match=f"{name}: this would be replaced, and no record"):
        fedftrl.run(RUN, tmp_path, overwrite=True)
    assert held(tmp_path) == mine


@pytest.mark.parametrize("name", ["spec.toml", "links.csv"])
def test_a_run_never_replaces_a_file_that_it_reads(tmp_path, name):
    fedftrl.run(RUN, tmp_path)
    before, file = held(tmp_path), tmp_path / name
    graph = {"path": str(file), "columns": ["sender", "receiver"]}
    spec = file if name == "spec.toml" else RUN | {"topology": graph}
    with pytest.raises(InputError, match=f"{name}: this is read, and would be replaced"):
        fedftrl.run(spec, tmp_path, overwrite=True)
    assert held(tmp_path) == before


def test_a_record_cannot_name_files_that_no_run_writes(tmp_path):
    fedftrl.run(RUN, tmp_path / "run")
    mine, summary = put(tmp_path, "precious", "run/notes"), tmp_path / "run/summary.json"
    listed = '"files": ["../precious", "notes", '
    summary.write_text(summary.read_text().replace('"files": [', listed))
    fedftrl.run(RUN, tmp_path / "run", overwrite=True)
    assert mine.items() <= held(tmp_path).items()


def test_a_sweep_replaces_its_own_runs_and_report_and_nothing_else(tmp_path):
    with_a_report(shutil.copytree(STORED / "sweep", tmp_path, dirs_exist_ok=True))
    shutil.copytree(STORED / "finished", tmp_path / "runs/20260101-120000")
    put(tmp_path, *MINE, "runs/case-0/seed-0/notes.txt")
    mine = {k: v for k, v in held(tmp_path).items() if "2026" in k or k in MINE or "notes" in k}
    fedftrl.sweep(TINY | {"sweep": {"seeds": [7]}}, tmp_path, overwrite=True)
    assert mine.items() <= held(tmp_path).items()
    rest = {name for name in held(tmp_path).keys() - mine if "seed-7" not in name}
    assert rest == {"sweep.json", "results.csv"}


def test_a_sweep_does_not_take_anothers_run_for_its_own(tmp_path):
    shutil.copytree(STORED / "sweep", tmp_path, dirs_exist_ok=True)
    shutil.copytree(STORED / "finished", tmp_path / "runs/case-0/seed-7")
    before = held(tmp_path)
    with pytest.raises(InputError, match=r"seed-7/summary.json: this would be replaced"):
        fedftrl.sweep(TINY | {"sweep": {"seeds": [7]}}, tmp_path, overwrite=True)
    assert held(tmp_path) == before


def test_a_sweep_that_is_interrupted_before_its_first_run_gives_the_old_one_back(tmp_path):
    class Impatient(fedftrl.Watcher):
        def ended(self, done, total, failed):
            raise KeyboardInterrupt

    before = held(with_a_report(shutil.copytree(STORED / "sweep", tmp_path, dirs_exist_ok=True)))
    with pytest.raises(KeyboardInterrupt):
        fedftrl.sweep(TINY | {"sweep": {"seeds": 1}}, tmp_path, overwrite=True, watcher=Impatient())
    assert held(tmp_path) == before


def states_during(monkeypatch, folder, work):
    """Copies of the folder as a kill would leave it, before each file is moved or removed."""
    copies, numbers = [], itertools.count()

    def copying(step):
        def first_copy(path, *arguments, **options):
            if path.is_relative_to(folder) and path.exists():
                copies.append(shutil.copytree(folder, f"{folder}-{next(numbers)}"))
            return step(path, *arguments, **options)

        return first_copy

    with monkeypatch.context() as patch:
        for name in "replace", "unlink":
            patch.setattr(Path, name, copying(getattr(Path, name)))
        work()
    return [Path(copy) for copy in copies]


def whole(folder):
    return {name: data for name, data in held(folder).items() if not name.endswith(".partial")}


@pytest.mark.parametrize("old", ["finished", pytest.param("unfinished", marks=pytest.mark.long)])
def test_a_kill_at_any_step_leaves_the_old_run_or_the_new(tmp_path, monkeypatch, old):
    folder = with_a_report(shutil.copytree(STORED / old, tmp_path / "run"))
    mine, before, kept = put(folder, *MINE), held(folder), []
    for state in states_during(
        monkeypatch, folder, lambda: fedftrl.run(RUN, folder, overwrite=True)
    ):
        with pytest.raises(InputError, match="already holds"):
            fedftrl.run(RUN, state)
        kept.append(whole(state) == before)
        if not kept[-1]:
            assert fedftrl.resume(state).summary["rounds"] == 4
            assert whole(state).keys() == held(folder).keys() > mine.keys()
    assert kept == sorted(kept, reverse=True)
    assert 5 < sum(kept) < len(kept) - 5


@pytest.mark.parametrize("old", ["finished", "sweep"])
def test_a_kill_at_any_step_of_undoing_loses_nothing(tmp_path, monkeypatch, old):
    class Impatient(fedftrl.Watcher):
        def advance(self, *counts):
            raise KeyboardInterrupt

        ended = advance

    folder = with_a_report(shutil.copytree(STORED / old, tmp_path / "out"))
    start, spec = (
        (fedftrl.sweep, TINY | {"sweep": {"seeds": 1}}) if old == "sweep" else (fedftrl.run, RUN)
    )
    before = held(folder)

    def interrupted():
        with pytest.raises(KeyboardInterrupt):
            start(spec, folder, overwrite=True, watcher=Impatient())

    states = states_during(monkeypatch, folder, interrupted)
    assert len(states) > 2 * len(before)
    for state in states:
        fedftrl.load(state)
        assert whole(state) == before


@pytest.mark.parametrize("words", [["resume"], ["run", "--out"], ["report", "--x", "rounds"]])
def test_every_command_mends_a_run_that_format_1_left_split(tmp_path, cli, words):
    before = held(shutil.copytree(STORED / "finished", tmp_path, dirs_exist_ok=True))
    (tmp_path / ".replaced").mkdir()
    for name in "summary.json", "spec.toml":
        (tmp_path / name).replace(tmp_path / ".replaced" / name)
    cli(*words, tmp_path)
    assert held(tmp_path) == before


def test_resume_finishes_an_overwrite_that_was_killed_in_its_first_rounds(tmp_path):
    class Copying(fedftrl.Watcher):
        def advance(self, done, total, on_best_arm):
            if done == 2:
                shutil.copytree(tmp_path / "run", tmp_path / "killed")

    folder = shutil.copytree(STORED / "finished", tmp_path / "run")
    result = fedftrl.run(RUN, folder, overwrite=True, watcher=Copying())
    assert (tmp_path / "killed/.fedftrl-replaced-001/summary.json").exists()
    assert fedftrl.resume(tmp_path / "killed").curves.equals(result.curves)
    assert not (tmp_path / "killed/.fedftrl-replaced-001").exists()


@pytest.mark.parametrize("name", ["report.html", "tables/regret.csv"])
def test_a_report_does_not_replace_a_users_file(tmp_path, name):
    put(shutil.copytree(STORED / "finished", tmp_path, dirs_exist_ok=True), name)
    before = held(tmp_path)
    with pytest.raises(InputError, match=f"{name}: this would be replaced"):
        fedftrl.report(tmp_path)
    assert held(tmp_path) == before


def test_a_sweep_whose_runs_all_fail_gives_the_old_one_back(tmp_path):
    (tmp_path / "slip.py").write_text(
        "import fedftrl\n"
        "class Slip(fedftrl.Algorithm):\n"
        "    def choose(self, t): return 1 / 0\n"
        "    def observe(self, *seen): pass\n"
    )
    before = held(shutil.copytree(STORED / "sweep", tmp_path / "out"))
    spec = TINY | {"algorithm": {"name": f"{tmp_path}/slip.py:Slip"}, "sweep": {"seeds": 2}}
    with pytest.raises(fedftrl.RunError, match=r"all 2 runs failed.*slip.py.*results again"):
        fedftrl.sweep(spec, tmp_path / "out", overwrite=True, jobs=1)
    assert held(tmp_path / "out") == before


def test_a_run_of_a_sweep_is_not_replaced_alone_or_mistaken_for_another(tmp_path, cli):
    place = shutil.copytree(STORED / "sweep", tmp_path / "sweep") / "runs/case-0/seed-0"
    with pytest.raises(InputError, match="this is a run of the sweep"):
        fedftrl.run(RUN, place, overwrite=True)
    assert len(fedftrl.load(tmp_path / "sweep")) == 1
    fedftrl.run(place / "spec.toml", tmp_path / "other", sets=["algorithm.name=fedexp3"])
    stray = held(shutil.copytree(tmp_path / "other", place, dirs_exist_ok=True))
    assert len(fedftrl.load(tmp_path / "sweep")) == 0
    assert "seed-0/summary.json: this would be replaced" in cli("resume", tmp_path / "sweep")[2]
    assert held(place) == stray


def test_commands_of_one_second_get_a_folder_each(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    assert cli("run", "--set", "rounds=0")[0] == 2
    assert not list(tmp_path.iterdir())
    assert len({fresh_folder() for _ in range(5)}) == 5
