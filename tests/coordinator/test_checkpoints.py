import numpy as np
import pytest

from fedftrl.base import packing
from fedftrl.base.system import free_memory
from fedftrl.coordinator.checkpoints import Checkpoint, CheckpointStore


def stored_and_read(folder, x, state):
    store, actions = CheckpointStore(folder), np.arange(90, dtype=np.int16).reshape(3, 30).T
    store.store(
        Checkpoint(30, [np.arange(3)], [state, b""], actions, np.ones(30), x, np.ones((30, 0)))
    )
    found = store.latest(pytest.fail)
    assert found.states == [state, b""]
    assert np.array_equal(found.actions, actions)
    assert np.array_equal(found.x, x)


def test_long_arrays_and_states_are_stored_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "_PIECE_BYTES", 100)
    stored_and_read(tmp_path, np.random.default_rng(0).random((30, 3, 4)), bytes(range(256)))


@pytest.mark.long
def test_a_checkpoint_holds_an_array_of_more_than_4_gib(tmp_path):
    if free_memory() < 15e9:
        pytest.skip("needs 15 GB of memory")
    x = np.zeros((26_300, 1024, 20))
    x[::1000, -1, -1] = np.arange(27)
    assert x.nbytes > 1 << 32
    stored_and_read(tmp_path, x, b"state")
    next(tmp_path.iterdir()).unlink()
