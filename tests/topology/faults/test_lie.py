import json
import tomllib

import numpy as np
import pytest
from hypothesis import given

import fedftrl
from fedftrl import InputError
from fedftrl.coordinator.local_engine import local_host
from strategies import plan_of, reproducible, specs, watch
from support import ROOT, local, on

LIARS = tomllib.loads((ROOT / "examples/network/liars.toml").read_text()) | {"rounds": 600}
(PRAISE,) = LIARS["faults"]


def score(algorithm, lie=PRAISE):
    summary = local(LIARS | {"algorithm": algorithm, "faults": [lie]}).summary
    return summary["regret"]["mean"] / summary["regret"]["uniform"]


@pytest.mark.parametrize("mixing", ["plain", "conserving"])
@pytest.mark.parametrize("name", ["fedftrl", "adaptive", "fedexp3", "gossip-ucb"])
def test_two_liars_make_everyone_do_worse_than_uniform_play(name, mixing):
    assert score({"name": name, "mixing": mixing}) > 1


@pytest.mark.parametrize("how", ["noise", "flip", "praise"])
@pytest.mark.parametrize("name", ["fedftrl", "adaptive"])
def test_clipping_holds_against_each_kind_of_lie(name, how):
    assert score({"name": name, "mixing": "clipped"}, PRAISE | {"how": how}) < 0.25


@pytest.mark.slow
def test_clipping_bears_delay_and_loss_and_still_holds_liars():
    harms = [{"kind": "delay", "lag": 2}, {"kind": "drop", "probability": 0.2}]

    def regret(mixing, *lies):
        spec = {"algorithm": {"name": "adaptive", "mixing": mixing}, "faults": [*harms, *lies]}
        summary = local(LIARS | spec).summary
        assert summary["notes"] == []
        return summary["regret"]

    assert regret("clipped")["mean"] < 2 * regret("auto")["mean"]
    lied_to = regret("clipped", PRAISE)
    assert lied_to["mean"] < lied_to["uniform"] / 10


def test_a_trimmed_mean_holds_as_a_plug_in_and_without_the_trim_it_does_not():
    name = f"{ROOT}/examples/plugins/trimmed_mean.py:TrimmedMean"
    assert score({"name": name}) < 0.25
    assert score({"name": name, "trim": 0}) > 1


@pytest.mark.parametrize(("how", "expected"), [("flip", [-1, -2]), ("praise", [7, -4])])
def test_a_lie_changes_what_is_sent_in_its_rounds_and_not_what_the_liar_holds(how, expected):
    lie = {"kind": "lie", "agents": [1], "how": how, "arm": 1, "strength": 3, "rounds": [1, 1]}
    spec = {"topology": {"agents": 2}, "environment": {"arms": 2}, "faults": [lie]}
    host, heard = local_host(plan_of(on("local", spec))), []
    host.algorithm.learn = lambda *_: None
    host.gossip.tap = lambda t, link, fields: heard.append(np.frombuffer(fields[3]).tolist())
    host.algorithm.cumulative_loss.value[:] = 1, 2
    host.play(1, 2)
    assert heard[:3] == [expected, [1, 2], [1, 2]]


def test_regret_is_the_honest_agents_on_their_own_losses(tmp_path):
    means = {"kind": "bernoulli", "means": [[0.4, 0.6], [0.4, 0.6], [1.0, 0.0]]}
    lie = {"kind": "lie", "agents": [2], "how": "noise"}
    result = local({"rounds": 50, "environment": means, "faults": [lie]}, tmp_path)
    regret = json.loads((tmp_path / "summary.json").read_text())["regret"]
    expected = 0.2 * result.actions[:, :2].sum(axis=0)
    assert regret["per_agent"] == [*map(pytest.approx, expected), None]
    assert regret["mean"] == pytest.approx(expected.mean())
    fedftrl.report(tmp_path)


@given(specs(30, algorithms=["fedftrl", "adaptive", "fedexp3"]))
def test_clipping_keeps_the_sum_of_honest_agents(spec):
    spec["algorithm"] |= {"mixing": "clipped", "radius": 0.05, "records": "auto"}
    with reproducible(spec):
        host = local_host(plan_of(spec))
        channel = host.block.channels[0]
        added = np.zeros(channel.value.shape[1])
        watch(host.gossip.carriers[0], "finish", lambda t: added.__iadd__(channel.pending.sum(0)))
        host.play(1, 30)
        np.testing.assert_allclose(channel.value.sum(axis=0), added, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"faults": [PRAISE | {"arm": 4}]}, "faults.0.arm: there is no arm 4"),
        ({"faults": [{"kind": "lie", "agents": [1], "how": "praise"}]}, "say which arm"),
        ({"algorithm": {"mixing": "clipped", "records": "flood"}}, "would not be clipped"),
        ({"algorithm": {"mixing": "clipped", "name": "thompson"}}, "outweigh offers"),
        ({"algorithm": {"mixing": "clipped", "name": "drrb"}}, "maximum"),
    ],
)
def test_what_cannot_be_served_is_refused_with_the_reason(change, message):
    with pytest.raises(InputError, match=message):
        plan_of(LIARS | change)


@pytest.mark.parametrize(
    ("name", "how", "idle"),
    [
        ("independent", "flip", True),
        (f"{ROOT}/examples/plugins/accelerated_ucb.py:AcceleratedUCB", "flip", False),
        ("fedftrl", "praise", False),
    ],
)
def test_a_lie_that_changes_no_message_gets_a_note(name, how, idle):
    spec = LIARS | {"rounds": 2, "algorithm": {"name": name}, "faults": [PRAISE | {"how": how}]}
    assert ("changes no message" in str(local(spec).summary["notes"])) == idle


def test_praise_that_would_change_no_message_is_refused():
    algorithm = {"name": f"{ROOT}/examples/plugins/accelerated_ucb.py:AcceleratedUCB"}
    with pytest.raises(InputError, match=r"faults\.0\.how: praise needs an average"):
        local(LIARS | {"algorithm": algorithm, "faults": [PRAISE]})
