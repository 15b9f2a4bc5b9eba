import pytest

from fedftrl.base.errors import InputError
from fedftrl.topology.given import GraphFile
from fedftrl.topology.kinds import Ring


@pytest.fixture
def read(tmp_path):
    def read(text, **keys):
        (tmp_path / "g.txt").write_text(text)
        return GraphFile(tmp_path / "g.txt", **keys).read()

    return read


def test_a_directed_ring_is_one_way():
    graph = Ring(directed=True).build(3, 0)
    assert graph.arcs.tolist() == [[0, 1], [1, 2], [2, 0]]
    assert graph.pairs.tolist() == [[0, 1], [0, 2], [1, 2]]


def test_directions_are_kept_only_when_asked_for(read):
    text = "a b\nb c\nc a\nb a\nb a\n"
    assert read(text).arcs is None
    assert read(text, directed=True).arcs.tolist() == [[0, 1], [1, 0], [1, 2], [2, 0]]


@pytest.mark.parametrize(
    ("text", "gap"),
    [("a b\nb a\nb c\n", "'c' to node 'a'"), ("a b\nb a\nc b\n", "'a' to node 'c'")],
)
def test_a_directed_graph_must_be_strongly_connected(read, text, gap):
    with pytest.raises(InputError, match=f"no path leads from node {gap}"):
        read(text, directed=True)


def test_first_and_last_rounds_give_contacts(read):
    graph = read("source,target,last,first\na,b,9,5\nc,b,4,1\nb,a,2,2\nc,c,3,1\n")
    assert graph.contacts.tolist() == [[0, 1, 2, 2], [0, 1, 5, 9], [1, 2, 1, 4]]
    assert graph.pairs.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize(
    ("span", "cause"), [("0,4", "count from 1"), ("5,4", "before the first"), ("1,", "is empty")]
)
def test_a_bad_contact_is_refused_with_its_line(read, span, cause):
    with pytest.raises(InputError, match=f"line 3: .*{cause}.*columns = .0, 1.$"):
        read(f"source,target,first,last\na,b,1,2\nb,c,{span}\n")


@pytest.mark.parametrize("span", ["2024-01-01,2024-02-01", "Ann,Lee", "1700000000,1700000500", ","])
def test_first_and_last_that_hold_no_round_are_attributes(read, span):
    text = f"source,target,first,last\na,b,{span}\nb,c,{span}\n"
    graph = read(text)
    assert (graph.edges, graph.contacts) == (2, None)
    assert "first and last hold no rounds" in graph.notes[0]
    with pytest.raises(InputError, match="line 2: the first round"):
        read(text, columns=[0, 1, 2, 3])


def test_units_and_totals_around_contacts_are_left_out(read):
    graph = read("source,target,first,last\n,,round,round\na,b,1,4\nb,c,2,9\nTotal,,3,13\n")
    assert graph.contacts.tolist() == [[0, 1, 1, 4], [1, 2, 2, 9]]


def test_columns_leave_out_first_and_last_that_could_be_rounds(read):
    text = "source,target,first,last\na,b,1999,2004\n"
    assert read(text).contacts.tolist() == [[0, 1, 1999, 2004]]
    assert read(text, columns=[0, 1]).contacts is None
