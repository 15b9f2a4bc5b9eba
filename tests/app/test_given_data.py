"""Arrays, data frames and graphs in a spec that is given from Python."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import fedftrl
from fedftrl.reports.cases import gather
from support import command, local

LOSSES = np.random.default_rng(0).random((12, 4, 2))
WIDE = {"round": np.arange(48) // 4 + 1, "agent": np.arange(48) % 4}
WIDE |= dict(zip("ab", LOSSES.reshape(48, 2).T, strict=True))
PATH = nx.to_numpy_array(nx.path_graph(4))
EDGES = {"source": [0, 1, 2], "target": [1, 2, 3]}


@pytest.mark.parametrize(
    "environment",
    [
        LOSSES,
        {"path": LOSSES.reshape(48, 2)},
        pl.DataFrame(WIDE),
        {"kind": "table", "path": pd.DataFrame(WIDE)},
        pd.DataFrame(WIDE).set_index(["round", "agent"]),
        {"path": pd.DataFrame(WIDE).rename_axis("hour")},
    ],
    ids=["array", "rows", "Polars", "pandas", "indexed", "numbered"],
)
def test_a_table_of_losses_is_taken(environment):
    result = local({"environment": environment, "topology": {"agents": 4}})
    np.testing.assert_allclose(result.expected_losses, LOSSES.mean(axis=1))


@pytest.mark.parametrize(
    "topology",
    [
        PATH,
        {"graph": PATH > 0},
        {"path": PATH},
        {"path": nx.path_graph(4)},
        sparse.csr_array(PATH),
        np.array(list(nx.path_graph(4).edges)),
        pl.DataFrame(EDGES),
        pd.DataFrame(EDGES),
        pd.DataFrame(PATH),
        pd.DataFrame([[1, 2], [2, 3], [3, 4]]),
        np.array([[0, 1, 1], [1, 2, 1], [2, 3, 1]]),
        pd.DataFrame(PATH, list("abcd"), list("abcd")),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_graph_is_taken(topology):
    links = local({"rounds": 2, "topology": topology}).links["sender", "receiver"]
    assert sorted(links.rows()) == list(zip(*PATH.nonzero(), strict=True))


def test_the_data_are_stored_with_the_run_wherever_it_is_moved(tmp_path):
    weights = np.eye(4) - nx.laplacian_matrix(nx.path_graph(4)).toarray() / 4
    spec = {"environment": LOSSES, "topology": {"graph": PATH, "weights": weights}}
    first = local(spec, tmp_path / "run")
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert command("run", moved / "spec.toml", "--out", tmp_path / "again").returncode == 0
    assert (fedftrl.load(tmp_path / "again").actions == first.actions).all()
    local(spec | {"seed": 1}, tmp_path / "other")
    (case,), _ = gather([tmp_path / "again", tmp_path / "other"])
    assert len(case.runs) == 2


def test_a_sweep_keeps_each_table(tmp_path):
    spec = {"sweep": {"environment.path": [LOSSES, 1 - LOSSES], "topology": [PATH]}}
    assert fedftrl.sweep(spec, tmp_path, jobs=1)["actions_sha256"].n_unique() == 2
    kept = [np.load(file) for file in (tmp_path / "inputs").iterdir()]
    assert sorted(own.sum() for own in kept) == sorted([LOSSES.sum(), (1 - LOSSES).sum()])
    assert str(tmp_path / "inputs") in (tmp_path / "runs/case-1/seed-0/spec.toml").read_text()


def test_a_refused_run_leaves_no_data_behind(tmp_path):
    with pytest.raises(fedftrl.InputError, match=r"\[0, 0, 0\] is 2.* must lie in"):
        local({"environment": LOSSES + 2}, tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_masked_loss_is_not_played():
    with pytest.raises(fedftrl.InputError, match="is nan"):
        local({"environment": np.ma.masked_greater(LOSSES, 0.9)})
