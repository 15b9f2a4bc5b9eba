import pytest

import fedftrl

pytestmark = pytest.mark.slow

PRIVATE = {
    "rounds": 6,
    "topology": {"agents": 2},
    "privacy": {"epsilon": 1.0},
    "engine": {"kind": "local", "barrier_every": 2, "checkpoint_every_s": 0},
}


class Impatient(fedftrl.Watcher):
    def advance(self, done, total, on_best_arm):
        if done == 4:
            raise KeyboardInterrupt


@pytest.fixture
def checkpoints(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fedftrl.run(PRIVATE, tmp_path, watcher=Impatient())
    return sorted(tmp_path.glob("checkpoints/*"))


def test_only_their_owner_can_read_checkpoints(checkpoints):
    assert [path.stat().st_mode & 0o777 for path in checkpoints] == [0o600] * 2


def test_resume_never_draws_new_noise_unasked(tmp_path, checkpoints):
    first = checkpoints[0].read_bytes()
    for path in checkpoints:
        path.write_bytes(b"")
    with pytest.raises(fedftrl.InputError, match=r"spends ε again.*--overwrite"):
        fedftrl.resume(tmp_path)
    checkpoints[0].write_bytes(first)
    assert "spends ε again" not in str(fedftrl.resume(tmp_path).summary["notes"])


@pytest.mark.parametrize(("seed", "said"), [(0, True), (1, False)])
def test_an_overwrite_says_when_it_noises_the_same_losses(tmp_path, checkpoints, seed, said):
    again = fedftrl.run(PRIVATE | {"seed": seed}, tmp_path, overwrite=True)
    assert ("spends ε again" in str(again.summary["notes"])) == said


def test_a_sweep_says_how_many_runs_noise_the_same_data(tmp_path, caplog):
    (tmp_path / "t.csv").write_text("round,agent,a,b\n1,x,0,1\n1,y,0,1\n")
    spec = {"environment": {"path": tmp_path / "t.csv"}, "privacy": {"epsilon": 1.0}}
    fedftrl.sweep(spec | {"sweep": {"seeds": 3}}, tmp_path / "out", jobs=1)
    assert "up to 3 of these runs draw their own privacy noise" in caplog.text
    assert "spends ε again" not in caplog.text
    fedftrl.sweep(spec | {"sweep": {"seeds": 1}}, tmp_path / "out", overwrite=True)
    assert "spends ε again" in caplog.text
