"""Faults that one pull a round would never show."""

import numpy as np
import pytest

import fedftrl
from fedftrl.conformance import ConformanceError


class Sound(fedftrl.Algorithm):
    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.total = block.state(block.world.arms)
        self.missed = np.zeros(len(block.agents))

    def decide(self, t, requests):
        weights = np.exp(-0.1 * self.total * (1 + self.missed[:, None]))
        return requests.among(weights / weights.sum(axis=1, keepdims=True))

    def learn(self, t, feedback):
        np.add.at(self.total, (feedback.rows, feedback.arms), feedback.losses)


class CountsTheBlocksOutcomes(Sound):
    def learn(self, t, feedback):
        share = len(self.total) / max(1, len(feedback.rows))
        super().learn(t, feedback._replace(losses=feedback.losses * share))


class RemembersSilence(Sound):
    def learn(self, t, feedback):
        self.missed += np.bincount(feedback.rows, minlength=len(self.missed)) == 0
        super().learn(t, feedback)


class DrawsAmongTheAvailable(Sound):
    def decide(self, t, requests):
        if requests.available is None:
            return super().decide(t, requests)
        return requests.among(np.random.random(self.total.shape))


class CountsRequests(Sound):
    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.asked = block.state()

    def decide(self, t, requests):
        np.add.at(self.asked, requests.rows, 1)
        return super().decide(t, requests)


class IgnoresAvailability(Sound):
    def decide(self, t, requests):
        return super().decide(t, requests._replace(available=None))


class CentresContexts(Sound):
    def learn(self, t, feedback):
        if feedback.rows.size:
            self.total[feedback.rows, 0] += feedback.contexts[:, 0] - feedback.contexts.mean()


@pytest.mark.parametrize("features", [0, 3])
def test_a_sound_algorithm_passes_under_traffic(features):
    assert fedftrl.check_algorithm(Sound, rounds=15, features=features) is None


@pytest.mark.parametrize(
    ("faulty", "verdict"),
    [
        (CountsTheBlocksOutcomes, "a row that reads another row"),
        (RemembersSilence, "state that is not declared"),
        (DrawsAmongTheAvailable, "other chances when asked again|not keyed"),
        (CountsRequests, "its state or a channel changes when round"),
        (IgnoresAvailability, "gave a chance to an unavailable arm"),
    ],
)
def test_a_fault_that_needs_traffic_is_found_and_named(faulty, verdict):
    with pytest.raises((ConformanceError, fedftrl.InputError), match=verdict):
        fedftrl.check_algorithm(faulty, rounds=15)


def test_a_row_that_reads_other_rows_contexts_is_found():
    with pytest.raises(ConformanceError, match="a row that reads another row"):
        fedftrl.check_algorithm(CentresContexts, rounds=15, features=2)
