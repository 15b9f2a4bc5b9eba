import json

from support import ROOT

NETWORK = ROOT / "examples/network"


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


def test_a_directed_graph_is_drawn_with_arrows_and_promises_nothing_of_masks(cli, tmp_path):
    ring = "--set", "topology.kind=ring", "--set", "topology.directed=true"
    _, out, _ = cli("topology", *ring, "--draw", tmp_path / "ring.svg")
    assert "16 one-way links" in out
    assert "masks" not in out
    assert "Quiver" in (tmp_path / "ring.svg").read_text()
    assert json.loads(cli("topology", *ring, "--json")[1])["crowd"] is None


def test_a_changing_graph_is_not_shown_as_if_all_its_edges_were_up(cli, tmp_path):
    _, out, _ = cli("topology", NETWORK / "contacts.toml", "--draw", tmp_path / "ferry.svg")
    drawing = (tmp_path / "ferry.svg").read_text()
    assert "come and go" in out
    assert "come and go" in drawing
    assert "exposed" not in out + drawing


def test_a_nodes_name_cannot_command_the_terminal(cli, tmp_path):
    (tmp_path / "g.edges").write_text("\x1b[2Ja b\nb c\n")
    _, out, _ = cli("topology", "--set", f"topology.path={tmp_path / 'g.edges'}")
    assert out.endswith("cannot hide: \\x1b[2Ja, c\n")
