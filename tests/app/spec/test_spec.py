import json
import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedftrl
from fedftrl import InputError
from fedftrl.spec.document import Document
from fedftrl.spec.resolve import resolve
from fedftrl.spec.sections import _EVERY_KEY, parse
from strategies import plan_of
from support import ROOT, local, pulled

TABLE = "round,agent,left,right\n1,a,0.1,0.9\n1,b,0.8,0.3\n2,a,0.2,0.9\n2,b,0.7,0.4\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("round = 5", "round: unknown key; did you mean rounds?"),
        ("agents = 5", "agents: unknown key; did you mean topology.agents?"),
        ("[topology]\nagent = 5", "topology.agent: unknown key; did you mean agents?"),
        ("[engine]\nrounds = 5", "engine.rounds: unknown key; did you mean rounds?"),
        ("[topolgy]", "topolgy: unknown key; did you mean topology?"),
        ("topology = 'ring'", "topology: must be a table of keys, not 'ring'"),
        ("rounds = '300'", "rounds: must be a whole number, not '300'"),
        ("rounds = true", "rounds: must be a whole number, not true"),
        ("rounds = 0", "rounds: must be at least 1, not 0"),
        ("rounds = 10_000_001", "rounds: must be at most 10,000,000, not 10000001"),
        ("[topology]\nagents = 1000000", "topology.agents: must be at most 100,000, not 1000000"),
        ("[topology]\nkind = 'gird'", "topology.kind: there is no 'gird'; did you mean grid?"),
        ("[topology]\nkind = 'file'", "topology.path: this key is missing"),
        ("[topology]\nkind = 'rgg'\nradius = 0.01", "topology.radius: at 0.01, none of"),
        ("[environment]\nnoise = nan", "environment.noise: must be a finite number, not nan"),
        ("[environment]\nmeans = [[0, 2]]", "environment.means.0.1: must be at most 1, not 2"),
        ("[environment]\nmeans = [[0, 1]]\narms = 3", "environment.arms: this gives 3 arms, but"),
        ("[algorithm]\nrates = 'fast'", "algorithm.rates: must be 'tuned', 'paper' or 'theory'"),
        ("[algorithm]\neta = -1", "algorithm.eta: must be more than 0, not -1"),
        ("[engine]\nencrypt = 1", "engine.encrypt: must be true or false or 'auto', not 1"),
        ("[engine]\nports = [9000, 8000]", "engine.ports: [9000, 8000] ends before it starts"),
        ("[engine]\nplacement = {a = [1], b = [1]}", "engine.placement.b: agent 1 is already at a"),
        ("[engine]\nplacement = {a = [16]}", "engine.placement.a: there is no agent 16"),
        ("[engine]\ndeadline_ms = 5\nagents_per_actor = 2", "engine.agents_per_actor: a real dead"),
        ("[privacy]\nepsilon = 0", "privacy.epsilon: must be more than 0, not 0"),
        ("[faults]\nkind = 'drop'", "faults: write each fault under its own [[faults]]"),
        ("[topology]\nagents = 19000", "engine.agents_per_actor: the run needs about"),
        ("[topology]\nagents = 2000\nkind = 'complete'", "topology: the graph has 3,998,000 links"),
        (
            "rounds = 9000000\n[topology]\nagents = 19000\n[engine]\nkind = 'local'",
            "rounds: the run needs about",
        ),
    ],
)
def test_a_bad_spec_gets_one_line_with_its_file_key_and_cause(cli, tmp_path, text, message):
    (tmp_path / "my.toml").write_text(text)
    status, out, err = cli("run", tmp_path / "my.toml", "--out", tmp_path / "out")
    assert (status, out) == (2, "")
    assert err.startswith(f"error: {tmp_path / 'my.toml'}: {message}")
    assert err.count("\n") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("rounds", "--set rounds: write KEY=VALUE"),
        ("rounds=many", "--set rounds: must be a whole number, not 'many'"),
        ("topology.kinds=ring", "--set topology.kinds: unknown key; did you mean kind?"),
        ("faults.2.probability=0.5", "--set faults.2.probability: faults is a list of 0"),
        ("faults=[{kind=drop}]", "--set: [{kind=drop}] is not a TOML value"),
        ("topology.path=missing.gml", "missing.gml: no such file"),
    ],
)
def test_a_bad_override_is_named_as_one(cli, assignment, message):
    status, _, err = cli("run", "--set", assignment)
    assert status == 2
    assert err.startswith(f"error: {message}")


def test_broken_toml_is_reported_with_its_line(tmp_path):
    (tmp_path / "my.toml").write_text("seed = 1\n[topology]\nkind = ring\n")
    with pytest.raises(InputError, match=r"my.toml, line 3, column 8: .* needs straight quotes"):
        fedftrl.run(tmp_path / "my.toml")


def test_overrides_take_toml_values_bare_words_and_list_positions():
    sets = ["topology.kind=ring", "faults.0.kind=drop", "faults.0.senders=[1, 2]", "seed = 4"]
    assert Document.read(None, [*sets, "faults.0.senders.1=3", 'sweep."a.b"=[1]']).values == {
        "topology": {"kind": "ring"},
        "faults": [{"kind": "drop", "senders": [1, 3]}],
        "seed": 4,
        "sweep": {"a.b": [1]},
    }


