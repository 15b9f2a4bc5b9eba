import json


def test_exposed_agents_are_counted_named_and_marked(cli, tmp_path):
    (tmp_path / "kite.edges").write_text("oslo rome\nrome bern\nbern oslo\nbern kyiv\n")
    graph = "--set", "topology.kind=file", "--set", f"topology.path={tmp_path / 'kite.edges'}"
    _, out, _ = cli("topology", *graph, "--draw", tmp_path / "kite.svg")
    assert out.splitlines()[-1].split()[:2] == ["exposed", "1"]
    assert out.endswith("cannot hide: kyiv\n")
    assert "1 exposed" in (tmp_path / "kite.svg").read_text()


def test_json_lists_every_exposed_agent(cli):
    facts = json.loads(cli("topology", "--set", "topology.kind=star", "--json")[1])
    assert (facts["crowd"], facts["exposed"]) == (1, list(range(1, 16)))


def test_a_diameter_that_is_only_a_bound_is_called_one(cli):
    _, out, _ = cli("topology", "--set", "topology.kind=regular", "--set", "topology.agents=20002")
    assert "an upper bound" in out
