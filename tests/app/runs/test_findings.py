import re

import pytest

from fedftrl import InputError
from fedftrl.coordinator.footprint import refuse_too_large
from strategies import plan_of
from support import local

ONE_WAY = [
    {"kind": "drop", "probability": 1, "senders": [(v + 1) % 8], "receivers": [v]} for v in range(8)
]
RING = {"rounds": 400, "topology": {"kind": "ring", "agents": 8}}


def rounds_apart(spec):
    found = re.search(r"in about (\d+) of 400 rounds, the links", str(local(spec).summary["notes"]))
    return int(found[1]) if found else 0


@pytest.mark.parametrize(
    ("mixing", "faults", "expected"),
    [
        ("auto", ONE_WAY, 392),
        ("plain", ONE_WAY, 0),
        ("auto", [{"kind": "partition", "groups": [[0, 1]], "rounds": [101, 200]}], 100),
        ("plain", [{"kind": "partition", "groups": [[0, 1]], "rounds": [101, 200]}], 100),
        ("auto", [{"kind": "crash", "agents": [3], "rounds": [51, 250]}], 200),
        ("plain", [{"kind": "delay", "lag": 1}], 400),
        ("auto", [{"kind": "delay", "lag": 1}], 0),
        ("auto", [{"kind": "drop", "probability": 0.3}], 0),
        ("auto", [{"kind": "drop", "probability": 1, "senders": [1], "receivers": [0]}], 0),
    ],
)
def test_a_run_says_for_how_long_its_mass_could_not_reach_everyone(mixing, faults, expected):
    apart = rounds_apart(RING | {"algorithm": {"mixing": mixing}, "faults": faults})
    assert apart == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("measure_traffic", [False, True])
@pytest.mark.parametrize(("rates", "said"), [("paper", True), ("tuned", False)])
def test_a_run_that_is_mostly_flood_says_what_to_set(rates, said, measure_traffic):
    spec = {"rounds": 100, "algorithm": {"rates": rates}}
    notes = local(spec, measure_traffic=measure_traffic).summary["notes"]
    assert ('set algorithm.records = "tree"' in str(notes)) == said


def swelling(agents, fault, **algorithm):
    algorithm = {"rates": "paper"} | algorithm
    spec = {"topology": {"agents": agents}, "algorithm": algorithm, "faults": [fault]}
    return spec | {"engine": {"kind": "local"}}


def test_a_flood_that_cannot_fit_is_refused_and_the_tree_is_not():
    slow = {"kind": "delay", "lag": 200}
    with pytest.raises(InputError, match=r'GB is free; set algorithm.records = "tree"'):
        plan_of(swelling(400, slow))
    assert plan_of(swelling(400, slow, records="tree")).mixing.records == "tree"
    assert plan_of(swelling(400, slow) | {"rounds": 200}).mixing.records == "flood"


@pytest.mark.parametrize(("probability", "warned"), [(1, True), (0.5, False)])
def test_a_flood_that_will_swell_gets_a_warning_before_the_run(probability, warned):
    warnings = refuse_too_large(plan_of(swelling(16, {"kind": "drop", "probability": probability})))
    assert ('records = "tree"' in str(warnings)) == warned


def test_a_flood_on_a_directed_graph_is_not_told_to_use_the_tree():
    ring = {"kind": "ring", "directed": True}
    spec = {"rounds": 100, "topology": ring, "algorithm": {"rates": "paper", "records": "flood"}}
    assert 'set algorithm.records = "averaged"' in str(local(spec).summary["notes"])
