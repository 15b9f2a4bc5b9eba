import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedftrl import InputError
from fedftrl.topology.changing import peak_degrees, time_up, within
from fedftrl.topology.graph import Graph
from strategies import plan_of
from support import local

ends = st.lists(st.integers(0, 3), min_size=2, max_size=2, unique=True).map(sorted)
spans = st.lists(st.integers(1, 25), min_size=2, max_size=2).map(sorted)
PATH = [[0, 1, 20, 20], [1, 2, 20, 20], [2, 3, 20, 20]]


def up_by_round(contacts):
    up = np.zeros((21, 4, 4), dtype=int)
    for low, high, first, last in contacts:
        up[first : last + 1, [low, high], [high, low]] += 1
    return up


@given(st.lists(st.builds(list.__add__, ends, spans), max_size=12))
def test_contacts_merge_without_changing_when_an_edge_is_up(contacts):
    graph = within(Graph(4, None, contacts=np.array(contacts + PATH)), 20, "trace")
    up = up_by_round(contacts + PATH) > 0
    np.testing.assert_array_equal(up_by_round(graph.contacts), up)
    np.testing.assert_array_equal(peak_degrees(graph), up.sum(axis=2).max(axis=0))
    np.testing.assert_allclose(time_up(graph), up[1:].mean(axis=0)[graph.owners, graph.neighbours])


def test_an_absent_link_carries_nothing_and_counts_nothing(tmp_path):
    (tmp_path / "trace.csv").write_text("source,target,first,last\na,b,1,10\nb,c,8,12\na,b,31,99\n")
    spec = {"rounds": 40, "topology": {"path": str(tmp_path / "trace.csv")}}
    result = local(spec)
    assert result.links["messages"].to_list() == [20, 20, 5, 5]
    assert (result.summary["traffic"]["lost"], result.summary["traffic"]["ticks"]) == (0, 0)
    with pytest.raises(InputError, match=r"trace.csv: .* rounds 1 to 7 together leave 2 parts"):
        local(spec | {"rounds": 7})


@pytest.mark.parametrize(
    "kind", [{"kind": "ring"}, {"kind": "regular", "degree": 2}, {"kind": "regular", "degree": 1}]
)
def test_each_draw_has_its_own_edges_and_the_weights_of_its_own_degree(kind):
    result = local(spec := {"rounds": 100, "topology": kind | {"agents": 8, "redraw_every": 10}})
    degree, network = kind.get("degree", 2), plan_of(spec).network
    assert result.summary["traffic"]["messages"] == 100 * 8 * degree
    assert network.graph.edges > 15
    assert set(network.weights) == {1 / (degree + 1)}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"topology": {"redraw_every": 5}}, "only rgg, erdos_renyi, regular and a two-way ring"),
        ({"topology": {"kind": "ring", "redraw_every": 1}, "rounds": 10**7}, "10,000,000 graphs"),
        (
            {"topology": {"kind": "rgg", "redraw_every": 5}, "algorithm": {"records": "tree"}},
            "links that stay",
        ),
    ],
)
def test_what_cannot_change_is_refused_with_the_reason(spec, message):
    with pytest.raises(InputError, match=message):
        plan_of(spec)


@pytest.mark.parametrize(("rounds", "said"), [(21, False), (60, True)])
def test_a_trace_that_ends_long_before_the_run_gets_a_note(rounds, said):
    trace = {"kind": "inline", "graph": "source,target,first,last\na,b,1,20\n"}
    notes = local({"rounds": rounds, "topology": trace}).summary["notes"]
    assert ("no link is up after round 20" in str(notes)) == said
