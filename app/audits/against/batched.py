"""The attack on `batched`, whose arms follow from the public totals.

Each sum is thus a linear equation in the losses of known pulls. The guess is their posterior in a
normal hierarchy: arm means, agent means around those, and losses around those. A pull that is alone
in its sum is read exactly, unless there is noise.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaincinv, ndtri

from fedftrl.audits.guessing import Guess, Guesser
from fedftrl.audits.shadows import schedule
from fedftrl.audits.unmasking import PartSums
from fedftrl.audits.view import View
from fedftrl.base.arrays import Floats, Ints

_ARM_VARIANCE, _AGENT_VARIANCE = 1 / 24, 1 / 16


def guess(view: View, guesser: Guesser, parts: list[PartSums]) -> Iterator[Guess]:
    played = schedule(view)
    variance = 0.25 if view.epsilon is not None else guesser.spread**2
    for tree, agents, waves, (sums,) in parts:
        arms = played[:, agents]
        pulls = np.zeros((view.world.arms, len(sums) + 1, len(agents)))
        cells = arms, waves, np.arange(len(agents))
        np.add.at(pulls, cells, 1)
        pulls[:, -1] = 0  # those that are in no sum
        losses = np.pad(sums[:, : view.world.arms].T, [(0, 0), (0, 1)])
        noise = _noise(view, tree, agents, losses, pulls.sum(axis=2))
        centre, deviation = _posterior(pulls, losses, variance, noise)
        for place in range(len(agents)):
            own = arms[:, place], waves[:, place], place
            yield guesser.decide(own[0], centre[own], deviation[own])


def _noise(view: View, tree: int, agents: Ints, sums: Floats, pulls: Floats) -> Floats:
    """The variance of the shared privacy noise in each sum.

    Agents add small shares of one Laplace draw. A few shares, which is all that a large coalition
    cannot subtract, are mostly near 0 but have heavy tails. Their median size is therefore used,
    except where no losses could have made the sum.
    """
    assert view.layout is not None
    if view.mixing.shared_epsilon is None:
        return np.full(sums.shape, 1e-12)
    doses, scale = view.layout.doses[tree, agents].sum(), 1 / view.mixing.shared_epsilon
    if doses > 0.3:
        return np.full(sums.shape, 2 * doses * scale**2)
    usual = (gammaincinv(2 * doses, 0.5) * scale / ndtri(0.75)) ** 2 + 1e-7
    return np.where(np.abs(sums - sums.clip(0, pulls)) > 3 * usual**0.5, 2 * scale**2, usual)


def _posterior(
    pulls: Floats, sums: Floats, variance: float, noise: Floats
) -> tuple[Floats, Floats]:
    """The mean and deviation of one loss in each (arm, wave, agent) cell of `pulls`."""
    with_mean = _AGENT_VARIANCE * pulls + _ARM_VARIANCE * pulls.sum(axis=2, keepdims=True)
    covariance = with_mean @ pulls.swapaxes(1, 2)  # of the sums
    diagonal = np.arange(pulls.shape[1])
    covariance[:, diagonal, diagonal] += variance * pulls.sum(axis=2) + noise
    precision = np.linalg.inv(covariance)
    surprise = precision @ (sums - pulls.sum(axis=2) / 2)[..., None]
    own, through_mean = np.where(pulls > 0, variance, 0), precision @ with_mean
    centre = 0.5 + (with_mean * surprise).sum(axis=1, keepdims=True) + own * surprise
    explained = (with_mean * through_mean).sum(axis=1, keepdims=True) + 2 * own * through_mean
    explained += own**2 * precision[:, diagonal, diagonal, None]
    return centre, np.sqrt((_ARM_VARIANCE + _AGENT_VARIANCE + variance - explained).clip(0))
