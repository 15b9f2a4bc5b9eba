import numpy as np
import polars as pl
import pytest

from fedftrl import InputError
from fedftrl.topology.faults.fault import Fate
from strategies import plan_of
from support import local, on, shared

RING = {"rounds": 200, "topology": {"kind": "ring", "agents": 4}, "environment": {"arms": 3}}


def under(*faults, **more):
    return local(RING | {"faults": list(faults)} | more)


def fates(spec):
    plan = plan_of(on("ray", spec, address="auto"))
    (briefing,) = plan.briefings([plan.everyone])
    every = []
    for t in range(1, plan.world.rounds + 1):
        every.append(Fate(plan.world.agents, len(briefing.links)))
        for effect in briefing.effects:
            effect.apply(t, every[-1])
    return briefing.links, every


def test_a_drop_touches_only_its_senders_receivers_and_rounds():
    drop = {"kind": "drop", "probability": 1, "senders": [0], "receivers": [1], "rounds": [11, 30]}
    result = under(drop)
    assert result.links.filter(pl.col("lost") > 0)["sender", "receiver", "lost"].rows() == [
        (0, 1, 20)
    ]
    assert result.summary["traffic"]["messages"] == 8 * 200


@pytest.mark.parametrize(("burst", "length"), [({}, 1 / 0.7), ({"burst": 6}, 6)])
def test_losses_have_the_stated_share_and_run_length(burst, length):
    _, every = fates({"rounds": 2000, "faults": [{"kind": "drop", "probability": 0.3} | burst]})
    lost = np.array([fate.lost for fate in every])
    assert lost.mean() == pytest.approx(0.3, abs=0.015)
    assert lost.sum() / (lost[1:] & ~lost[:-1]).sum() == pytest.approx(length, rel=0.05)
    assert abs(np.corrcoef(lost.T)[np.triu_indices(48, 1)].mean()) < 0.01


def test_two_faults_draw_independently():
    lost = under(*[{"kind": "drop", "probability": 0.5}] * 2).summary["traffic"]["lost"]
    assert lost / 1600 == pytest.approx(0.75, abs=0.04)


def test_two_algorithms_under_one_seed_meet_the_same_faults():
    drop = {"kind": "drop", "probability": 0.3}
    one, other = (under(drop, algorithm={"name": name}) for name in ("fedftrl", "fedexp3"))
    assert one.links["lost"].to_list() == other.links["lost"].to_list()
    assert one.links["lost"].to_list() != under(drop, seed=1).links["lost"].to_list()


def test_jitter_adds_to_the_lag():
    _, every = fates(RING | {"faults": [{"kind": "delay", "lag": 2, "jitter": 3}]})
    assert set(np.ravel([fate.lag for fate in every])) == {2, 3, 4, 5}
    assert under({"kind": "delay", "lag": 2}).summary["traffic"]["late"] == 1600


def test_duplicates_are_counted_and_change_no_action():
    paper = {"rates": "paper"}
    doubled = under({"kind": "duplicate", "probability": 1}, algorithm=paper)
    assert doubled.summary["traffic"]["repeated"] == 1600
    np.testing.assert_array_equal(doubled.actions, under(algorithm=paper).actions)


def test_a_partition_cuts_only_the_links_between_groups():
    cut = under({"kind": "partition", "groups": [[0, 1], [2, 3]], "rounds": [1, 50]}).links
    assert cut.filter(pl.col("lost") == 50)["sender", "receiver"].rows() == [
        (0, 3),
        (1, 2),
        (2, 1),
        (3, 0),
    ]
    assert cut["lost"].sum() == 200


def test_a_crashed_agent_neither_plays_nor_talks_and_is_charged_uniform_play():
    result = under({"kind": "crash", "agents": [2], "rounds": [21, 60]})
    assert np.argwhere(result.actions == -1).tolist() == [[t, 2] for t in range(20, 60)]
    assert result.summary["traffic"]["ticks"] == result.summary["traffic"]["lost"] == 2 * 40
    regret = under({"kind": "crash", "agents": [2]}).summary["regret"]
    assert regret["per_agent"][2] == pytest.approx(regret["uniform"])


def test_a_crashed_agent_returns_with_its_state():
    from fedftrl.coordinator.local_engine import local_host

    host = local_host(
        plan_of(RING | {"faults": [{"kind": "crash", "agents": [2], "rounds": [21, 60]}]})
    )
    host.play(1, 20)
    before = [part[2].copy() for part in host.block.memory()]
    host.play(21, 60)
    np.testing.assert_equal([part[2] for part in host.block.memory()], before)


