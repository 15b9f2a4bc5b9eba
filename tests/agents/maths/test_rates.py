import math

import pytest

from fedftrl.agents.algorithm import World
from fedftrl.agents.maths.rates import Rates, delay_constant

# K − 1 = 8 has a whole cube root, and from t = 4 on √V = 4 is below ln Vt: C = 4/0.25 + 2 + 6.
WORLD = World(agents=16, arms=9, rounds=3000, diameter=6, sigma2=0.75)
C = 24


def test_the_delay_constant_grows_with_the_logarithm_up_to_the_root_of_the_agents():
    assert delay_constant(WORLD, 1) == pytest.approx(4 * math.log(16) + 8)
    assert delay_constant(WORLD, 4) == delay_constant(WORLD, 3000) == C
    assert delay_constant(WORLD, 3000, 0.5) == C / 2


@pytest.mark.parametrize(
    ("preset", "a", "b", "constant"),
    [
        ("theory", 4 * math.sqrt(261_184), 128 * math.sqrt(2400 / math.log(9) + 7488), C),
        ("paper", 4, 128 * math.sqrt(2400 / math.log(9)), C),
        ("tuned", 16, 128 * math.sqrt(0.024 / math.log(9)), C * 1e-5),
    ],
)
def test_each_preset_gives_its_rates_and_floor_in_round_100(preset, a, b, constant):
    assert Rates(WORLD, preset, 1.0).at(100) == pytest.approx((a, b, 192 * constant / b))


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_four_times_the_delay_scale_doubles_b_and_the_floor(preset):
    a, b, floor = Rates(WORLD, preset, 1.0).at(100)
    assert Rates(WORLD, preset, 4.0).at(100) == pytest.approx((a, 2 * b, 2 * floor))


@pytest.mark.parametrize("preset", ["theory", "paper", "tuned"])
def test_one_agent_alone_has_positive_rates_from_the_first_round(preset):
    alone = World(agents=1, arms=2, rounds=10, diameter=0, sigma2=0.0)
    assert delay_constant(alone, 1) == 2
    assert all(0 < rate < math.inf for rate in Rates(alone, preset, 1.0).at(1))
