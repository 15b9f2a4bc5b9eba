import contextlib
import gzip
import io
import itertools
import json

import networkx as nx
import numpy as np
import polars as pl
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from fedftrl.base.errors import InputError
from fedftrl.topology.given import GraphFile
from fedftrl.topology.graph_formats import as_node_link
from support import ROOT

INPUTS = ROOT / "tests/inputs"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("graphs"), itertools.count()

    def read(data, **keys):
        path = folder / f"{next(numbers)}.txt"
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return GraphFile(path, **keys).read()

    return read


def edges(graph):
    return sorted("-".join(sorted(graph.names[end] for end in pair)) for pair in graph.pairs)


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def frame(graph):
    return pl.DataFrame(list(graph.edges()), ["left", "right"], orient="row")


def matrix_market(graph):
    return saved(lambda file: scipy.io.mmwrite(file, nx.to_scipy_sparse_array(graph)))


WRITERS = [
    lambda g: "\n".join(nx.generate_gml(g)),
    lambda g: "\n".join(nx.generate_graphml(g)),
    lambda g: "\n".join(nx.generate_gexf(g)),
    lambda g: "\n".join(nx.generate_pajek(g)),
    lambda g: json.dumps(nx.node_link_data(g, edges="links")),
    lambda g: "# a list\n" + "\n".join(f"{a} -> {b}" for a, b in g.edges()),
    lambda g: saved(lambda file: np.savetxt(file, nx.to_numpy_array(g))),
    lambda g: saved(lambda file: np.save(file, nx.to_numpy_array(g))),
    lambda g: saved(lambda file: np.save(file, np.array(g.edges()))),
    lambda g: saved(frame(g).write_parquet),
    lambda g: frame(g).with_row_index("").write_csv(),
    as_node_link,
    matrix_market,
]


@st.composite
def rings_with_chords(draw):
    size = draw(st.integers(3, 7))
    graph = nx.empty_graph(size, nx.DiGraph)
    nx.add_cycle(graph, draw(st.permutations(range(size))))
    graph.add_edges_from(draw(st.sets(st.sampled_from(list(nx.non_edges(graph))))))
    return graph


@given(rings_with_chords(), st.sampled_from(WRITERS), st.booleans())
def test_every_format_gives_the_same_links(read, graph, write, packed):
    data = write(graph)
    data = data.encode() if isinstance(data, str) else data
    found = read(
        gzip.compress(data) if packed else data, directed=graph.is_directed(), order="number"
    )
    links = found.arcs if found.arcs is not None else [*found.pairs, *found.pairs[:, ::-1]]
    assert sorted(map(tuple, links)) == sorted(graph.edges())


@given(st.sampled_from(WRITERS), st.integers(0, 999), st.integers(0, 9), st.binary(max_size=2))
def test_a_damaged_file_gives_a_graph_or_an_input_error(read, write, at, lost, added):
    data = write(nx.cycle_graph(4))
    data = data.encode() if isinstance(data, str) else data
    at %= len(data)
    with contextlib.suppress(InputError):
        graph = read(data[:at] + added + data[at + lost :])
        assert len(set(graph.names)) == graph.size


@pytest.mark.parametrize(
    ("file", "size", "count", "said"),
    [
        ("indexed-edges.csv", 4, 6, "columns [1, 2], from line 2"),
        ("numbered-header.csv", 5, 5, "from line 1, unless topology.header = true"),
        ("tuple-names.edgelist", 9, 12, "split at spaces"),
        ("commas-in-names.txt", 4, 4, "split at spaces"),
        ("arrows.txt", 4, 3, "columns [0, 2]"),
        ("adjacency.txt", 4, 4, "4 × 4 adjacency matrix"),
        ("hash-in-name.csv", 4, 4, "split at commas"),
        ("all-hashes.csv", 3, 3, "split at commas"),
        ("two-kinds.konect", 5, 4, "an edge list"),
        ("ring.edges.gz", 4, 4, "an edge list"),
        ("ring.json", 4, 4, "node-link JSON"),
        ("group.graphml", 3, 2, "GraphML"),
        ("undeclared-key.graphml", 3, 2, "directions of its edges are ignored"),
        ("odd-attributes.gml", 3, 2, "GML"),
        ("unordered.edges", 4, 3, "agent 1 is node 2"),
    ],
)
def test_ordinary_files_are_read_and_the_reading_is_told(file, size, count, said):
    graph = GraphFile(INPUTS / file).read()
    assert (graph.size, graph.edges) == (size, count)
    assert graph.notes[0].startswith(f"{file}: read as ")
    assert said in graph.notes[-1]


