import numpy as np
import pytest

from fedftrl.environments.adversarial import Phased, Switching
from support import pulled

AGENTS = np.arange(16)


@pytest.mark.parametrize(("rounds", "switch"), [(3000, 1000), (11, 3), (2, 0)])
def test_the_best_arm_switches_after_a_third_of_the_rounds(rounds, switch):
    expected = np.full((rounds, 4), 0.6)
    expected[:switch, 0] = expected[switch:, 1] = 0.3
    losses = Switching(arms=4).build(AGENTS, rounds, 0).global_losses()
    np.testing.assert_allclose(losses, expected)


def test_the_level_jumps_at_each_power_of_1_6_and_arm_0_stays_lower():
    # The powers are 1.6, 2.56, 4.1, 6.6, 10.5, 16.8 and 26.8.
    lengths = [1, 1, 2, 2, 4, 6, 10, 4]
    level = np.repeat([0.3, 0.8] * 4, lengths)
    losses = Phased(arms=3).build(AGENTS, 30, 0).global_losses()
    np.testing.assert_allclose(losses, level[:, None] - [0.1, 0, 0])


@pytest.mark.parametrize("kind", [Switching, Phased])
def test_each_agent_is_off_by_the_same_offsets_in_both_phases(kind):
    means = kind().build(AGENTS, 30, 0).means
    first, second = means - means.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(first, second, atol=1e-12)
    assert 0.15 < np.ptp(first, axis=0).max() <= 0.2


@pytest.mark.parametrize("kind", [Switching, Phased])
def test_what_agents_observe_follows_the_global_loss_round_by_round(kind):
    agents = np.arange(4000)
    environment = kind(arms=3).build(agents, 12, 0)
    stream = environment.stream(agents)
    seen = [[pulled(stream, t, np.full(4000, k)).mean() for k in range(3)] for t in range(1, 13)]
    np.testing.assert_allclose(seen, environment.global_losses(), atol=0.03)


@pytest.mark.parametrize("kind", [Switching, Phased])
def test_an_agent_alone_sees_what_it_sees_in_a_block(kind):
    environment = kind().build(AGENTS, 90, 0)
    together, alone = environment.stream(AGENTS), environment.stream(AGENTS[5:6])
    for t in range(90, 0, -1):
        arms = (AGENTS + t) % 20
        assert pulled(alone, t, arms[5:6]) == pulled(together, t, arms)[5]


def test_its_own_seed_holds_the_offsets():
    assert np.array_equal(*(Switching(seed=4).build(AGENTS, 9, seed).means for seed in (0, 1)))
    assert not np.array_equal(*(Switching().build(AGENTS, 9, seed).means for seed in (0, 1)))
