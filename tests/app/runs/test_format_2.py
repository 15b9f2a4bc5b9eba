"""What the release of format 2 stored opens and resumes."""

import json
import platform
import runpy
import shutil
import tarfile

import pytest

import fedftrl
from fedftrl.coordinator.checkpoints import CheckpointStore
from fedftrl.migrations.specs import upgraded
from fedftrl.spec.document import Document
from support import ROOT, local

HERE = ROOT / "tests/app/format-2"
HASHES = json.loads((HERE / "hashes.json").read_text())
specs = runpy.run_path(str(HERE / "make.py"))["specs"]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors round differently"),
]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(HERE / "stored.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(autouse=True)
def no_plot(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.mark.parametrize("name", specs("same"))
def test_a_released_spec_gives_the_released_actions(name):
    assert local(specs("same")[name]).summary["actions_sha256"] == HASHES[name]


@pytest.mark.parametrize("name", [n for n in specs("same", "changed") if "ray" not in n])
def test_a_stored_run_resumes_as_it_began(stored, name):
    assert fedftrl.resume(stored / name).summary["actions_sha256"] == HASHES[name]


@pytest.mark.ray
@pytest.mark.parametrize("name", [name for name in specs("same") if "ray" in name])
def test_a_stored_run_resumes_on_ray(stored, shared_ray, name):
    assert fedftrl.resume(stored / name).summary["actions_sha256"] == HASHES[name]


def check_goes_on(folder, caplog):
    stored = CheckpointStore(folder / "checkpoints").latest(pytest.fail)
    actions = fedftrl.resume(folder).actions
    assert "does not fit" not in caplog.text
    assert (stored.round, actions.shape) == (30, (60, 6))
    assert (actions[:30] == stored.actions).all()


@pytest.mark.parametrize("name", [name for name in specs("mended") if "ray" not in name])
def test_a_stored_run_whose_rules_have_changed_goes_on_from_its_checkpoint(stored, name, caplog):
    check_goes_on(stored / name, caplog)


@pytest.mark.ray
def test_it_does_so_on_ray(stored, shared_ray, caplog):
    check_goes_on(stored / "ray-ucb", caplog)


def test_a_finished_run_and_a_sweep_open(stored):
    assert fedftrl.load(stored / "finished").summary["actions_sha256"] == HASHES["drop"]
    assert fedftrl.load(stored / "sweep")["actions_sha256"].to_list() == HASHES["sweep"]


def test_a_stored_sweep_resumes_as_it_began(stored, cli):
    assert cli("resume", stored / "begun-sweep")[0] == 0
    assert fedftrl.load(stored / "begun-sweep")["actions_sha256"].to_list() == HASHES["sweep"]


@pytest.mark.long
def test_a_stored_report_is_replaced_by_a_new_one(stored, tmp_path):
    folder = shutil.copytree(stored / "finished", tmp_path / "run")
    assert "base64" in fedftrl.report([folder, stored / "sweep"]).read_text()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("hub,site 1\nhub,site 2\n", ("hub", "site 1", "site 2")),
        ("0 1 2\n1 2 3\n", ("0", "1", "2")),
    ],
)
def test_an_edge_list_that_is_now_in_doubt_is_read_as_when_the_run_began(tmp_path, text, names):
    (tmp_path / "graph.txt").write_text(text)
    spec = Document.read({"topology": {"path": tmp_path / "graph.txt"}})
    assert upgraded(spec, 2).graph.parameters.read().names == names
