"""The attacks on waves, on the tree and by pools recover what theory says they can."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

import fedftrl
from fedftrl.agents.gossip.carriers.exact import ExactSum
from fedftrl.agents.privacy import shared
from fedftrl.audits.estimators import estimate
from fedftrl.audits.recording import record
from fedftrl.audits.shadows import schedule
from fedftrl.audits.unmasking import parts, wave_sums
from fedftrl.spec.document import Document
from fedftrl.spec.resolve import resolve
from fedftrl.spec.sections import parse
from support import ROOT, on

pytestmark = pytest.mark.slow

MASKS = {"privacy": {"masks": True, "allow_exposed": True}}
SHARED = {"privacy": {"epsilon": 1.0, "noise": "shared"}}
BATCHED = {"algorithm": {"name": "batched"}}
BERNOULLI = {"environment": {"kind": "bernoulli"}}
DROP = {"faults": [{"kind": "drop", "probability": 0.3}]}
ALL_BUT_ONE = [0, 1, 2, 3]


# Agent 0 holds up the first wave, and agent 6 dies once it has sent its part.
DYING = {"rounds": 90, "topology": {"kind": "path", "agents": 7}} | MASKS | BATCHED
DYING["faults"] = [
    {"kind": "crash", "agents": [0], "rounds": [19, 90]},
    {"kind": "crash", "agents": [6], "rounds": [22, 90]},
]


def batch_noise(epsilon):
    return {"privacy": {"epsilon": epsilon, "noise": "batch"}}


def graph(kind, agents=5, rounds=300, **keys):
    return {"rounds": rounds, "topology": {"kind": kind, "agents": agents, **keys}}


def found(spec, curious=None, **algorithm):
    spec = spec | {"algorithm": spec.get("algorithm", {}) | algorithm}
    (own,) = fedftrl.audit(spec, curious=curious, compare=False)["algorithms"].values()
    return own


def pooled(spec, curious):
    plan = resolve(parse(Document.read(on("local", spec, measure_traffic=True)))).plan
    (first, *others), truth = record(plan, lambda t: None, curious)
    return replace(first, allies=tuple(others)), truth


def true_sums(view, truth, agents, waves, count):
    sums = np.zeros((count + 1, view.world.arms))
    np.add.at(sums, (waves, truth.arms[:, agents]), truth.losses[:, agents])
    return sums[:-1]


@pytest.fixture
def seeded_noise(monkeypatch):
    monkeypatch.setattr(shared, "urandom", random.Random(0).randbytes)


@pytest.mark.parametrize("faults", [{}, DROP])
@pytest.mark.parametrize(
    ("spec", "curious", "expected"),
    [
        (graph("complete") | MASKS, [0], [[1, 2, 3, 4]]),
        (graph("complete") | MASKS, [2], [[0, 1, 3, 4]]),
        (graph("complete"), [0], [[1], [2], [3], [4]]),
        (graph("path") | MASKS, [1], [[0], [2, 3, 4]]),
        (graph("ring", 6) | MASKS, [1, 4], [[0, 5], [2, 3]]),
        (graph("grid", 9) | MASKS, [1, 3], [[0], [2, 4, 5, 6, 7, 8]]),
    ],
)
def test_the_curious_work_out_the_true_sum_over_each_part(spec, curious, expected, faults):
    view, truth = pooled(spec | BATCHED | faults, curious)
    assert [part.tolist() for part in parts(view, *view.layout.trees)] == expected
    assert np.array_equal(schedule(view), truth.arms)
    for _, agents, waves, (sums,) in wave_sums(view):
        assert len(sums) >= 4
        true = true_sums(view, truth, agents, waves, len(sums))
        assert sums[:, :20] == pytest.approx(true, abs=1e-5)


def test_the_curious_work_out_the_true_sums_on_each_tree_and_in_a_wave_that_is_given_up():
    view, truth = pooled(DYING, [3])
    seen = list(wave_sums(view))
    assert [(part.tree, part.agents.tolist()) for part in seen] == [
        (0, [4, 5, 6]),
        (1, [1, 2]),
        (1, [4, 5]),
    ]
    assert np.array_equal(schedule(view)[truth.arms >= 0], truth.arms[truth.arms >= 0])
    for _, agents, waves, (sums,) in seen:
        true = true_sums(view, truth, agents, waves, len(sums))
        assert sums[:, :20] == pytest.approx(true, abs=1e-5)


def test_the_audit_would_notice_if_a_stopped_wave_were_sent_again(monkeypatch):
    def of_the_dead():
        view, truth = pooled(DYING, [3])
        errors = [np.abs(own[6].losses - truth.losses[:, 6])[:20] for own in estimate(view)[0]]
        return max((error <= 0.01).mean() for error in errors)

    assert of_the_dead() < 0.4

    def unless_opening(self, rows, totals, opening, use=ExactSum.use):
        if not opening:
            use(self, rows, totals, opening)

    monkeypatch.setattr(ExactSum, "use", unless_opening)
    assert of_the_dead() == 1


@pytest.mark.parametrize("curious", [None, range(15)])
@pytest.mark.long
def test_batch_noise_holds_the_curious_to_a_blind_guess(curious, monkeypatch):
    monkeypatch.setattr("os.urandom", random.Random(0).randbytes)
    hidden = found(batch_noise(1.0), curious, name="thompson")
    assert hidden["neighbour"]["losses"] < hidden["blind"]["losses"] + 0.02


def test_thompson_gives_away_every_loss_unless_it_has_batch_noise():
    spec = graph("complete") | {"algorithm": {"name": "thompson"}}
    assert found(spec)["neighbour"]["losses"] > 0.99
    assert found(spec | batch_noise(1.0))["neighbour"]["losses"] < 0.4


def test_batch_noise_with_a_huge_epsilon_hides_nothing_from_any_algorithm():
    assert found(graph("ring") | batch_noise(1000.0))["neighbour"]["losses"] > 0.99


def test_without_their_keys_the_sums_are_noise():
    view, _ = pooled(graph("complete") | MASKS | BATCHED, [2])
    ((*_, sums),) = wave_sums(replace(view, waves=[replace(view.waves[0], masks={})]))
    assert np.median(np.abs(sums)) > 1e9


def test_a_pull_that_is_alone_in_a_batched_sum_is_read_through_the_masks():
    view, truth = pooled(graph("complete", rounds=1500) | MASKS | BATCHED, [2])
    ((_, agents, waves, (sums,)),) = wave_sums(view)
    alone = (waves >= 0) & (sums[waves, 20 + truth.arms[:, agents]] == 1)
    (guesses,), _ = estimate(view)
    guessed = np.transpose([guesses[agent].losses for agent in agents])
    assert alone.sum() >= 3
    assert guessed[alone] == pytest.approx(truth.losses[:, agents][alone], abs=0.01)


def test_an_exposed_agent_gives_away_its_opening_batch_unless_it_adds_noise(seeded_noise):
    spec = graph("star", rounds=25) | BATCHED
    assert found(spec | MASKS)["exposed"]["agents"] == [1, 2, 3, 4]
    assert found(spec | MASKS)["exposed"]["losses"] >= 20 / 25
    assert found(spec | SHARED)["exposed"]["losses"] < 0.3


def test_all_but_one_see_through_most_of_the_last_share_of_noise(seeded_noise):
    spec = graph("complete", 16, rounds=23) | BATCHED | SHARED
    assert found(spec, range(15))["neighbour"]["losses"] > 0.3
    assert found(spec, [0])["neighbour"]["losses"] < 0.15


@pytest.mark.parametrize("name", ["fedftrl", "fedexp3"])
def test_short_waves_give_away_an_exposed_agents_zeros_and_ones(name):
    exposed = found(graph("path") | MASKS | BERNOULLI, name=name)["exposed"]
    assert exposed["agents"] == [0, 4]
    assert exposed["losses"] > 0.95 > 0.8 > exposed["blind"]


@pytest.mark.parametrize(
    "name", ["fedftrl", "adaptive", f"{ROOT}/examples/plugins/gossip_greedy.py:GossipGreedy"]
)
def test_two_rounds_in_a_wave_give_away_much_of_an_exposed_agent(name):
    spec = graph("complete", rounds=600) | MASKS | {"environment": {"arms": 4}}
    exposed = found(spec, ALL_BUT_ONE, name=name)["exposed"]
    assert exposed["losses"] > exposed["blind"] + 0.08


def test_a_total_tells_each_loss_where_all_agents_have_the_same():
    means = [[0.2, 0.5, 0.8, 0.4]] * 5
    spec = graph("complete") | MASKS | BATCHED | {"environment": {"means": means, "noise": 0.0}}
    assert found(spec)["neighbour"]["losses"] > 0.99


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        *((graph("complete"), name) for name in ("fedexp3", "gossip-ucb")),
        *((graph("ring"), name) for name in ("fedftrl", "drrb", "adaptive")),
        (graph("ring", directed=True), "fedftrl"),
        (graph("ring", redraw_every=7), "adaptive"),
    ],
)
def test_all_but_one_agent_recover_nearly_every_loss_from_gossip(spec, name):
    together = found(spec, ALL_BUT_ONE, name=name)
    assert together["neighbour"]["agents"] == 1
    assert together["neighbour"]["losses"] > 0.9


def test_two_agents_together_read_the_one_between_them_which_neither_can_alone():
    assert found(graph("ring", 8), [2, 4])["neighbour"]["most_exposed"]["losses"] > 0.95
    assert found(graph("ring", 8), [2])["neighbour"]["most_exposed"]["losses"] < 0.7


LIE = {"faults": [{"kind": "lie", "agents": [1], "how": "praise", "arm": 2, "strength": 1.0}]}


@pytest.mark.parametrize(
    ("spec", "algorithm"),
    [
        ({}, {"records": "tree", "rates": "paper"}),
        ({}, {"records": "averaged", "rates": "paper"}),
        ({}, {"mixing": "clipped", "radius": 0.2}),
        (LIE, {}),
        (LIE, {"name": "drrb"}),
        ({"faults": [{"kind": "leave", "agents": [1], "round": 99}]}, {}),
        ({"faults": [{"kind": "join", "agents": [1], "round": 99}]}, {}),
    ],
)
def test_on_the_complete_graph_no_other_way_of_gossip_hides_losses(spec, algorithm):
    assert found(graph("complete") | spec, **algorithm)["neighbour"]["losses"] > 0.9


def test_sums_of_records_tell_of_agents_out_of_earshot():
    own = found(graph("grid", 9), records="tree", rates="paper")
    assert own["neighbour"]["losses"] > 0.8
    assert own["non_neighbour"]["losses"] > own["blind"]["losses"] + 0.2


def test_a_comparison_leaves_out_what_the_mode_cannot_serve(cli, tmp_path):
    sets = "--set=rounds=30", "--set=topology.agents=4", "--set=privacy.masks=true"
    status, out, error = cli("audit", "--out", tmp_path, "--curious", "1, 2", *sets)
    findings = json.loads((tmp_path / "audit.json").read_text())
    assert status == 0
    assert list(findings["algorithms"]) == ["fedftrl", "fedexp3", "adaptive", "thompson", "batched"]
    assert list(findings["left_out"]) == ["gossip-ucb", "drrb"]
    assert "left out of the comparison: gossip-ucb, drrb" in error
    assert findings["curious"] == [1, 2]
    assert "agents 1, 2 together recover" in out


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("--set=messages.bits=8", "cannot read coded"),
        ("--set=messages.top=3", "cannot read coded"),
        ("--set=messages.every=4", "skips rounds"),
        (f"--set=algorithm.name={ROOT}/examples/plugins/trimmed_mean.py:TrimmedMean", "no average"),
        ("--curious=3,16", "no agent 16"),
        ("--curious=3;7", "no agent"),
        ("--curious=", "no agent"),
        ("--curious=" + ",".join(map(str, range(16))), "leave at least one"),
    ],
)
def test_what_cannot_be_attacked_is_refused_in_one_line(cli, tmp_path, word, cause):
    status, _, error = cli("audit", "--out", tmp_path / "audit", word)
    assert status == 2
    assert cause in error.splitlines()[-1]
    assert not (tmp_path / "audit").exists()


@pytest.mark.parametrize("keys", [{"requests": {"rate": 2}}, {"feedback": {"delay": 3}}])
def test_traffic_is_refused(keys):
    with pytest.raises(fedftrl.InputError, match=f"{next(iter(keys))}: the audit cannot read"):
        fedftrl.audit(keys)


def test_a_liar_cannot_be_curious():
    with pytest.raises(fedftrl.InputError, match="agent 1 lies"):
        fedftrl.audit(graph("complete") | LIE, curious=[1])
