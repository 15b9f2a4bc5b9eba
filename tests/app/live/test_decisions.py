import os
import random

import numpy as np
import polars as pl
import pytest

from fedftrl import Agent, InputError, ManualClock, read_decisions
from live_sites import SITE, play


def test_the_log_holds_every_choice_once_whether_reported_early_late_or_never(tmp_path):
    clock, path = ManualClock(1e9), tmp_path / "log.csv"
    with Agent(SITE | {"log": path}, clock=clock) as agent:
        choices = [agent.choose(), agent.choose(arms=["=c, d"]), agent.choose(user="ann@a.example")]
        agent.report(choices[0].ticket, 0.25)
        clock.advance(1)
        old = path.rename(tmp_path / "old.csv")
        clock.advance(10)
        agent.report(choices[1].ticket, reward=0)
        choices.append(agent.choose())
    log = read_decisions(old, path)
    assert log.select("id", "arm", "name", "probability").rows() == [
        (c.ticket[:16], c.arm, c.name, c.probability) for c in choices
    ]
    assert log["loss"].to_list() == [0.25, 1, None, None]
    assert log["available"].to_list() == [None, ["=c, d"], None, None]
    assert log["time"][0].timestamp() == 1e9
    assert pl.read_csv(path)["name"][0] == "'=c, d"
    assert "ann@" not in old.read_text()


def test_a_log_can_be_rotated_by_copy_and_truncate(tmp_path):
    clock, path = ManualClock(), tmp_path / "log.csv"
    for _ in range(2):
        with Agent(SITE | {"log": path}, clock=clock) as agent:
            play(agent, clock, 3)
            path.write_bytes(b"")
            play(agent, clock, 2)
        assert len(pl.read_csv(path)["loss"]) == 2


def test_a_log_can_be_a_pipe_and_has_one_header(tmp_path):
    clock, path = ManualClock(), tmp_path / "pipe"
    os.mkfifo(path)
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        with Agent(SITE | {"log": path, "save_every_s": 0.1}, clock=clock) as agent:
            play(agent, clock, 3)
        assert len(pl.read_csv(pipe.read())["loss"]) == 3


def test_another_file_is_neither_written_to_nor_read(tmp_path):
    path = tmp_path / "notes.csv"
    path.write_text("my notes")
    for use in (lambda: Agent(SITE | {"log": path}), lambda: read_decisions(path)):
        with pytest.raises(InputError, match=r"notes\.csv: this file is not a decision log"):
            use()
    assert path.read_text() == "my notes"
    with pytest.raises(InputError, match=r"gone\.csv: cannot read"):
        read_decisions(tmp_path / "gone.csv")


@pytest.mark.parametrize("runs", [1, pytest.param(40, marks=pytest.mark.long)])
def test_inverse_propensity_intervals_cover_each_arms_mean(tmp_path, runs):
    """A third of the choices is never reported, and the rest late."""
    means, covered = [0.3, 0.4, 0.7], []
    for seed in range(runs):
        clock, path, dice = ManualClock(), tmp_path / f"{seed}.csv", random.Random(seed)
        with Agent(SITE | {"log": path, "seed": seed}, clock=clock) as agent:
            for _ in range(100):
                choices = [agent.choose() for _ in range(200)]
                clock.advance(0.1)
                for choice in choices:
                    if dice.random() < 2 / 3:
                        agent.report(choice.ticket, float(dice.random() < means[choice.arm]))
        log = read_decisions(path)
        assert len(log) == 20_000
        reported = log.drop_nulls("loss")
        for arm, mean in enumerate(means):
            terms = (reported["arm"] == arm) * reported["loss"] / reported["probability"]
            covered.append(abs(terms.mean() - mean) / (terms.std() / np.sqrt(len(terms))))
    print(f"within 1.96 standard errors: {np.mean(np.array(covered) < 1.96):.0%}")
    assert np.mean(np.array(covered) < (3 if runs == 1 else 1.96)) >= 0.88


def test_every_name_comes_back_as_it_was(tmp_path):
    names, path = ["=h", "'=h", "''=h", "'h", "-1", "NA", 'a,"b"'], tmp_path / "log.csv"
    with Agent(SITE | {"arms": names, "log": path}, clock=ManualClock()) as agent:
        for name in names:
            agent.choose(arms=[name])
    assert read_decisions(path)["name"].to_list() == names
    assert ",=h" not in path.read_text()
