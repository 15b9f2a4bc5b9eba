"""The Ray engine on real Ray."""

import pickle

import numpy as np
import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fedftrl
from fedftrl.base.packing import unpack
from fedftrl.coordinator.actor_group import ActorGroup
from fedftrl.coordinator.barriers import Watcher
from fedftrl.coordinator.local_engine import local_host
from fedftrl.coordinator.ray_engine import ray_engine
from strategies import ALGORITHMS, TWISTS, plan_of, reproducible, specs, twisted_specs
from support import local, on, pulled

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("shared_ray")]

GRID = {"rounds": 200, "seed": 918273645, "algorithm": {"rates": "paper"}}
EVERY_FAULT = [
    {"kind": "drop", "probability": 0.2, "burst": 3},
    {"kind": "delay", "jitter": 3, "senders": [0, 1]},
    {"kind": "duplicate", "probability": 0.2},
    {"kind": "partition", "groups": [[0, 3]], "rounds": [30, 50]},
    {"kind": "crash", "probability": 0.02, "downtime": 5},
]


def assert_same(spec, **engine):
    real, expected = fedftrl.run(on("ray", spec, **engine)), local(spec, measure_traffic=True)
    assert real.summary["actions_sha256"] == expected.summary["actions_sha256"]
    assert real.summary["traffic"] == expected.summary["traffic"]
    assert real.links.equals(expected.links)
    assert real.curves.equals(expected.curves)
    return real.summary


@pytest.fixture(scope="module")
def sixteen(shared_ray):
    plan = plan_of(GRID)
    with ray_engine(plan, Watcher(), None) as engine:
        yield plan, engine


@pytest.mark.parametrize("barrier_every", [1, 100])
def test_sixteen_actors_reach_the_local_engines_l_bit_for_bit(sixteen, barrier_every):
    plan, engine = sixteen
    engine.start(None)
    spans = [(t + 1, t + barrier_every) for t in range(0, 100, barrier_every)]
    actions = np.vstack([np.hstack([r.actions for r in engine.play(*s, [])]) for s in spans])
    reference = local_host(plan_of(on("local", GRID)))
    np.testing.assert_array_equal(actions, reference.play(1, 100).actions)
    for agent, briefing in enumerate(plan.briefings(engine.blocks)):
        copy = type(reference).with_messages(briefing, None)
        copy.load(unpack(engine.save()[agent])[0])
        own = copy.algorithm.cumulative_loss.value
        assert own.tobytes() == reference.algorithm.cumulative_loss.value[agent].tobytes()


