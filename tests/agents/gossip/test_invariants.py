"""Gossip's invariants, checked in every round of runs on random graphs under random faults."""

import tomllib

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from fedftrl.agents.gossip.carriers import conserving
from fedftrl.agents.gossip.carriers.conserving import ConservingAverage
from fedftrl.agents.gossip.records import flood, tree
from fedftrl.coordinator.local_engine import local_host
from strategies import follow_records, plan_of, reproducible, specs, watch

FAULTY, ROUNDS = 30, 130
LONGEST_LAG = 4 * 15
AVERAGING = ["fedftrl", "fedexp3", "gossip-ucb", "drrb", "adaptive"]


def check_mass(spec):
    with reproducible(spec):
        host = local_host(plan_of(spec))
        agents = spec["topology"]["agents"]
        channels = zip(host.block.channels, host.gossip.carriers, strict=False)
        pairs = [pair for pair in channels if isinstance(pair[1], ConservingAverage)]
        added = [np.zeros(channel.value.shape[1]) for channel, _ in pairs]
        for (channel, carrier), total in zip(pairs, added, strict=True):
            watch(
                carrier, "finish", lambda t, c=channel, s=total: s.__iadd__(c.pending.sum(axis=0))
            )
        assert pairs
        for t in range(1, spec["rounds"] + 1):
            host.play(t, t)
            for (channel, carrier), total in zip(pairs, added, strict=True):
                in_flight = carrier.sent.sum(axis=0) - carrier.received.sum(axis=0)
                mass = carrier.held.sum(axis=0) + in_flight
                np.testing.assert_allclose(mass, [*total, agents], rtol=1e-9, atol=1e-7)
                assert np.isfinite(channel.value).all()
                assert (carrier.held[:, -1] > 0).all()
            assert all(np.isfinite(state).all() for state in host.block.states)


def check_records(spec):
    with reproducible(spec):
        plan = plan_of(spec)
        host = local_host(plan)
        made, applied = follow_records(host, FAULTY)
        links = 2 * plan.network.graph.edges
        for t in range(1, spec["rounds"] + 1):
            host.play(t, t)
            due = made[: max(0, t - plan.world.diameter)].sum(axis=0)
            assert (
                applied.sum(axis=0) <= due + 1e-6 + (plan.mixing.records == "tree") * 1e-5
            ).all(), "applied early, or twice"
            assert len(host.gossip.inbox.held) <= links * LONGEST_LAG
        np.testing.assert_allclose(
            applied.sum(axis=0) - made.sum(axis=0),
            0,
            atol=1e-6 if plan.mixing.records == "flood" else 1e-5,
        )
        assert not host.gossip.inbox.held
        part = host.gossip.records.part
        assert not part.going if plan.mixing.records == "flood" else (part.sources < 0).all()


def mixing(spec, how):
    return spec | {"algorithm": spec["algorithm"] | {"mixing": how}}


def with_records(spec, how):
    return spec | {"algorithm": spec["algorithm"] | {"rates": "paper", "mixing": how}}


conserved = specs(60, FAULTY, AVERAGING).map(lambda spec: mixing(spec, "conserving"))
flooded = st.builds(
    with_records, specs(ROUNDS, FAULTY, ["fedftrl"]), st.sampled_from(["plain", "conserving"])
)


@given(conserved)
def test_mass_held_plus_mass_in_flight_is_conserved(spec):
    check_mass(spec)


@given(flooded)
def test_each_agent_applies_each_record_once_after_the_network_heals(spec):
    check_records(spec)


@given(specs(40, algorithms=["fedftrl"]))
def test_on_a_reliable_network_a_record_is_applied_in_round_s_plus_d_plus_1(spec):
    spec = with_records(spec, "plain") | {"engine": {"kind": "local", "measure_traffic": True}}
    with reproducible(spec):
        plan = plan_of(spec)
        host = local_host(plan)
        made, applied = follow_records(host, 40)
        host.play(1, 40)
        wait = plan.world.diameter + 1
        assert made.any()
        assert not applied[: wait + 1].any()
        np.testing.assert_allclose(
            applied[wait:] - made[:-wait, None],
            0,
            atol=1e-8 if plan.mixing.records == "flood" else 1e-6,
        )


@given(specs(60, FAULTY))
def test_plain_mixing_stays_finite_under_faults(spec):
    with reproducible(mixing(spec, "plain")):
        host = local_host(plan_of(mixing(spec, "plain")))
        host.play(1, 60)
        assert all(np.isfinite(part).all() for part in host.block.memory())


def test_a_backlog_of_records_stays_small_under_steady_loss():
    spec = {"rounds": 1000, "algorithm": {"rates": "paper"}, "topology": {"agents": 4}}
    host = local_host(plan_of(spec | {"faults": [{"kind": "drop", "probability": 0.5}]}))
    for t in range(1, 1000, 10):
        host.play(t, t + 9)
        assert np.diff(host.gossip.records.part.spans).max() < 30 * 4


def _forgets_what_it_received(monkeypatch):
    receive = conserving._receive
    monkeypatch.setattr(
        conserving, "_receive", lambda held, had, *rest: receive(held, had.copy(), *rest)
    )


def _never_repeats(monkeypatch):
    arrange = flood._arrange

    def once(backlog, rows, first_sent, t, speaking, starts, acknowledged, spans):
        sent = np.full_like(acknowledged, t - 1)
        return arrange(backlog, rows, first_sent, t, speaking, starts, sent, spans)

    monkeypatch.setattr(flood, "_arrange", once)


def _applies_own_records_twice(monkeypatch):
    take = flood.Flood._take_own

    def twice(self, t, rows):
        self._ledger[0, t % self._ledger.shape[1], 0, 1] += self._records.weights[0]
        take(self, t, rows)

    monkeypatch.setattr(flood.Flood, "_take_own", twice)


def _drops_what_is_due_while_down(monkeypatch):
    apply = tree._apply_due

    def dropping(due, any_due, t, up, *rest):
        due[t % len(due), ~up] = 0
        apply(due, any_due, t, up, *rest)

    monkeypatch.setattr(tree, "_apply_due", dropping)


@pytest.mark.parametrize(
    ("plant", "check", "cases"),
    [
        (_forgets_what_it_received, check_mass, conserved),
        (_never_repeats, check_records, flooded),
        (_applies_own_records_twice, check_records, flooded),
        (_drops_what_is_due_while_down, check_records, flooded),
    ],
)
def test_a_planted_fault_is_caught_with_a_spec_that_reproduces_it(monkeypatch, plant, check, cases):
    plant(monkeypatch)
    search = settings(phases=[Phase.generate], report_multiple_bugs=False)(given(cases)(check))
    with pytest.raises(AssertionError) as caught:
        search()
    spec = tomllib.loads(caught.value.__notes__[0].partition("\n")[2])
    with pytest.raises(AssertionError):
        check(spec)
    monkeypatch.undo()
    check(spec)
