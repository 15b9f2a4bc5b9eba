import numpy as np
import pytest

import fedftrl
from fedftrl.environments.labelled import Labelled
from fedftrl.environments.traffic import Arrivals
from support import local

ROWS = [(n, "ab"[n % 2], "north" if n < 30 else "south", "xyz"[n % 3]) for n in range(43)]


@pytest.fixture
def table(tmp_path):
    def write(text=None):
        rows = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
        (tmp_path / "t.csv").write_text(text or f"size,colour,site,class\n{rows}")
        return tmp_path / "t.csv"

    return write


def spec(path, name="linear", agents=4, **keys):
    topology = {"kind": "complete"} | ({"agents": agents} if agents else {})
    environment = {"kind": "labelled", "path": str(path)} | keys
    return {"topology": topology, "environment": environment, "algorithm": {"name": name}}


def hands(source, agents, seed=0):
    """Each agent's rows, by their numbers, in the order of play."""
    environment = source.build(np.arange(agents), 1, seed)
    for agent, quota in enumerate(environment.quotas):
        arrivals = Arrivals(np.zeros(quota, dtype=np.int64), np.arange(1, quota + 1))
        sizes = environment.stream(np.array([agent])).contexts(arrivals)[:, -1]
        yield np.rint(21 + 21 * sizes).astype(int).tolist()


@pytest.mark.parametrize(("split", "agents"), [("even", 4), ("skewed", 5), ("Site", 2)])
def test_each_row_is_dealt_once(table, split, agents):
    dealt = list(hands(Labelled(table(), split=split), agents))
    assert sorted(row for hand in dealt for row in hand) == list(range(43))
    assert dealt != list(hands(Labelled(table(), split=split), agents, seed=1))
    if split == "Site":
        assert sorted(dealt[0]) == list(range(30))


def test_a_skewed_deal_gives_an_agent_few_classes(table):
    text = "size,class\n" + "".join(f"{n % 43},{n % 43 % 8}\n" for n in range(430))
    dealt = hands(Labelled(table(text), split="skewed"), 16)
    assert max(len({row % 8 for row in hand}) for hand in dealt) <= 4


@pytest.mark.parametrize("name", ["linear", "dislinucb", "thompson", "gossip-ucb", "batched"])
def test_an_agent_that_runs_out_of_rows_has_no_more_requests(table, name):
    result = local(spec(table(), name, None, split="site"))
    summary = result.summary
    assert (summary["rounds"], summary["requests"]) == (30, 43)
    assert result.requests.sum(axis=0).tolist() == [30, 13]
    assert summary["regret"]["total"] == pytest.approx(43 * summary["wrong_choices"])
    assert summary["regret"]["uniform_total"] == pytest.approx(43 * 2 / 3)


def test_a_choice_is_wrong_just_where_it_is_not_the_rows_class(table):
    result = local(spec(table(), agents=1))
    (hand,) = hands(Labelled(table()), 1)
    wrong = np.mean(result.actions[:, 0] != np.array(hand) % 3)
    assert result.summary["wrong_choices"] == pytest.approx(wrong)


def test_rows_come_at_a_rate_only_if_they_may_repeat(table):
    busy = {"rounds": 10, "requests": {"rate": 20}}
    with pytest.raises(fedftrl.InputError, match=r"set environment\.repeat = true"):
        local(spec(table()) | busy)
    assert local(spec(table(), repeat=True) | busy).summary["requests"] > 700


def test_words_are_categories_and_one_wild_value_does_not_set_the_range(table):
    rows = "".join(f"{n or 1e9},{n % 2 == 0},{n % 3},{n % 5}\n" for n in range(2000))
    features = Labelled(table(f"a,b,c,d\n{rows}"), categories=["C"]).sizes().features
    assert features.declared == {"a": [3, 1998], "b": ["False", "True"], "c": ["0", "1", "2"]}


@pytest.mark.parametrize(
    ("text", "keys", "cause"),
    [
        ("a,c\n1,x\nmany,y\n3,x\n4,y\n", {}, "line 3: a is 'many'"),
        ("a,c\n1 kg,x\n2 kg,y\n3 kg,x\n4 kg,y\n", {}, "line 2: a is '1 kg'"),
        ("a,c\n1,NA\n2,\n3,?\n4,y\n", {}, "has 1 different value in 1 row"),
        ("a,c\n1,x\n2,x\n", {}, "has 1 different value"),
        ("a,c\n1,0.5\n2,0.7\n3,0.9\n", {}, "name a column of classes"),
        ("5,7,x\n1,2,y\n3,4,x\n", {}, "needs a header"),
        ("id,c\n" + "".join(f"u{n},{n % 2}\n" for n in range(50)), {}, "as ids.*'id'"),
        ("Id,c\n" + "".join(f"{n + 1},{n // 25}\n" for n in range(50)), {}, "as ids.*'Id'"),
        (None, {"split": "sight"}, "no column 'sight' .* environment.split"),
        (None, {"label": "kind"}, "no column 'kind' among 'size'.* environment.label"),
    ],
)
def test_a_table_that_cannot_be_played_is_refused(table, text, keys, cause):
    with pytest.raises(fedftrl.InputError, match=cause):
        local(spec(table(text), agents=2, **keys))
