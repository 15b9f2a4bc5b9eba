"""`linear` heeds the aim in experiments."""

import numpy as np
import pytest

import fedftrl
from fedftrl.agents.algorithm import Block
from support import local, on

WORLD = '''
import numpy as np

import fedftrl


class Tastes(fedftrl.Environment):
    """The first agent does best with arm 0, and the others with arm 1."""

    arms = 2
    features = {"rain": [0, 1]}

    def contexts(self, t):
        return {"rain": self.site.dice.uniform(t, "rain")}

    def means(self, t):
        return np.where(self.site.agents[:, None] == 0, [0.3, 0.7], [0.7, 0.3])
'''


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "world.py").write_text(WORLD)
    return {
        "rounds": 200,
        "topology": {"kind": "ring", "agents": 4},
        "environment": {"kind": f"{tmp_path}/world.py:Tastes"},
        "requests": {"rate": [60, 4, 4, 4]},
        "algorithm": {"name": "linear", "personal": False},
    }


def late_share(result, arm):
    return np.mean(result.actions[-2000:] == arm)


@pytest.mark.parametrize(("aim", "best"), [("requests", 0), ("agents", 1)])
@pytest.mark.parametrize(
    "tables",
    [
        {},
        {"privacy": {"masks": True}},
        {"faults": [{"kind": "drop", "probability": 0.2}], "messages": {"every": 2}},
        pytest.param(
            {"privacy": {"epsilon": 1, "noise": "batch"}, "rounds": 3000}, marks=pytest.mark.long
        ),
    ],
    ids=["exact", "masks", "gossip", "noise"],
)
def test_the_aim_decides_whether_a_busy_agent_outweighs_three_quiet_ones(spec, tables, aim, best):
    assert late_share(local(spec | tables | {"aim": aim}), best) > 0.8


def test_a_checkpoint_without_weights_or_powers_resumes(spec, tmp_path, monkeypatch, caplog):
    class Impatient(fedftrl.Watcher):
        def advance(self, done, total, on_best_arm):
            if done == 60:
                raise KeyboardInterrupt

    def as_released(block, named=Block.named_memory):
        return {k: v for k, v in named(block).items() if k not in ("weights", "powers")}

    spec = on("local", spec | {"aim": "agents"}, barrier_every=20, checkpoint_every_s=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Block, "named_memory", as_released)
        patch.setattr("fedftrl.coordinator.checkpoints.FORMAT", 3)
        patch.setattr("fedftrl.agents.algorithms.linear.Linear._weigh_equally", lambda self: None)
        fedftrl.run(spec, tmp_path / "run", watcher=Impatient())
    resumed = fedftrl.resume(tmp_path / "run")
    assert "does not fit" not in caplog.text
    assert late_share(resumed, 1) > 0.8