@pytest.mark.parametrize(
    ("text", "doubt", "keys", "expected"),
    [
        ("3 2\n0 1\n1 2\n", "line 1: '3 2' may count", {"header": True}, "0-1 1-2"),
        ("3 2\n0 1\n1 2\n", "topology.header", {"header": False}, "0-1 1-2 2-3"),
        ("one,two\na,b\nb,c\n", "if it is a header", {"header": True}, "a-b b-c"),
        ("x,y,z\n7,a,b\n8,b,c\n", "parts", {"columns": ["y", "Z"]}, "a-b b-c"),
        ("0,0,1\n1,0,2\n2,1,2\n3,2,3\n", "number the rows", {"columns": [1, 2]}, "0-1 0-2 1-2 2-3"),
        ('"from" "to"\n"1" a b\n"2" b c\n', "number the rows", {"columns": [1, 2]}, "a-b b-c"),
        ("a knows b\nb knows c\n", "always holds 'knows'", {"columns": [0, 2]}, "a-b b-c"),
        ("a,b\n#c,b\n", "line 2: this may be a comment", {"format": "csv"}, "#c-b a-b"),
        ("a,1 b,2\n", "'a' and '1 b', or 'a,1' and 'b,2'", {"format": "spaces"}, "a,1-b,2"),
        ("a,x b,y\na,x c,z\n", "the first edge may", {"format": "spaces"}, "a,x-b,y a,x-c,z"),
        ("h,s 1\nh,s 2\n", "'h' and 's 1', or 'h,s' and '1'", {"format": "csv"}, "h-s 1|h-s 2"),
        ("0 1 2\n1 2 3\n", "number the rows", {"columns": [0, 1]}, "0-1 1-2"),
        ("a b 0,5\na c 1,5\n", "the first edge may", {"format": "spaces"}, "a-b a-c"),
        ("0 2 0\n0 0 3\n0 0 0\n", "may be an adjacency matrix", {"format": "matrix"}, "0-1 1-2"),
        ("0 1 2 3\n1\n2\n3\n", "too many", {"format": "adjlist"}, "0-1 0-2 0-3"),
    ],
)
def test_a_doubt_is_named_and_a_key_settles_it(read, text, doubt, keys, expected):
    with pytest.raises(InputError, match=doubt):
        read(text)
    assert edges(read(text, **keys)) == expected.split("|" if "|" in expected else " ")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 1 5\n1 2 3\n2 0 4\n", ["0-1", "0-2", "1-2"]),
        ("site 1,site 2\nsite 1,site 3\n", ["site 1-site 2", "site 1-site 3"]),
        (",0,1\n0,0,1\n1,1,2\n", ["0-1", "1-2"]),
        ("a Zu\u0308rich\nZ\u00fcrich b\n", ["Zürich-a", "Zürich-b"]),
        ("0 0\n", []),
        ('"a,x" "b,y"\n"a,x" "c,z"\n', ["a,x-b,y", "a,x-c,z"]),
        ("1 -1 0\n-1 2 -1\n0 -1 1\n", ["0-1", "1-2"]),
        ("from,to\n#a,#b\n#b,#c\n", ["#a-#b", "#b-#c"]),
        ("#a #b\n# a remark\n#b #c\n", ["#a-#b", "#b-#c"]),
        (
            ",hub,site 1,site 2\nhub,0,1,1\nsite 1,1,0,0\nsite 2,1,0,0\n",
            ["hub-site 1", "hub-site 2"],
        ),
        ("0,1\n1,2\nTotal contacts,2\n", ["0-1", "1-2"]),
        ("0 1 2\n1 2 3\n2 3 1\n3 0 2\n", ["0-1", "0-3", "1-2", "2-3"]),
        ("from,to,delay,cost\na,b,slow,high\nb,c,4,1\n", ["a-b", "b-c"]),
        ("a total\ntotal 5\n", ["5-total", "a-total"]),
        ("0 1\n1 2\nTotal 2\n", ["0-1", "1-2"]),
        ("from,to\nA,B\n1,2\n2,A\n", ["1-2", "2-A", "A-B"]),
        ("from,to,delay\n,,ms\na,b,3\nb,c,4\nTotal,,7\n", ["a-b", "b-c"]),
        ("a;b;0,5\na;c;1,5\n", ["a-b", "a-c"]),
        ("#old b\na b\nb c\n", ["a-b", "b-c"]),
        ("c,b,a,\n0,1,0,a\n1,0,1,b\n0,1,0,c\n", ["a-b", "b-c"]),
        ("a b 0,5\nb c 1,5\n", ["a-b", "b-c"]),
        ("a b\n#a c\nb c\n", ["a-b", "b-c"]),
        (",a,b,c\na,0,7,0\nb,7,0,2\nc,0,2,0\n", ["a-b", "b-c"]),
        ("*Vertices 3\n*Arcs\n1 2 c Red\n*Edgeslist\n3 1 2\n", ["1-2", "1-3", "2-3"]),
        ('*Vertices 3\n1 "x"\n2 "x"\n3 "y"\n*Edges\n1 2\n% c\n2 3\n', ["1-2", "2-3"]),
        (
            '{"nodes": [{"name": "a"}, {"name": "b"}], "links": [{"source": 0, "target": 1}]}',
            ["a-b"],
        ),
    ],
)
def test_a_file_that_only_resembles_another_kind_is_read_as_its_own(read, text, expected):
    assert edges(read(text)) == expected


