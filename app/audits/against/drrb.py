"""The attack on DRRB, which pulls arms in turn and adds each pass's rewards to its message."""

from collections.abc import Iterator

import numpy as np

from fedftrl.audits.guessing import unread
from fedftrl.audits.unmixing import EXACT, Equation, Tracks, surprise, with_history
from fedftrl.audits.view import Reading, View
from fedftrl.base.arrays import Floats, Ints


def read(view: View) -> Iterator[tuple[int, Reading]]:
    tracks, arms = Tracks(view, 0), view.world.arms
    for link, neighbour in enumerate(view.earshot.tolist()):
        reading, ends = unread(view), np.flatnonzero(tracks.seen[link])
        lengths = np.diff(ends, prepend=-1)
        # A longer wait than one sweep means that a message was lost.
        whole = np.flatnonzero(lengths[1:] <= arms)
        if len(whole):
            rewards, errors = _rewards(tracks.equation(link, ends), whole)
            for step, reward, error in zip(whole, rewards, errors, strict=True):
                # The rewards of a sweep over a single arm are sent one message later.
                last = step - 1 if step > 0 and lengths[step] == 1 else step
                sweep = np.arange(ends[last] + 1 - min(lengths[last], arms), ends[last] + 1)
                if len(sweep) == arms:
                    reading.arms[sweep] = np.arange(arms)
                reading.losses[sweep] = 1 - reward[reading.arms[sweep]]
                reading.errors[sweep] = error
        yield neighbour, reading


def _rewards(equation: Equation, steps: Ints) -> tuple[Floats, Floats]:
    """(steps, K) rewards, and a standard error for each step."""
    tries = [equation.added(weights)[steps] for weights in equation.guesses]
    for rewards in tries:
        if (np.abs(rewards - 0.5) <= 0.5 + EXACT).all():
            return rewards, np.zeros(len(steps))
    # Agents that are not overheard bias each column, but the first passes precede their influence.
    rewards = min(tries, key=lambda tried: np.abs(tried - tried.clip(0, 1)).sum())
    features = with_history(equation.gaps)[:, steps]
    features -= features.mean(axis=1, keepdims=True)
    centred = rewards - rewards.mean(axis=0)
    left = surprise(features.reshape(len(features), -1), centred.ravel()).reshape(centred.shape)
    early = 0.5 ** np.arange(len(steps))
    estimates = left + np.average(rewards - left, axis=0, weights=early)
    errors = np.full(len(steps), left.std() / 3)
    if steps[0] == 0:
        estimates[0], errors[0] = rewards[0], 0
    return estimates, errors