def test_churn_keeps_an_agent_down_for_its_downtime():
    down = under({"kind": "crash", "probability": 0.03, "downtime": 7}).actions == -1
    edges = np.diff(down.T.astype(int), prepend=0, append=0)
    starts, ends = np.nonzero(edges == 1)[1], np.nonzero(edges == -1)[1]
    assert len(starts) > 8
    assert ((ends - starts)[ends < 200] % 7 == 0).all()


def test_the_local_engine_says_what_it_cannot_make_real():
    timed = under({"kind": "latency", "ms": 500}, {"kind": "kill", "agents": [0], "round": 5})
    assert "the local engine ignores a kill;" in timed.summary["notes"][0]
    np.testing.assert_array_equal(timed.actions, under().actions)


@pytest.fixture
def matrix(tmp_path):
    (tmp_path / "rtt.csv").write_text("site,Oslo,Lima\nOslo,2,200\nLima,220,4\n")
    return {"kind": "latency", "matrix": str(tmp_path / "rtt.csv")}


def one_way_ms(spec):
    links, (fate,) = fates(spec | {"rounds": 1})
    ends = zip(links.neighbours.tolist(), links.owners.tolist(), strict=True)
    return dict(zip(ends, fate.latency_s * 1e3, strict=True))


@pytest.mark.parametrize("sites", [["oslo", "Oslo", "Lima", "Lima"], [0, 0, 1, 1]])
def test_a_link_waits_half_of_its_sites_round_trip(matrix, sites):
    ms = one_way_ms(RING | {"faults": [matrix | {"sites": sites}]})
    assert [ms[0, 1], ms[1, 2], ms[2, 1], ms[2, 3]] == pytest.approx([1, 100, 110, 2])


def test_a_real_matrix_of_round_trips_serves_19_agents():
    fault = {"kind": "latency", "matrix": shared("data/latency/aws-rtt-ms.csv")}
    ms = one_way_ms({"topology": {"kind": "complete", "agents": 19}, "faults": [fault]})
    assert len(ms) == 19 * 18
    assert 1 < min(ms.values()) < 10
    assert 150 < max(ms.values()) < 250


def test_geographic_latency_is_the_great_circle_at_200_km_a_millisecond():
    topology = {"kind": "file", "path": shared("data/graphs/Abilene.gml")}
    ms = one_way_ms({"topology": topology, "faults": [{"kind": "latency", "geographic": True}]})
    assert ms[0, 1] == pytest.approx(1146 / 200, rel=0.01)  # New York to Chicago


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"kind": "drop", "probability": 1.5}, "faults.0.probability: must be at most 1, not 1.5"),
        ({"kind": "drop"}, "faults.0.probability: this key is missing"),
        ({"kind": "drop", "probability": 0.9, "burst": 2}, "faults.0.burst: .* at least 9 "),
        ({"kind": "drop", "probability": 0.1, "burst": 0.5}, "faults.0.burst: .* at least 1 "),
        ({"kind": "drop", "probability": 0.1, "senders": [4]}, "senders: there is no agent 4"),
        ({"kind": "delay", "rounds": [5, 201]}, "faults.0.rounds: there is no round 201"),
        ({"kind": "delay", "rounds": [0, 5]}, "faults.0.rounds.0: must be at least 1"),
        ({"kind": "delay", "rounds": [9, 5]}, "ends before it starts"),
        ({"kind": "partition", "groups": [[0, 1], [1, 2]]}, "agent 1 is in 2 groups"),
        ({"kind": "crash", "probability": 0.1}, "faults.0.downtime: churn needs both"),
        ({"kind": "kill", "agents": [0], "round": 999}, "there is no round 999"),
        ({"kind": "latency"}, "just one of ms, matrix and geographic"),
        ({"kind": "latency", "geographic": True}, "needs a graph file"),
        ({"kind": "dorp"}, "faults.0.kind: there is no 'dorp'; did you mean drop"),
    ],
)
def test_an_impossible_fault_is_refused(fault, message):
    with pytest.raises(InputError, match=message):
        under(fault)


def test_a_matrix_that_lacks_a_site_or_is_not_square_is_refused(matrix, tmp_path):
    with pytest.raises(InputError, match=r"rtt.csv has no site Lyma; did you mean lima"):
        under(matrix | {"sites": ["Oslo", "Oslo", "Lima", "Lyma"]})
    (tmp_path / "g.edges").write_text("Oslo Lyma\n")
    with pytest.raises(InputError, match=r"rtt.csv has no site Lyma; did you mean lima"):
        plan_of({"topology": {"path": tmp_path / "g.edges"}, "faults": [matrix]})
    with pytest.raises(InputError, match="has 2 sites for 4 agents"):
        under(matrix)
    (tmp_path / "rtt.csv").write_text("1,2,3\n4,5,6\n")
    with pytest.raises(InputError, match=r"rtt.csv.*square"):
        under(matrix)
