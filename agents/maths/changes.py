"""Two tests for changes that are too sudden for the estimates of `effects.py` to follow.

When an agent's losses jump, either the level has risen or the leading arm has failed. Only other
arms can tell which, so the leader is blamed until they do. This test uses the likelihood ratio of
Bernoulli laws, since a normal one would take each rare click for a change.

An arm that is behind starts afresh when a CUSUM test says that it has caught up.
"""

import math
from typing import NamedTuple

import numpy as np

from fedftrl.agents.algorithm import Block
from fedftrl.agents.maths.effects import IMPROVEMENT, NOW, WORTH, Estimates
from fedftrl.base.arrays import Arrays, Floats, Ints
from fedftrl.base.kernels import kernel

_WINDOWS = (math.inf, 4.0, 16.0, 128.0, 1024.0, 8192.0)
"""In outcomes."""
_KEPT = tuple(math.exp(-1 / length) for length in _WINDOWS)
_LEADING = 0.3
"""An arm with this share of recent play can be blamed."""
_RESTART = 0.7
"""The threshold for a restart, as a share of that for an alarm."""
_CALMING = 1 - 1 / 2000


class Alarms(NamedTuple):
    windows: Floats
    """(rows, windows, 2) the fading weight and the loss of all outcomes."""
    wariness: Floats
    """(rows,) how much higher the threshold stands, after recent alarms."""
    catching_up: Floats
    """(rows, K) the CUSUM statistics."""
    before: Floats
    """(rows, K) an arm's effect before it was blamed."""
    since: Floats
    """(rows, K) 1 and the agent's outcomes since then, or 0 if it never was."""

    @classmethod
    def on(cls, block: Block) -> "Alarms":
        state, arms = block.state, block.world.arms
        windows = state(len(_WINDOWS), 2, fades=True)
        return cls(windows, state(), state(arms), state(arms), state(arms))


@kernel
def watch(
    estimates: Arrays, tests: Arrays, variances: Floats, randomness: Floats, standing: Floats,
    chances: Floats, rows: Ints, arms: Ints, losses: Floats, counts: Floats, noise: float,
    taken: Floats, reach: Ints, threshold: float,
) -> None:  # fmt: skip
    """Test one round's outcomes, for which `effects.py` returned `taken`.

    An arm that is blamed loses its place in the (rows, K) `chances` at once.
    """
    own, alarms = Estimates(*estimates), Alarms(*tests)
    windows, wariness, catching_up, _, since = alarms
    heard = np.zeros(len(windows))
    for i, row in enumerate(rows):
        worth = taken[WORTH, i]
        heard[row] += counts[i]
        # One arm's losses may vary far more than the others', but never more than a coin.
        improvement = taken[IMPROVEMENT, i] * randomness[row]
        catching_up[row, arms[i]] = max(0.0, catching_up[row, arms[i]] + improvement)
        for w, kept in enumerate(_KEPT):
            kept = kept if worth == 1 else kept**worth
            windows[row, w, 0] = kept * windows[row, w, 0] + worth
            windows[row, w, 1] = kept * windows[row, w, 1] + worth * losses[i]
    for row in range(len(heard)):
        wariness[row] *= _CALMING
        if not heard[row]:
            continue
        for arm in range(since.shape[1]):
            if since[row, arm]:
                since[row, arm] += heard[row]
            if catching_up[row, arm] > _RESTART * threshold:
                leaders = (own.mixes[row, NOW] * own.effects[row]).sum()
                own.effects[row, arm] = min(own.effects[row, arm], leaders)
                own.precisions[row, arm], catching_up[row, arm] = 2 / variances[row], 0
        # At a fixed threshold, false alarms would come at a fixed rate for ever.
        bar = threshold + 1.5 * math.log1p(windows[row, 0, 0] / 2000)
        evidence, weight, now, earlier = _likeliest_change(windows[row], noise)
        if evidence > bar * (1 + wariness[row]):
            if now > earlier:
                say = min(1.0, standing[row] / reach[row])
                _blame(own, alarms, row, now, now - earlier, say, chances[row])
            # Tides, and timeouts that are reported in bunches, raise alarms until this ends them.
            wariness[row] = wariness[row] * (3 if now > earlier else 1) + 1
            for w in range(len(_WINDOWS)):
                windows[row, w, 0] = min(weight, windows[row, w, 0])
                windows[row, w, 1] = now * windows[row, w, 0]


@kernel
def _blame(
    own: Estimates, alarms: Alarms, row: int, now: float, jump: float, say: float, chances: Floats
) -> None:
    effects, precisions, mix = own.effects[row], own.precisions[row], own.mixes[row, NOW]
    before, since, blame = alarms.before[row], alarms.since[row], 1 / (1 + alarms.wariness[row])
    precisions[mix <= _LEADING] /= 1 + 2 * blame  # any other arm may have changed too
    for arm in np.flatnonzero((mix > _LEADING) & (precisions > 0)):
        before[arm] = min(before[arm], effects[arm]) if since[arm] else effects[arm]
        rise = jump * min(1.0, mix[arm])
        effects[arm] += blame * rise
        # Other agents may be making the same mistake, so the doubt must survive their average.
        precisions[arm] = 1 / (1 / precisions[arm] + rise**2 / max(1e-3, say))
        chances[arm] *= 1 - blame * min(1.0, 2 * jump)
        since[arm], alarms.catching_up[row, arm] = 1, 0
        own.mixes[row, :NOW, arm] = 0
        own.covariances[row, :NOW, NOW] = own.covariances[row, NOW, :NOW] = 0
    own.levels[row, NOW] = now - (mix * effects).sum()


@kernel
def _likeliest_change(windows: Floats, noise: float) -> tuple[float, float, float, float]:
    """The log-likelihood ratio, the window's weight and mean, and the mean of what came before."""
    weight, loss = windows[0, 0], windows[0, 1]
    # Noise can take a mean to 0 or 1, where the ratio has no bound.
    doubt, likeliest = math.sqrt(noise), (0.0, 0.0, 0.0, 0.0)
    for w in range(1, len(_WINDOWS)):
        part, its_loss = windows[w, 0], windows[w, 1]
        if weight - part < 1:
            continue
        now, earlier = its_loss / part, (loss - its_loss) / (weight - part)
        if (now - earlier) ** 2 * part < 0.02:  # too slight to be worth three logarithms
            continue
        evidence = (
            weight * _surprisal(loss / weight, _within(loss / weight, doubt / weight))
            - part * _surprisal(now, _within(now, doubt / part))
            - (weight - part) * _surprisal(earlier, _within(earlier, doubt / weight))
        )
        if evidence > likeliest[0]:
            likeliest = evidence, part, now, earlier
    return likeliest


@kernel
def _surprisal(mean: float, law: float) -> float:
    return -(mean * math.log(law) + (1 - mean) * math.log(1 - law))


@kernel
def _within(mean: float, margin: float) -> float:
    margin = min(0.5, margin + 1e-9)
    return min(1 - margin, max(margin, mean))
