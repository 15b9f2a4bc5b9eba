"""Masks and shared noise on real actors."""

import numpy as np
import pytest

import fedftrl
from support import local

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("shared_ray")]

SPEC = {
    "rounds": 120,
    "topology": {"agents": 6},
    "engine": {"agents_per_actor": 3, "barrier_every": 25, "checkpoint_every_s": 0},
}


def test_masks_change_no_action_when_an_actor_is_killed_in_mid_wave():
    # A wave takes 4 rounds or more, and round 2's checkpoint has only the leaves' shares sent.
    faults = [{"kind": "drop", "probability": 0.2}, {"kind": "kill", "agents": [4], "round": 2}]
    faults.append({"kind": "kill", "agents": [0], "round": 71})
    spec = SPEC | {"algorithm": {"name": "adaptive", "mixing": "exact"}, "faults": faults}
    masked = fedftrl.run(spec | {"privacy": {"masks": True}}).summary
    undisturbed = local(spec | {"privacy": {"masks": True}}).summary
    assert masked["recoveries"] == 2
    assert masked["actions_sha256"] == local(spec).summary["actions_sha256"]
    assert masked["privacy"]["handshake_bytes"] == 3 * undisturbed["privacy"]["handshake_bytes"] > 0


def test_actors_share_noise_and_agree_on_each_total():
    privacy = {"noise": "shared", "epsilon": 1.0}
    spec = SPEC | {"algorithm": {"name": "batched"}, "privacy": privacy, "output": {"trace": True}}
    x = fedftrl.run(spec).x[-1]
    assert (x == x[0]).all()
    assert not np.allclose(x[0], local(spec | {"privacy": {}}).x[-1, 0])
