import networkx as nx
import numpy as np
import pytest

import fedftrl
from fedftrl.spec.document import Document
from fedftrl.spec.resolve import resolve
from fedftrl.spec.sections import parse
from fedftrl.sweeps.checking import check
from fedftrl.sweeps.design import read_design
from support import ROOT, local, on

INPUTS = ROOT / "tests/inputs"
RING = {"rounds": 30, "topology": {"kind": "ring", "agents": 4}}
UNORDERED = {"path": INPUTS / "unordered.edges"}


def setup(spec):
    return resolve(parse(Document.read(on("local", spec))))


def test_each_file_gets_one_line_on_how_it_was_read(tmp_path):
    (tmp_path / "g.edges").write_text("north east\neast south\n")
    np.save(tmp_path / "losses.npy", np.zeros((5, 3, 2)))
    np.save(tmp_path / "p.npy", [[0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0.5, 0.5]])
    ready = setup(
        {
            "topology": {"path": tmp_path / "g.edges", "weights": tmp_path / "p.npy"},
            "environment": {"path": tmp_path / "losses.npy"},
            "faults": [{"kind": "latency", "matrix": INPUTS / "blank-diagonal.csv"}],
        }
    )
    told = [note.partition(": read as ")[0] for note in ready.notes if ": read as " in note]
    assert sorted(told) == sorted(path.name for path in ready.files)
    assert len(told) == 4
    assert ready.plan.agent_names == ("north", "east", "south")


def test_weights_that_fit_only_in_number_order_are_read_in_it():
    weighted = UNORDERED | {"weights": INPUTS / "unordered-weights.csv"}
    ready = setup({"topology": weighted})
    assert ready.plan.network.weights.tolist() == [0.5, 0.5, 0.25, 0.25, 0.5, 0.5]
    assert "row i is node i" in ready.notes[-1]
    by_number = setup({"topology": weighted | {"order": "number"}})
    assert by_number.plan.agent_names == ("0", "1", "2", "3")
    assert len(by_number.notes) == 2


@pytest.mark.parametrize(
    ("order", "agents", "hit"),
    [("appearance", [1], [1]), ("appearance", ["1"], [2]), ("number", ["1", 3], [1, 3])],
)
def test_a_fault_takes_agents_by_number_or_by_name(order, agents, hit):
    faults = [{"kind": "crash", "agents": agents}, {"kind": "partition", "groups": [agents]}]
    ready = setup({"topology": UNORDERED | {"order": order}, "faults": faults})
    assert (ready.plan.faults[0].agents, ready.plan.faults[1].groups) == (hit, [hit])


def test_an_unknown_name_is_refused():
    faults = [{"kind": "drop", "probability": 0.5, "senders": ["olso"]}]
    with pytest.raises(fedftrl.InputError, match=r"faults\.0\.senders: .* did you mean oslo"):
        setup({"topology": nx.path_graph(["oslo", "rome"]), "faults": faults})


NOWHERE = {"kind": "drop", "probability": 1.0, "senders": [0], "receivers": [2]}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"faults": [NOWHERE]}, "does nothing: no link"),
        ({"faults": [{"kind": "partition", "groups": [[0, 1, 2, 3]]}]}, "no link between"),
        ({"faults": [{"kind": "drop", "probability": 0.0}]}, "probability is 0"),
        ({"faults": [{"kind": "delay", "lag": 0}]}, "are 0"),
        ({"engine": {"deadline_ms": 5}}, "ignores a deadline"),
        ({"messages": {"top": 50}}, "cuts no average"),
    ],
)
def test_what_is_said_to_do_nothing_changes_nothing(keys, said):
    assert said in str(setup(RING | keys).notes)
    assert setup(RING | keys).plan.mixing == setup(RING).plan.mixing
    assert np.array_equal(local(RING | keys).actions, local(RING).actions)


def test_a_fault_that_selects_no_link_leaves_the_draws_of_the_others():
    real = {"kind": "drop", "probability": 0.5, "rounds": [2, 25]}
    both, one = (local(RING | {"faults": faults}) for faults in ([NOWHERE, real], [real]))
    assert both.links.equals(one.links)
    assert both.summary["fault_windows"] == [{"kind": "drop", "rounds": [2, 25]}]


def test_a_central_learner_is_not_said_to_have_no_effect():
    assert setup(RING | {"algorithm": {"name": "independent", "mixing": "central"}}).notes == []


@pytest.mark.parametrize(("section", "kind"), [("environment", "gaussian"), ("topology", "ring")])
def test_a_file_that_would_not_be_read_is_refused_unless_a_case_of_a_sweep_reads_it(section, kind):
    spec = {section: {"kind": kind, "path": "mine.csv"}}
    with pytest.raises(fedftrl.InputError, match=rf"{section}.path: {kind} does not .*mine.csv"):
        setup(spec)
    with pytest.raises(fedftrl.InputError, match="would play no part"):
        check(read_design(Document.read(spec | {"sweep": {"seeds": 1}})), fedftrl.Watcher())


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({"engine": {"encrypt": True}}, "engine.encrypt"),
        ({"engine": {"ports": [2000, 2100]}}, "engine.ports"),
        ({"algorithm": {"name": "fedexp3", "diameter": 3}}, "algorithm.diameter"),
        ({"algorithm": {"name": "independent", "mixing": "plain"}}, "algorithm.mixing"),
        ({"topology": {"seed": 3}}, "topology.seed"),
        ({"topology": {"path": INPUTS / "ring.json", "header": True}}, "topology.header"),
    ],
)
def test_an_ignored_key_gets_a_note(keys, key):
    assert sum(f"{key} has no effect" in note for note in setup(RING | keys).notes) == 1


def test_a_spec_with_its_defaults_written_out_gets_no_note():
    assert setup(setup(RING).filled).notes == []


def test_a_networkx_graph_runs_as_the_kind_that_it_equals(tmp_path):
    result = local(RING | {"topology": nx.cycle_graph(4)}, tmp_path / "run")
    assert np.array_equal(result.actions, local(RING).actions)
    assert np.array_equal(fedftrl.run(tmp_path / "run/spec.toml").actions, result.actions)


def always(arm):
    class Always(fedftrl.Algorithm):
        def choose(self, t):
            return np.full(len(self.block.agents), arm)

        def observe(self, t, arms, losses):
            pass

    return Always


@pytest.mark.parametrize("engine", ["local", pytest.param("ray", marks=pytest.mark.ray)])
def test_a_class_runs_even_if_it_has_no_file_of_its_own(engine):
    for arm in (2, 3) if engine == "local" else (4,):
        spec = on(engine, RING | {"algorithm": {"name": always(arm)}}, agents_per_actor=2)
        assert (fedftrl.run(spec).actions == arm).all()
