"""What `[privacy]` and exact mixing accept, and what a run says of them."""

import numpy as np
import pytest

import fedftrl
from fedftrl.coordinator.barriers import Watcher
from strategies import plan_of
from support import local

SHARED = {"noise": "shared", "epsilon": 1.0}
MASKS = {"masks": True}
EXPOSING = MASKS | {"allow_exposed": True}
BATCHED = {"name": "batched"}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"algorithm": {"name": "drrb", "mixing": "exact"}}, "takes a maximum"),
        (
            {"algorithm": {"name": "gossip-ucb"}, "privacy": MASKS},
            "privacy.masks: .* takes a maximum",
        ),
        ({"algorithm": BATCHED | {"mixing": "plain"}}, "sums need exact mixing"),
        ({"algorithm": {"mixing": "plain"}, "privacy": MASKS}, "masks cancel only in an exact sum"),
        (
            {"algorithm": {"records": "flood"}, "privacy": MASKS},
            "algorithm.records: .* travel unmasked",
        ),
        ({"privacy": SHARED}, "privacy.noise: shared noise .* does not bound"),
        ({"algorithm": {"name": "adaptive"}, "privacy": SHARED}, "does not bound"),
        ({"privacy": {"noise": "shared"}}, "privacy.noise: shared noise needs privacy.epsilon"),
        ({"privacy": SHARED | {"masks": False}}, "privacy.masks: .* protects nobody"),
        ({"privacy": SHARED | {"epsilon": 1e-9}}, "privacy.epsilon: .* from 0.001 to 1000"),
        ({"topology": {"kind": "ring", "directed": True}, "privacy": MASKS}, "needs answers"),
        ({"topology": {"kind": "rgg", "redraw_every": 5}, "privacy": MASKS}, "links that stay"),
        (
            {"faults": [{"kind": "lie", "agents": [1], "how": "flip"}], "privacy": MASKS},
            "would hide a liar",
        ),
        (
            {"topology": {"kind": "star"}, "privacy": MASKS},
            "hide nothing of agents 1–15: .*more links, .*privacy.epsilon, .*allow_exposed",
        ),
        (
            {"topology": {"kind": "ring"}, "privacy": MASKS, "algorithm": {"name": "batched"}}
            | {"faults": [{"kind": "leave", "agents": [1], "round": 3}]},
            "in 8 of 10 rounds, .* none of them exposed; .*allow_exposed",
        ),
        (
            {"privacy": MASKS, "faults": [{"kind": "leave", "agents": [1], "round": 3}]},
            "in round 3 these faults make agents give up a wave .* partial sum .*allow_exposed",
        ),
        (
            {"messages": {"top": 2}, "faults": [{"kind": "drop", "probability": 0.1}]},
            "messages.top: .* use messages.bits",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(spec, words):
    with pytest.raises(fedftrl.InputError, match=words):
        local(spec | {"rounds": 10})


@pytest.mark.parametrize(
    ("spec", "statement"),
    [
        ({}, "none: a neighbour may work out an agent's losses from its messages"),
        ({"algorithm": {"name": "independent"}, "privacy": MASKS}, "nothing passed between agents"),
        (
            {"privacy": {"epsilon": 2.0}},
            "each loss is private (ε = 2) from all other agents together",
        ),
        ({"privacy": MASKS}, "an agent sees only sums over 15 or more others"),
        ({"privacy": EXPOSING, "topology": {"agents": 2}}, "masks hide nothing on this graph"),
        (
            {"privacy": SHARED, "algorithm": BATCHED, "topology": {"kind": "path"}},
            "each loss is private (ε = 1) from any one other agent; an agent sees only sums over "
            "2 or more others, apart from the numbers of 2 exposed agents",
        ),
    ],
)
def test_the_summary_says_what_was_private_and_from_whom(spec, statement):
    assert local(spec | {"rounds": 5}).summary["privacy"]["statement"] == statement


def test_a_masked_run_names_the_exposed_before_it_starts(tmp_path):
    (tmp_path / "g.edges").write_text("oslo bern\nbern rome\nrome oslo\nrome faro\n")
    events = []

    class Ears(Watcher):
        note = stage = staticmethod(events.append)

    spec = {"rounds": 5, "topology": {"path": str(tmp_path / "g.edges")}, "privacy": EXPOSING}
    fedftrl.run(spec | {"engine": {"kind": "local"}}, watcher=Ears())
    (note,) = [event for event in events if event.startswith("masks hide nothing of agent faro:")]
    assert events.index(note) < events.index("Starting")


@pytest.mark.parametrize(
    ("noise", "name"), [("local", "adaptive"), ("batch", "thompson"), ("shared", "batched")]
)
def test_noise_under_deadlines_is_refused_unless_replays_are_allowed(noise, name):
    privacy = {"noise": noise, "epsilon": 1.0}
    spec = {"algorithm": {"name": name}, "engine": {"deadline_ms": 50}, "privacy": privacy}
    with pytest.raises(fedftrl.InputError, match=r"spend ε again .* privacy.allow_replay"):
        plan_of(spec)
    assert not plan_of(spec | {"privacy": privacy | {"allow_replay": True}}).mixing.exact_replay


class Impatient(fedftrl.Algorithm):
    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.total = block.sum(1)

    def choose(self, t):
        return np.zeros(len(self.block.agents), dtype=int)

    def observe(self, t, arms, losses):
        self.total.ask(losses[:, None])


def test_a_plugin_cannot_ask_twice_at_once():
    with pytest.raises(fedftrl.InputError, match=r"in round 2: it asked for a sum while"):
        local({"rounds": 5, "algorithm": {"name": Impatient}})


def test_a_sum_with_no_bound_gets_no_shared_noise():
    with pytest.raises(fedftrl.InputError, match="does not bound"):
        local({"rounds": 5, "algorithm": {"name": Impatient}, "privacy": SHARED})