def test_the_suffix_csv_settles_a_doubt_between_commas_and_spaces(tmp_path):
    (tmp_path / "g.csv").write_text("hub,site 1,5\nhub,site 2,7\n")
    assert edges(GraphFile(tmp_path / "g.csv").read()) == ["hub-site 1", "hub-site 2"]


def test_the_trivial_graph_format_is_refused_by_name(tmp_path):
    (tmp_path / "g.tgf").write_text("1 A\n2 B\n#\n1 2\n")
    with pytest.raises(InputError, match="Trivial Graph Format"):
        GraphFile(tmp_path / "g.tgf").read()


def test_unused_attributes_and_mixed_directions_do_not_block_xml(read):
    graphml = """<graphml><key id="w" attr.name="w" attr.type="int"/><key id="n" attr.name="name"/>
    <graph><node id="0"><data key="w">heavy</data><data key="n">a</data></node>
    <node id="1"><data key="n">b</data></node><node id="2"><data key="n">c</data></node>
    <edge source="0" target="1" directed="true"/><edge source="1" target="2" directed="true"/>
    <edge source="2" target="0"/></graph></graphml>"""
    gexf = """<gexf xmlns="http://gexf.net/1.3"><graph defaultedgetype="directed" mode="dynamic">
    <nodes><node id="0" label="a" start="soon"><attvalues><attvalue for="9"/></attvalues></node>
    <node id="1" label="b"/><node id="2" label="c"/></nodes>
    <edges><edge source="0" target="1" weight="?"/><edge source="1" target="2"/>
    <edge source="2" target="0" type="mutual"/></edges></graph></gexf>"""
    for text in graphml, gexf:
        graph = read(text, directed=True)
        assert graph.names == ("a", "b", "c")
        assert graph.arcs.tolist() == [[0, 1], [0, 2], [1, 2], [2, 0]]


@pytest.mark.parametrize(
    ("data", "keys", "message"),
    [
        ("room 1,room 2\nroom 3,room 4\n", {"format": "csv"}, "2 parts"),
        ("Oslo\tNew York\nNew Haven\tRome\n", {}, "2 parts"),
        (",a,b,c\na,0,1,x\nb,1,0,1\nc,0,1,0\n", {}, "line 2: column c is 'x'"),
        ("0 1 0 1\n1 0 1 0\n0 1 0 1\n", {}, "not square"),
        ("#DIV/0!,1\n1,2\n", {}, "line 1: this may be a comment"),
        (",a,b\na,False,True\nb,True,False\n", {}, "column a is 'False'"),
        ("a -- b -- c\n", {}, "one edge a line"),
        ("New York -> Oslo\nOslo -> Rome\n", {}, "a name with spaces in quotes"),
        ("(0, 1)\n(0, 2)\n", {}, "a piece of a name"),
        ("graph G {\n a -- b\n}\n", {}, "Graphviz"),
        (b"\xfd7zXZ\0", {}, "compressed with xz"),
        (gzip.compress(b"0 1\n", mtime=0)[:-5], {}, "cut short"),
        ("a b\n", {"order": "number"}, "node 'a' of .* is not a whole number"),
        ("from,to\na,b\n", {"columns": ["from", "too"]}, "its header is 'from, to'"),
        ("a b\n", {"columns": [0, 2]}, "has columns 0 to 1"),
        ('{"nodes": [{"id": 0}], "links": [{"source": 0, "target": 4}]}', {}, "node 4, which"),
        ('{"nodes": [\n}', {}, "line 2: this is not valid node-link JSON"),
    ],
)
def test_what_has_no_reading_is_refused(read, data, keys, message):
    with pytest.raises(InputError, match=message):
        read(data, **keys)
