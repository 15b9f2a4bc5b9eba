import numpy as np
import pytest

from fedftrl import InputError
from strategies import plan_of

TESTS = "test,arm,impressions,clicks\nA,x,100,5\nA,y,200,4\n7,x,10,1\n7,y,10,2\n7,z,10,3\n"


@pytest.fixture
def plan(tmp_path):
    def read(text, **keys):
        (tmp_path / "c.csv").write_text(text)
        environment = {"kind": "clicks", "path": tmp_path / "c.csv", **keys}
        return plan_of({"rounds": 5, "environment": environment})

    return read


@pytest.mark.parametrize(("test", "rates"), [("a", [0.05, 0.02]), (7, [0.1, 0.2, 0.3])])
def test_a_key_picks_one_test(plan, test, rates):
    assert 1 - plan(TESTS, test=test).global_losses[0] == pytest.approx(rates)


def test_agents_have_their_own_rates_and_rows_of_one_cell_add_up(plan):
    rows = "b;x;10;1\na;y;10;2\n\na;x;10;3\nb;y;10;4\nb;y;30;0\n"
    read = plan(f"Last week\nAgent;Arm;Impressions;Clicks\n{rows}")
    assert (read.agent_names, read.environment.arm_names) == (("a", "b"), ["x", "y"])
    np.testing.assert_allclose(1 - read.environment.means[0], [[0.3, 0.2], [0.1, 0.1]])


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        (TESTS, {}, "environment.test: .*c.csv has 2 tests; choose from 7, A"),
        (TESTS, {"test": "B"}, "has no test 'B'"),
        ("arm,impressions,clicks\nx,1,0\ny,1,1\n", {"test": "A"}, "has no column test"),
        ("arm,impressions,clicks\nx,1,0\ny,1,2\n", {}, "c.csv, line 3: clicks must be from 0"),
        ("arm,impressions,clicks\nx,10,0.1\ny,10,2\n", {}, "line 2: .* whole numbers"),
        ("arm,impressions,clicks\nx,0,0\ny,1,1\n", {}, "arm 'x' has no impressions"),
        ("arm,impressions,clicks\nx,5,0\n", {}, "a bandit needs two"),
        (
            "agent,arm,impressions,clicks\na,x,5,0\na,y,5,0\nb,x,5,0\n",
            {},
            "'y' has no impressions at agent 'b'",
        ),
    ],
)
def test_a_table_that_cannot_be_played_is_refused_with_the_place(plan, text, keys, words):
    with pytest.raises(InputError, match=words):
        plan(text, **keys)
