"""Real actors whose connections pass through relays that cut them."""

from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest

import fedftrl
from fedftrl.coordinator.ray_engine import RayEngine
from relay import Relay
from support import local

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("shared_ray")]

PAIR = {"rounds": 200, "topology": {"agents": 2}}


@pytest.fixture
def relays(monkeypatch):
    """Every link is cut six times, after more bytes each time."""
    made, wirings = [], RayEngine._wirings

    def relayed(peer):
        made.append(stack.enter_context(closing(Relay(peer.address, range(1500, 6000, 777)))))
        return replace(peer, address=made[-1].address)

    def detoured(engine):
        return [replace(w, peers=list(map(relayed, w.peers))) for w in wirings(engine)]

    monkeypatch.setattr(RayEngine, "_wirings", detoured)
    with ExitStack() as stack:
        yield made


def test_cut_connections_change_no_action_and_cost_no_recovery(relays):
    """With a barrier after each round, the sender of a lost frame is often waiting at one."""
    result = fedftrl.run(PAIR | {"engine": {"barrier_every": 1, "encrypt": True}})
    assert [relay.cuts for relay in relays] == [6, 6]
    assert result.summary["recoveries"] == 0
    np.testing.assert_array_equal(result.actions, local(PAIR).actions)


def test_with_deadlines_every_frame_of_a_cut_connection_still_comes(relays, tmp_path):
    result = fedftrl.run(PAIR | {"engine": {"barrier_every": 50, "deadline_ms": 1}}, tmp_path)
    assert [relay.cuts for relay in relays] == [6, 6]
    assert (result.summary["recoveries"], result.summary["traffic"]["lost"]) == (0, 0)
    np.testing.assert_array_equal(result.actions, fedftrl.run(tmp_path / "replay.toml").actions)