def test_paths_are_relative_to_the_spec_but_those_of_set_to_the_working_folder(
    tmp_path, monkeypatch
):
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs/my.toml").write_text(
        "[environment]\npath = 't.csv'\n[engine]\nkind = 'local'"
    )
    (tmp_path / "specs/t.csv").write_text(TABLE)
    (tmp_path / "t.csv").write_text(TABLE.replace("left", "near"))
    monkeypatch.chdir(tmp_path)
    assert fedftrl.run("specs/my.toml").summary["best_arm_name"] == "left"
    moved = fedftrl.run("specs/my.toml", sets=["environment.path=t.csv"])
    assert moved.summary["best_arm_name"] == "near"


def test_a_table_sets_the_agents_arms_and_rounds_and_a_clash_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    spec = {"environment": {"kind": "table", "path": tmp_path / "t.csv"}}
    assert local(spec).actions.shape == (2, 2)
    with pytest.raises(
        InputError, match=r"topology.agents: this gives 3 agents, but .*t.csv has 2"
    ):
        local(spec | {"topology": {"agents": 3}})
    with pytest.raises(InputError, match=r"rounds: 3 are asked for, but .*t.csv has 2"):
        local(spec | {"rounds": 3})


def test_a_graph_and_a_table_with_the_same_names_are_matched_by_name(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    (tmp_path / "g.edges").write_text("B a\n")
    plan = plan_of(
        {"environment": {"path": tmp_path / "t.csv"}, "topology": {"path": tmp_path / "g.edges"}}
    )
    assert plan.agent_names == ("b", "a")
    assert pulled(plan.environment.stream(np.array([0])), 1, np.array([0])) == [0.8]


def test_more_kills_than_recoveries_get_a_note():
    kills = [{"kind": "kill", "agents": [0], "round": t} for t in (9, 2, 2, 4, 6)]
    (note,) = resolve(parse(Document.read({"faults": kills}))).notes
    assert note.startswith("the kill in round 9 will end the run")


def test_a_delay_too_long_to_hold_in_memory_is_refused():
    wide = {"rounds": 1_000_000, "environment": {"arms": 200}, "topology": {"kind": "complete"}}
    with pytest.raises(InputError, match=r"GB of memory.*shorten the delay"):
        plan_of(wide | {"faults": [{"kind": "delay", "lag": 1_000_000}]})


def test_names_may_come_in_any_case():
    loud = {
        "topology": {"kind": "Ring", "weights": "Metropolis"},
        "algorithm": {"name": "FedFTRL", "rates": "PAPER"},
    }
    spec = local(loud | {"rounds": 2}).spec
    assert (spec["topology"]["weights"], spec["algorithm"]["rates"]) == ("metropolis", "paper")


def test_another_kinds_key_is_accepted_with_a_note():
    result = local({"rounds": 2, "algorithm": {"eta": 0.5, "gamma": 0.01}})
    assert result.summary["notes"] == ["algorithm.eta has no effect on fedftrl"]


def test_a_sections_own_seed_holds_its_draws_fixed():
    def drawn(seed, own):
        plan = plan_of({"seed": seed, "topology": {"kind": "rgg"} | own, "environment": own})
        return plan.network.graph.pairs.tolist(), plan.global_losses[0].tolist()

    assert drawn(1, {"seed": 7}) == drawn(2, {"seed": 7})
    assert all(a != b for a, b in zip(drawn(1, {}), drawn(2, {}), strict=True))


values = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


@given(
    st.dictionaries(
        st.sampled_from([*_EVERY_KEY, "faults", "faults.0", "engine"]), values, max_size=2
    )
)
def test_any_value_is_accepted_or_refused_in_one_line(settings):
    try:
        outcome = parse(Document.read(None).with_values(settings, "--set"))
    except InputError as error:
        outcome = str(error)
    assert not isinstance(outcome, str) or (": " in outcome and len(outcome) < 400)


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    sorted([*ROOT.glob("examples/**/*.toml"), *ROOT.glob("deploy/*.toml")]),
    ids=lambda p: p.name,
)
def test_each_example_spec_runs(path):
    result = fedftrl.run(path, sets=["engine.kind=local"])
    rounds = result.summary["rounds"]
    assert rounds == len(result.curves) == tomllib.loads(path.read_text()).get("rounds", rounds)
    assert result.summary["regret"]["mean"] < result.summary["regret"]["uniform"]


def test_topology_describes_and_draws_the_graph(cli, tmp_path):
    status, out, _ = cli("topology", "--json", "--draw", tmp_path / "g.png")
    sigma2 = 1 - (2 - np.sqrt(2)) / 5
    expected = {"agents": 16, "edges": 24, "diameter": 6, "sigma2": sigma2}
    assert status == 0
    expected |= {"delay_constant": 4 / (1 - sigma2) + 8, "crowd": 15}
    expected |= {"diameter_is_bound": False, "sigma2_is_estimate": False}
    facts = json.loads(out)
    assert facts.pop("exposed") == []
    assert facts == pytest.approx(expected)
    assert (tmp_path / "g.png").read_bytes().startswith(b"\x89PNG")