def test_messages_cross_graph_edges_only_and_the_coordinator_sees_no_secret(sixteen, monkeypatch):
    plan, engine = sixteen
    received, fetch = [], ActorGroup._fetch
    monkeypatch.setattr(ActorGroup, "_fetch", lambda *a: received.append(fetch(*a)) or received[-1])
    locations = engine.start(None)
    engine.play(1, 200, [])
    accounts = engine.accounts()

    graph = plan.network.graph
    edges = sorted(zip(graph.owners.tolist(), graph.neighbours.tolist(), strict=True))
    listener = {
        int(location.endpoint.rpartition(":")[2]): location.agents[0] for location in locations
    }
    connections = [
        (location.agents[0], listener[connection.raddr.port])
        for location in locations
        for connection in psutil.Process(location.pid).net_connections("tcp")
        if connection.raddr and connection.raddr.port in listener
    ]
    assert sorted(connections) == edges
    assert not [
        c for c in psutil.Process().net_connections() if c.raddr and c.raddr.port in listener
    ]
    assert len({location.pid for location in locations}) == 16
    assert accounts.tally.sent[:, :3].tolist() == [[*edge, 200] for edge in edges]

    host, secrets = local_host(plan_of(on("local", GRID))), set()
    for t in range(1, 201):
        losses = pulled(plan.environment.stream(plan.everyone), t, host.play(t, t).actions[0])
        for values in losses, host.algorithm.x, host.algorithm.cumulative_loss.value:
            secrets.update(values[(values != values.round(3))].tolist())

    def leaks(data):
        words = (
            np.frombuffer(data, order, (len(data) - 8) // 8, at)
            for at in range(8)
            for order in ("<f8", ">f8")
        )
        return any(not secrets.isdisjoint(found.tolist()) for found in words)

    assert not leaks(pickle.dumps(received))
    assert leaks(engine.save()[0])  # the search would have found one


def test_an_agent_is_told_neither_the_seed_nor_the_graph_nor_anothers_means():
    plan = plan_of(GRID | {"faults": EVERY_FAULT})
    briefing = pickle.dumps(plan.briefings([np.array([5])])[0])
    means = plan.environment.means
    assert [agent for agent in range(16) if means[agent, 0].tobytes() in briefing] == [5]
    assert GRID["seed"].to_bytes(4, "little") not in briefing
    assert b"Graph" not in briefing
    assert b"Network" not in briefing


@pytest.mark.parametrize(("agents_per_actor", "barrier_every"), [(4, 1), (16, 100)])
def test_sharding_and_barriers_change_no_action(agents_per_actor, barrier_every):
    summary = assert_same(GRID, agents_per_actor=agents_per_actor, barrier_every=barrier_every)
    assert summary["processes"] == 16 // agents_per_actor
    assert summary["traffic"]["messages"] == 2 * 24 * 200


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("faults", [[], EVERY_FAULT], ids=["calm", "faulty"])
def test_each_algorithm_acts_the_same_on_both_engines(name, faults):
    spec = {
        "rounds": 150,
        "topology": {"agents": 6},
        "environment": {"arms": 4},
        "algorithm": {"name": name, "radius_scale": 0.05, "consensus_scale": 0.01},
        "faults": faults,
    }
    summary = assert_same(spec, agents_per_actor=3, barrier_every=40, encrypt=bool(faults))
    assert summary["wire"]["encrypted"] == bool(faults)
    assert bool(summary["traffic"]["lost"]) == (bool(faults) and name != "independent")


@settings(
    max_examples=max(3, settings().max_examples // 25), suppress_health_check=list(HealthCheck)
)
@given(specs(60, healed_by=50))
def test_any_mix_of_faults_gives_the_same_on_both_engines(spec):
    with reproducible(spec):
        assert_same(spec, agents_per_actor=(spec["topology"]["agents"] + 2) // 3, barrier_every=7)


@pytest.mark.parametrize("twist", TWISTS)
@settings(
    max_examples=max(2, settings().max_examples // 100), suppress_health_check=list(HealthCheck)
)
@given(st.data())
def test_traffic_and_every_twist_of_the_network_give_the_same_on_both_engines(twist, data):
    spec = data.draw(twisted_specs(twist))
    with reproducible(spec):
        assert_same(spec, agents_per_actor=(spec["topology"]["agents"] + 1) // 2, barrier_every=7)


def test_late_feedback_outlives_a_killed_actor():
    spec = {"rounds": 60, "topology": {"agents": 4}, "algorithm": {"name": "thompson"}}
    spec |= {"requests": {"rate": [5, 1, 0.3, 2]}, "feedback": {"delay": 8, "jitter": 9}}
    spec["faults"] = [{"kind": "kill", "agents": [0], "round": 35}]
    engine = {"agents_per_actor": 2, "barrier_every": 10, "checkpoint_every_s": 0}
    assert assert_same(spec, **engine)["recoveries"] == 1


def test_the_coordinators_work_does_not_grow_with_the_edges(monkeypatch):
    sizes, fetch = [], ActorGroup._fetch
    monkeypatch.setattr(ActorGroup, "_fetch", lambda *a: sizes.append(fetch(*a)) or sizes[-1])
    at_barriers = []
    for kind in "path", "complete":
        plan = plan_of(
            {"rounds": 20, "topology": {"kind": kind}, "engine": {"agents_per_actor": 8}}
        )
        with ray_engine(plan, Watcher(), None) as engine:
            engine.start(None)
            sizes.clear()
            engine.play(1, 20, [])
            at_barriers.append([len(answer) for answer in sizes if isinstance(answer, bytes)])
    assert at_barriers[0] == at_barriers[1] != []


def test_a_ray_that_the_caller_started_is_left_running():
    import ray

    fedftrl.run({"rounds": 2, "topology": {"agents": 1}})
    assert ray.is_initialized()


def test_an_address_other_than_that_of_the_callers_ray_is_refused():
    import ray

    lone, joined = {"rounds": 2, "topology": {"agents": 1}}, ray.get_runtime_context().gcs_address
    fedftrl.run(on("ray", lone, address=joined.replace("127.0.0.1", "localhost")))
    with pytest.raises(fedftrl.InputError, match=f"already connected to the Ray at {joined}"):
        fedftrl.run(on("ray", lone, address="127.0.0.1:1"))


def test_a_placement_that_no_node_offers_is_refused():
    with pytest.raises(
        fedftrl.InputError, match=r"no node has the resource mars; node 127\.0\.0\.1"
    ):
        fedftrl.run({"engine": {"placement": {"mars": [0]}}})
