import contextlib
import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedftrl.base.errors import InputError
from fedftrl.topology.distances import diameter
from fedftrl.topology.given import GraphFile
from support import shared

GML = """graph [
  node [ id 7 label "Oslo" Latitude 59.9 Longitude 10.7 ]
  node [ id 3 label "Rome" ]
  edge [ source 7 target 3 ]
  edge [ source 3 target 7 ]
  edge [ source 3 target 3 ]
]"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("graphs"), itertools.count()

    def read(text):
        path = folder / f"{next(numbers)}.txt"
        path.write_bytes(text.encode())
        return GraphFile(path).read()

    return read


def named_edges(graph):
    return {frozenset(graph.names[end] for end in pair) for pair in graph.pairs}


@pytest.mark.parametrize(
    ("file", "figures"),
    [
        ("Abilene.gml", (11, 14, 5)),
        ("Abilene.graphml", (11, 14, 5)),
        ("Geant2012.gml", (40, 61, 8)),
        ("Geant2012.graphml", (40, 61, 8)),
        ("Airtel.gml", (16, 26, 4)),
        ("Airtel.graphml", (16, 26, 4)),
        ("Arpanet19728.gml", (29, 32, 9)),
        ("Interoute.gml", (110, 146, 17)),
        ("Cogentco.gml", (197, 243, 28)),
        ("Kdl.gml", (754, 895, 58)),
        ("36_nodes.edges", (36, 109, 4)),
    ],
)
def test_real_networks_have_their_known_figures(file, figures):
    graph = GraphFile(shared(f"data/graphs/{file}")).read()
    assert (graph.size, graph.edges, diameter(graph)) == figures
    assert len(set(graph.names)) == graph.size


def test_a_real_network_in_four_parts_is_refused():
    with pytest.raises(InputError, match=r"4 parts \(30, 7, 1 and 1 agents\)"):
        GraphFile(shared("data/graphs/DeutscheTelekom.gml")).read()


def test_gml_gives_names_coordinates_and_simple_edges(read):
    graph = read(GML)
    assert graph.names == ("Oslo", "Rome")
    assert graph.pairs.tolist() == [[0, 1]]
    np.testing.assert_equal(graph.coordinates, [[59.9, 10.7], [np.nan, np.nan]])
    assert np.isfinite(graph.positions).all()


def test_ids_stand_in_for_labels_that_repeat(read):
    assert read(GML.replace("Rome", "Oslo")).names == ("7", "3")


@given(
    parents=st.lists(st.integers(0, 99), min_size=1, max_size=12),
    prefix=st.sampled_from(["", "site-"]),
    kind=st.sampled_from([nx.Graph, nx.DiGraph, nx.MultiGraph]),
    write=st.sampled_from(
        [
            nx.generate_gml,
            nx.generate_graphml,
            nx.generate_edgelist,
            lambda graph: nx.generate_edgelist(graph, ";", data=["weight"]),
            lambda graph: ["Source\tTarget", *nx.generate_edgelist(graph, "\t", data=False)],
        ]
    ),
)
def test_what_networkx_writes_is_read_back(read, parents, prefix, kind, write):
    tree = kind()
    for node, parent in enumerate(parents, 1):
        tree.add_edge(f"{prefix}{parent % node}", f"{prefix}{node}", weight=0.5)
    assert named_edges(read("\r\n".join(write(tree)))) == set(map(frozenset, tree.edges()))


@pytest.mark.parametrize(
    "text",
    [
        "5 2\n2 9\n",
        "\ufeff# a comment, with a comma\n% another\n5\t2\n\n  2   9  # the last\n",
        "3\n5 2\n2 5\n2 9\n9 2\n9 9\n",
        "3 4\n5 2\n2 5\n2 9\n9 2\n",
        "one,other\n5,2\n2,9\n",
        "My small network\n5 2\n2 9\n",
        "id;Source;Target;Weight\n1;5;2;0,5\n2;2;9;1,5\n",
        "5.000e+00 2.000e+00\n2 9.0\n",
        "5 2 0,5\n2 9 1,5\n",
        '"5", "2"\n"2", "9"\n',
    ],
)
def test_an_edge_list_gives_its_nodes_in_order_of_first_appearance(read, text):
    graph = read(text)
    assert graph.names == ("5", "2", "9")
    assert graph.pairs.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize("text", ["u v\nv w\n", "hub 1\n1 2\n", "New York\tOslo\nOslo\tRome\n"])
def test_a_first_edge_is_not_taken_for_a_header(read, text):
    assert read(text).edges == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "the file is empty"),
        ("source,target\n", "found no edges"),
        ("0 1\n1 2\n3 4\n", r"the graph has 2 parts \(3 and 2 agents\); agents must all be conn"),
        ("3\n0 1\n", r"2 parts \(2 and 1 agents\)"),
        ("2\n0 1\n1 2\n", "line 1: this declares 2 nodes, but the edges name 3"),
        ("0 1\n\n2\n1 2\n", "line 3: an edge needs two nodes"),
        ("0 1 2 3\n1 2\n", "line 1: 4 cells are too many"),
        ("0 1 3\n1 0 2\n2 1 3\n3 2 0\n", "adjacency list"),
        ("0 1\n1 NaN\n", "line 2: 'NaN' stands where a node's number should be"),
        ("Oslo Rome\nrome Lima\n", "line 2: 'rome' may be the node 'Rome'"),
        ("graph [\n]", "the graph has no nodes"),
        ("graph [\n node [ id 0 ]\n node ?\n]", "line 3: this is not valid GML"),
        (GML.replace("target 7", "target 8"), "undefined target 8"),
        ("<graphml>\n<graph>\n</graphml>", "line 3: this is not valid XML"),
        ("<html/>", "not valid GraphML"),
    ],
)
def test_a_bad_graph_file_is_refused_with_place_and_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@given(
    st.text('012ab ,;\t\n#"', max_size=30)
    | st.builds(lambda at, n: GML[:at] + GML[at + n :], st.integers(0, len(GML)), st.integers(0, 9))
)
def test_any_text_gives_a_graph_or_an_input_error(read, text):
    with contextlib.suppress(InputError):
        graph = read(text)
        assert len(set(graph.names)) == graph.size


def test_a_file_is_parsed_again_only_when_it_changes(tmp_path):
    source = GraphFile(tmp_path / "g.edges")
    source.path.write_text("0 1\n")
    assert source.read() is source.read()
    source.path.write_text("0 1\n1 2\n")
    assert source.read().size == 3
