"""The attack on `adaptive`, which gossips its loss estimates L and their variance Q.

In each round an agent adds V·(w·m + d) to L and V·(w·r)² to Q. Here w is the round's weight, m the
running means, r the loss less its arm's mean, and d the clipped correction. Q reveals |r|, and L
the arm and the sign. The attack keeps every *story* (a sequence of arms and signs) that fits both
exactly; wrong ones fail within a round or two. It recovers everything of a neighbour whose own
neighbours are all overheard, and little of any other.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedftrl.agents.maths.solver import cold_start, solve
from fedftrl.audits.guessing import unread
from fedftrl.audits.unmixing import EXACT, Tracks
from fedftrl.audits.view import Reading, View
from fedftrl.base.arrays import Floats
from fedftrl.base.kernels import inlined, kernel

_SPARE_STORIES = 400


def read(view: View) -> Iterator[tuple[int, Reading]]:
    V, K, T = view.world.agents, view.world.arms, view.world.rounds
    values, loss, variance = view.recipe.values, Tracks(view, 0), Tracks(view, 1)
    heard = slice(1, 1 + len(view.earshot))
    weight = (1 + np.arange(1, T + 1)[:, None] / values["onset"]) ** values["recency"]
    a = values["variance_scale"] * np.sqrt(weight**2 + variance.values[heard].clip(0))
    scaled = np.ascontiguousarray((loss.values[heard] / a).swapaxes(0, 1))
    x, warm = np.empty_like(scaled), np.full(scaled.shape[1:], cold_start(K))
    for t in range(T):
        solve(scaled[t], 1.0, 0.0, warm, x[t])
    uniform = np.minimum(0.5, values["exploration"] * K / (V * np.arange(1, T + 1)))[:, None, None]
    x = (1 - uniform) * x + uniform / K

    for link, neighbour in enumerate(view.earshot.tolist()):
        of_loss, of_variance = loss.equation(link), variance.equation(link)
        span = slice(K, K + int(np.cumprod(of_loss.usable[K:]).sum()))
        w, chances = weight[span], np.ascontiguousarray(x[span, link])
        tries = (
            _decode(
                of_loss.added(guess)[span] / V,
                np.sqrt(of_variance.added(guess)[span, 0].clip(0) / V) / w[:, 0],
                w[:, 0].copy(),
                chances,
                values["clip"] * a[link, span] / (V * np.sqrt(chances)),
                values["forgetting"],
            )
            for guess in of_loss.guesses
        )
        first_losses, pulls = max(tries, key=lambda found: len(found[1]))
        reading = replace(unread(view), arms=x[:, link].argmax(axis=1))
        opening = (neighbour + np.arange(min(K, T))) % K
        reading.arms[:K], reading.losses[:K] = opening, first_losses[opening]
        reading.arms[K : K + len(pulls)], reading.losses[K : K + len(pulls)] = pulls.T
        yield neighbour, reading


@kernel
def _decode(
    added: Floats, sizes: Floats, weight: Floats, x: Floats, bound: Floats, forgetting: float
) -> tuple[Floats, Floats]:
    """The (K,) first means, and (steps, 2) arms and losses for as long as any story fits."""
    steps, arms = added.shape
    most = 2 * arms + _SPARE_STORIES
    means, carry = np.zeros((2, most, arms)), np.zeros((2, most, arms))
    first, misfit = np.full((most, arms), np.nan), np.empty(arms)
    told = np.zeros((steps + 1, most, 4))  # each story's parent, arm, residual and loss
    stories, done = 1, 0
    for t in range(steps):
        old, new, kept = t % 2, 1 - t % 2, 0
        size = sizes[t] if sizes[t] > EXACT / 10 else 0.0
        for story in range(stories):
            last, last_residual = int(told[t, story, 1]), told[t, story, 2]
            for k in range(arms):
                mean = (added[t, k] - _clip(carry[old, story, k], bound[t, k])) / weight[t]
                moved = mean - means[old, story, k]
                cause = last_residual if k == last else 0.0
                misfit[k] = t > 0 and not _fits(moved, cause, forgetting)
            misfits = misfit.sum()
            for arm in np.argsort(-x[t]) if size == 0 else np.arange(arms):
                for residual in size, -size:
                    if kept == most or misfits > misfit[arm]:
                        continue
                    owed = carry[old, story, arm] + weight[t] * residual / x[t, arm]
                    mean = (added[t, arm] - _clip(owed, bound[t, arm])) / weight[t]
                    moved = mean - means[old, story, arm]
                    cause = last_residual if arm == last else 0.0
                    if t > 0 and not _fits(moved, cause, forgetting):
                        continue
                    if size == 0 and kept > 0 and told[t + 1, kept - 1, 0] == story:
                        continue  # a residual of 0 leaves no trace, so the likeliest arm stands
                    if not abs(mean + residual - 0.5) < 0.5 + 10 * EXACT:
                        continue
                    for k in range(arms):
                        due = owed if k == arm else carry[old, story, k]
                        carry[new, kept, k] = due - _clip(due, bound[t, k])
                        means[new, kept, k] = (added[t, k] - _clip(due, bound[t, k])) / weight[t]
                    told[t + 1, kept] = float(story), float(arm), residual, mean + residual
                    kept += 1
        if not kept:
            break
        if t == 0:
            first[:] = means[new]
        stories, done = kept, t + 1
    pulls, story = np.empty((done, 2)), 0
    for t in range(done, 0, -1):
        pulls[t - 1] = told[t, story, 1], told[t, story, 3]
        story = int(told[t, story, 0]) if t > 1 else story
    return first[story], pulls


@inlined
def _clip(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@inlined
def _fits(moved: float, residual: float, forgetting: float) -> bool:
    """Whether a running mean can move so: by max(1/n, forgetting) of the residual, for n ≥ 2."""
    pulls = max(2.0, np.rint(residual / moved)) if moved * residual > 0 else np.inf
    return abs(moved - max(1 / pulls, forgetting) * residual) < 10 * EXACT
