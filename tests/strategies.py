"""Random specs for property tests, and ways to watch them run."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import tomli_w
from hypothesis import settings
from hypothesis import strategies as st

from fedftrl.spec.document import Document
from fedftrl.spec.resolve import resolve
from fedftrl.spec.sections import parse

ALGORITHMS = ["fedftrl", "fedexp3", "gossip-ucb", "drrb", "independent", "adaptive"]


# For properties whose cases are slow: a third as many, except under `make test-long`.
fewer_cases = settings(max_examples=20 if settings().max_examples < 100 else 1000)


def plan_of(spec):
    return resolve(parse(Document.read(spec))).plan


@contextmanager
def reproducible(spec):
    """A failure inside prints the spec, ready for `fedftrl run`."""
    try:
        yield
    except Exception as error:
        error.add_note(f"This spec reproduces it:\n{tomli_w.dumps(spec)}")
        raise


@st.composite
def topologies(draw, least=2, most=9):
    kind = draw(st.sampled_from(["grid", "ring", "path", "star", "complete", "erdos_renyi", "rgg"]))
    extra = {"erdos_renyi": {"probability": 0.5}, "rgg": {"radius": 0.7}}.get(kind, {})
    weights = draw(st.sampled_from(["max-degree", "metropolis"]))
    return {"kind": kind, "agents": draw(st.integers(least, most)), "weights": weights, **extra}


@st.composite
def faults(draw, agents, last):
    """One seeded fault that is over by round `last`."""
    some = st.lists(st.integers(0, agents - 1), min_size=1, unique=True)
    chance = st.sampled_from([0.1, 0.3, 0.7, 1.0])
    fault = draw(
        st.one_of(
            st.fixed_dictionaries({"kind": st.just("drop"), "probability": chance}),
            st.just({"kind": "drop", "probability": 0.4, "burst": 5}),
            st.fixed_dictionaries(
                {"kind": st.just("delay"), "lag": st.integers(0, 10), "jitter": st.integers(0, 5)}
            ),
            st.fixed_dictionaries({"kind": st.just("duplicate"), "probability": chance}),
            some.map(lambda group: {"kind": "partition", "groups": [group]}),
            some.map(lambda down: {"kind": "crash", "agents": down}),
            st.just({"kind": "crash", "probability": 0.1, "downtime": 4}),
        )
    )
    if fault["kind"] != "crash":
        fault = fault | draw(
            st.fixed_dictionaries({}, optional={"senders": some, "receivers": some})
        )
    first = draw(st.integers(1, last // 2))
    return fault | {"rounds": [first, draw(st.sampled_from([last, (first + last) // 2]))]}


@st.composite
def specs(draw, rounds, healed_by=None, algorithms=ALGORITHMS):
    """With `healed_by`, it has faults up to that round."""
    topology = draw(topologies(least=2 if healed_by else 1))
    name = draw(st.sampled_from(algorithms))
    algorithm = {"name": name}
    if name == "fedftrl":
        algorithm["rates"] = draw(st.sampled_from(["paper", "tuned"]))
        algorithm["records"] = draw(st.sampled_from(["flood", "tree"]))
    if name == "drrb":
        algorithm |= {"radius_scale": 0.05, "consensus_scale": 0.01}
    spec = {
        "rounds": rounds,
        "seed": draw(st.integers(0, 10**6)),
        "topology": topology,
        "environment": {"arms": draw(st.integers(2, 5))},
        "algorithm": algorithm,
        "engine": {"kind": "local"},
    }
    if healed_by:
        spec["engine"]["measure_traffic"] = True  # or faults that select no link send no message
        spec["faults"] = draw(
            st.lists(faults(topology["agents"], healed_by), min_size=1, max_size=4)
        )
    return spec


@st.composite
def with_traffic(draw, agents):
    rate = st.sampled_from([0.4, 1, 3])
    rates = rate | st.lists(rate, min_size=agents, max_size=agents)
    return {
        "aim": draw(st.sampled_from(["requests", "agents"])),
        "requests": {"rate": draw(rates), "available": draw(st.sampled_from([1, 0.6]))},
        "feedback": {"delay": draw(st.integers(0, 9)), "jitter": 3, "missing": 0.1},
    }


TWISTS = {
    "traffic": {},
    "liars": {"faults": [{"kind": "lie", "agents": [0], "how": "noise", "strength": 2}]},
    "membership": {
        "faults": [
            {"kind": "leave", "agents": [1], "round": 12},
            {"kind": "join", "agents": [1], "round": 31},
        ]
    },
    "one-way links": {"topology": {"kind": "ring", "directed": True}},
    "codes": {"messages": {"bits": 8}},
    "no mixing": {"algorithm": {"mixing": "none"}},
    "a central learner": {"algorithm": {"mixing": "central"}, "aim": "requests"},
}


@st.composite
def twisted_specs(draw, twist):
    """A spec with faults, that twist, and in most cases traffic."""
    spec = draw(specs(60, 50, ["thompson", "adaptive", "fedftrl", "fedexp3"]))
    spec["algorithm"].pop("records", None)
    if twist == "traffic" or draw(st.sampled_from([True, True, False])):
        spec |= draw(with_traffic(spec["topology"]["agents"]))
    for key, value in TWISTS[twist].items():
        if key == "topology":
            spec[key] = value | {"agents": spec[key]["agents"]}
        elif isinstance(value, dict):
            spec[key] = spec.get(key, {}) | value
        else:
            spec[key] = spec[key] + value if key == "faults" else value
    return spec


def watch(owner, method, before, after=lambda *_: None):
    original = getattr(owner, method)

    def watched(t, *rest):
        before(t)
        answer = original(t, *rest)
        after(t)
        return answer

    setattr(owner, method, watched)


def playing(arms):
    """Within this context, hosts play the rows of `arms` in turn, whatever their chances."""
    turns = iter(np.array(arms, dtype=np.int64))

    def draw(chances, uniforms):
        played = next(turns)
        return played, chances[np.arange(len(played)), played]

    return mock.patch("fedftrl.simulation.rounds.draw", draw)


def follow_records(host, last):
    """What was made in each round up to `last`, and what each agent applied in each round."""
    records, world = host.block.flood, host.block.world
    made = np.zeros((world.rounds + 1, world.arms))
    applied = np.zeros((world.rounds + 1, world.agents, world.arms))

    def on_making(t):
        records.weights *= t <= last
        np.add.at(made[t], records.columns, records.weights)

    watch(host.gossip.records, "compose", on_making)
    watch(
        host.gossip.records,
        "finish",
        lambda t: applied[t].__isub__(records.into.pending),
        lambda t: applied[t].__iadd__(records.into.pending),
    )
    return made, applied
