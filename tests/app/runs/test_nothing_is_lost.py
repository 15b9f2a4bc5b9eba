"""The one rule of every command that writes a folder, as a property.

Whatever a folder holds and wherever a command fails, nothing that is not ours changes, and the old
result stays until a new one stands.
"""

import errno
import os
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fedftrl
from fedftrl.runs.as_sites import write_sites
from fedftrl.runs.locking import mend
from fedftrl.runs.overwriting import replace_report
from fedftrl.spec.document import Document
from fedftrl.study import reproducing
from fedftrl.study.parts import QUICK
from support import ROOT

pytestmark = pytest.mark.slow

STORED = ROOT / "tests/app/format-1"
TINY = {"rounds": 4, "topology": {"agents": 2}, "environment": {"arms": 2}}
RUN = TINY | {"engine": {"kind": "local", "barrier_every": 2, "checkpoint_every_s": 0}}


def report(folder, figure="new"):
    page = f'<a href="figures/{figure}.png"></a><footer>Made by fedftrl 0.1.0.</footer>'
    files = {f"figures/{figure}.png": b"", "tables/all.tex": b"", "report.html": page.encode()}
    replace_report(folder, files)


def sweep(folder):
    fedftrl.sweep(TINY | {"sweep": {"seeds": 2}}, folder, overwrite=True, jobs=1)


def tune(folder):
    fedftrl.tune(TINY | {"tune": {"trials": 1, "seeds": 1}}, folder, overwrite=True)


def sites(folder):
    write_sites(Document.read(TINY), folder, [], [], 7000, note=lambda _: None)


def reproduce(folder):
    """A study of one small sweep in each column."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reproducing, "searches", lambda _: {})
        patch.setattr(reproducing, "parts", lambda *_: {"part": TINY | {"sweep": {"seeds": 1}}})
        patch.setattr(reproducing, "judge", lambda _: [])
        patch.setattr(reproducing, "write_study", lambda out, *_: report(out))
        reproducing.reproduce(folder, QUICK, None, 1, fedftrl.Watcher())


# Each command, and the files that show that its result stands.
COMMANDS = {
    "run": (lambda folder: fedftrl.run(RUN, folder, overwrite=True), ["summary.json"]),
    "sweep": (sweep, ["runs/case-0/seed-0/summary.json", "runs/case-0/seed-1/summary.json"]),
    "tune": (tune, ["best.toml"]),
    "audit": (lambda to: fedftrl.audit(TINY, to, compare=False, overwrite=True), ["audit.json"]),
    "report": (report, ["report.html"]),
    "sites": (sites, ["site-0.toml", "site-1.toml"]),
    "reproduce": (reproduce, ["report.html"]),
}
LONG = "tune", "reproduce"
THEIRS = [
    *(
        "best.toml",
        "tune.json",
        "site-0.toml",
        "site-1.key",
        "study.json",
        "paper/part/results.csv",
    ),
    *("notes.txt", "curves.csv", "summary.json", "sweep.json", "audit.json", "report.html"),
    *(".lock", ".replaced/notes.txt", ".replaced/times.csv", "checkpoints/model.pt"),
    *("figures/new.png", "runs/mine.txt", "runs/case-0/seed-0/notes.txt", "results.csv"),
]
LINKS = ["runs", "runs/case-0", "checkpoints", "figures", ".replaced", "spec.toml", "audit.json"]
LINKS += ["site-0.key", "paper"]


def held(root):
    """Files by their bytes, and links by where they lead. An empty lock is nobody's loss."""
    found = {}
    for above, folders, files in os.walk(root):
        for path in (Path(above, name) for name in folders + files):
            if path.is_symlink():
                found[path] = path.readlink()
            elif path.is_file() and (path.name != ".lock" or path.stat().st_size):
                found[path] = path.read_bytes()
    return found


def furnish(root, old, files, link):
    """Returns the folder, and what in the whole tree is not its result."""
    folder, other = root / "out", shutil.copytree(STORED / "sweep", root / "other")
    folder.mkdir()
    if old in ("finished", "unfinished", "sweep"):
        shutil.copytree(STORED / old, folder, dirs_exist_ok=True)
    if old:
        report(folder, "old")
        (folder / "audit.json").write_text('{"format": 2, "recovered": 1.0}')
    if link and (folder / link).exists():
        (folder / link).rename(other / "moved")
    ours = held(folder)
    if link:
        (folder / link).parent.mkdir(exist_ok=True)
        target = other / "moved" if (other / "moved").exists() else other / link
        (folder / link).symlink_to(target)
    for path in (folder / name for name in files):
        reserved = old == "unfinished" and path.name == "curves.csv"  # its record says so
        if not path.exists() and not reserved:
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text("mine")
    return folder, {path: data for path, data in held(root).items() if path not in ours}


@contextmanager
def failing(step, blow, root):
    """That step which changes a file meets the blow. A kill leaves the files as they are then."""
    steps, frozen = iter(range(10**6)), root.with_name("frozen")

    def guarded(original):
        def call(*arguments, **options):
            if next(steps) == step:
                if blow == "kill":
                    shutil.copytree(root, frozen, symlinks=True)
                raise OSError(errno.ENOSPC, "full") if blow == "disk" else KeyboardInterrupt
            return original(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in (Path, "replace"), (Path, "unlink"), (os, "fsync"):
            patch.setattr(owner, name, guarded(getattr(owner, name)))
        patch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
        with suppress(fedftrl.InputError, fedftrl.RunError, KeyboardInterrupt):
            yield
    if frozen.exists():
        shutil.rmtree(root)
        frozen.rename(root)


@pytest.mark.parametrize(
    "command", [pytest.param(c, marks=[pytest.mark.long] * (c in LONG)) for c in COMMANDS]
)
def test_nothing_of_anothers_changes_and_the_old_result_stays_until_a_new_one_stands(command):
    work, marks = COMMANDS[command]
    usual = {"run": "finished", "sweep": "sweep", "reproduce": None}.get(command, "report")

    @settings(max_examples=settings().max_examples // (10 if command in ("sweep", *LONG) else 2))
    @given(
        old=st.just(usual) | st.sampled_from([None, "finished", "unfinished", "sweep"]),
        files=st.sets(st.sampled_from(THEIRS), max_size=2),
        link=st.none() | st.sampled_from(LINKS),
        step=st.integers(0, 120 if command in ("run", "sweep", "reproduce") else 16),
        blow=st.sampled_from(["kill", "disk", "Ctrl-C"]),
    )
    def check(old, files, link, step, blow):
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, "root")
            folder, theirs = furnish(root, old, files, link)
            before = held(root)
            with failing(step, blow, root):
                work(folder)
            mend(folder)
            after = held(root)
            assert theirs.items() <= after.items()
            assert all(path.is_relative_to(folder) for path in after.keys() - before.keys())
            if not all(after.get(folder / m) not in (None, before.get(folder / m)) for m in marks):
                aside = folder / ".fedftrl-replaced-001"
                for path, data in before.items() - theirs.items():
                    assert data in (after.get(path), after.get(aside / path.relative_to(folder)))

    check()
