"""Starting from a table of earlier outcomes, or from a site's own log."""

import shutil

import numpy as np
import pytest

from fedftrl import Agent, InputError, ManualClock
from live_sites import OPEN, Network, odds

SHOP = {"name": "shop", "arms": ["a", "b"], "reward": [0, 10]}


@pytest.fixture
def table(tmp_path):
    """An A/B test, sorted by arm, with a third arm that the site lacks."""
    dice, path = np.random.default_rng(0), tmp_path / "test.csv"
    rates = {"a": 0.1, "b": 0.2, "gone": 0.9}
    rows = [f"{arm},{10 * (dice.random() < rates[arm])}\n" for arm in rates for _ in range(1500)]
    path.write_text("arm,reward\n" + "".join(rows))
    return path


@pytest.mark.parametrize("keys", [{}, OPEN, {"algorithm": {"name": "adaptive"}}], ids=str)
def test_a_site_starts_on_the_best_arm_of_a_table_and_learns_from_it_once(tmp_path, table, keys):
    network = Network(state=tmp_path / "state", warm_start=table, **SHOP | keys)
    with network.start(0) as agent:
        first = agent.status()
    assert first["arms"][1]["probability"] > 0.9
    assert [arm["estimate"] for arm in first["arms"]] == pytest.approx([1, 2], abs=0.5)
    assert network.start(0).status()["age"] == first["age"]


def test_a_table_gets_the_sites_noise(tmp_path, table):
    def estimate(number, keys):
        site = SHOP | {"state": tmp_path / str(number), "warm_start": table} | keys
        return Agent(site, clock=ManualClock()).status()["arms"][0]["estimate"]

    assert estimate(0, OPEN) == estimate(1, OPEN)
    assert estimate(2, {}) != estimate(3, {})
    with pytest.raises(InputError, match="each start would spend ε on the same rows again"):
        Agent(SHOP | {"warm_start": table})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"arms": ["x", "y"]}, "test.csv: it has none of the site's arms"),
        ({"reward": None, "loss": [0, 10]}, "test.csv: it has a reward, and the site a loss"),
        ({"reward": None}, "declare its range"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(table, keys, message):
    with pytest.raises(InputError, match=message):
        Agent(SHOP | OPEN | {"warm_start": table} | keys)


@pytest.mark.parametrize(
    "change",
    [{"algorithm": {"name": "adaptive"}}, {"features": {"age": [0, 99]}}, {"reward": [0, 5]}],
    ids=str,
)
def test_a_site_changes_its_algorithm_features_or_range_and_keeps_its_log(tmp_path, change):
    log = tmp_path / "log.csv"
    network = Network(state=tmp_path / "state", log=log, **SHOP | OPEN)
    agent = network.start(0, warm_start=log)
    for _ in range(60):
        for choice in [agent.choose() for _ in range(10)]:
            agent.report(choice.ticket, reward=[1, 4][choice.arm])
        network.tick()
    unreported = agent.choose()
    network.stop(0)
    with pytest.raises(InputError, match="warm_start"):
        network.start(0, **change)
    agent = network.start(0, warm_start=log, **change)
    context = {"age": 30} if "features" in change else None
    assert np.mean([agent.choose(context=context).arm for _ in range(200)]) > 0.85
    assert sum(odds(agent)) == pytest.approx(1)
    agent.report(unreported.ticket, reward=3)
    network.tick()
    with pytest.raises(InputError, match="reported already"):
        agent.report(choice.ticket, reward=3)


def test_only_its_own_log_with_enough_noise_lets_a_site_leave_its_state(tmp_path, table):
    network = Network(state=tmp_path / "state", log=tmp_path / "log.csv", **SHOP)
    network.start(0).close()
    with pytest.raises(InputError, match="was saved with aim = requests"):
        network.start(0, aim="agents", warm_start=table)
    network.start(0, **OPEN).close()
    with pytest.raises(InputError, match=r"log\.csv were reported under ε = 1"):
        network.start(0, aim="agents", warm_start=tmp_path / "log.csv", **OPEN)


def test_a_state_that_goes_on_takes_new_tables_but_no_copy_and_no_log(tmp_path, table):
    def outcomes(*tables):
        with network.start(0, warm_start=[str(table), *map(str, tables)]) as agent:
            return agent._worker.host.tally.offered[0]

    network = Network(state=tmp_path / "state", log=tmp_path / "log.csv", **SHOP | OPEN)
    with network.start(0, state=False) as agent:
        agent.report(agent.choose().ticket, reward=1)
    (other := tmp_path / "other" / table.name).parent.mkdir()
    other.write_text("arm,reward\na,1\n")
    copy, rotated = shutil.copy(table, tmp_path / "copy.csv"), tmp_path / "log.1.csv"
    (tmp_path / "log.csv").rename(rotated)
    assert [outcomes(), outcomes(copy, rotated), outcomes(other)] == [3000, 3000, 3001]


def test_a_blank_in_a_table_counts_as_the_sites_silence(tmp_path):
    (path := tmp_path / "test.csv").write_text("arm,loss\n" + "a,130\nb,90\nb,\n" * 300)
    site = {"name": "a", "arms": ["a", "b"], "loss": [0, 5000], "warm_start": path} | OPEN
    assert odds(Agent(site, clock=ManualClock()))[0] > 0.9
    assert odds(Agent(site | {"tickets": {"silence": "unknown"}}, clock=ManualClock()))[1] > 0.9
