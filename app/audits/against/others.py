"""The attack on any algorithm: simulate each neighbour, and see which pull fits its messages.

In each round the copy (a `Shadow`) takes the channel values that the neighbour sent. It tries every
arm with a loss of 0 and of 1, and keeps the arm and interpolated loss that best explain what the
neighbour added to its averaged channels. That is exact where additions are linear in the loss.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from fedftrl.agents.channels import Average
from fedftrl.audits.guessing import Guess, Guesser, unread
from fedftrl.audits.shadows import Shadow, held_values
from fedftrl.audits.unmasking import PartSums
from fedftrl.audits.unmixing import EXACT, Tracks, plainest
from fedftrl.audits.view import Reading, View
from fedftrl.base.arrays import Floats, Ints
from fedftrl.base.errors import InputError


def read(view: View) -> Iterator[tuple[int, Reading]]:
    channels = Shadow(view, view.earshot).block.channels
    averaged = [n for n, channel in enumerate(channels) if type(channel) is Average]
    if not averaged:
        return
    links, tracks = len(view.earshot), [Tracks(view, number) for number in range(len(channels))]
    added, usable = [], []
    for link in range(links):
        equations = [tracks[number].equation(link) for number in averaged]
        added.append(np.hstack([plainest(equation) for equation in equations]))
        usable.append(np.all([equation.usable for equation in equations], axis=0))
    values = [track.values[1 : 1 + links].swapaxes(0, 1) for track in tracks]
    targets, heard = np.stack(added, axis=1), np.transpose(usable)
    readings = _follow(view, view.earshot, values, averaged, targets, heard.astype(np.int64))
    yield from zip(view.earshot.tolist(), readings, strict=True)


def guess(view: View, guesser: Guesser, parts: list[PartSums]) -> Iterator[Guess]:
    """One shadow stands for a whole part, and explains its mean addition over each wave."""
    channels, firsts = list(range(len(view.waves))), np.array([part.agents[0] for part in parts])
    targets, left = [], np.zeros((view.world.rounds, len(parts)), dtype=np.int64)
    for place, part in enumerate(parts):
        sums = np.hstack(part.sums) / len(part.agents)
        rounds = np.flatnonzero(part.waves[:, 0] >= 0)
        waves = np.maximum.accumulate(part.waves[rounds, 0])
        left[rounds, place] = waves.searchsorted(waves, "right") - np.arange(len(rounds))
        starts = np.diff(waves, prepend=-1) > 0
        targets.append(np.zeros((view.world.rounds, sums.shape[1])))
        targets[-1][rounds[starts]] = sums[waves[starts]]
    values = [held_values(view, channel, firsts) for channel in channels]
    readings = _follow(view, firsts, values, channels, np.stack(targets, axis=1), left)
    for part, reading in zip(parts, readings, strict=True):
        deviation = np.full(view.world.rounds, guesser.spread / 2)
        yield from [guesser.decide(reading.arms, reading.losses, deviation)] * len(part.agents)


def _follow(
    view: View, agents: Ints, values: list[Floats], averaged: list[int], targets: Floats, left: Ints
) -> list[Reading]:
    """Infer the agents' pulls, step by step, from what they added to the `averaged` channels.

    `targets` (steps, agents, width) has each observed sum at the first step that it covers. `left`
    counts the steps that the sum still covers, this one included; it is 0 where nothing was heard.
    """
    links, arms = len(agents), view.world.arms
    shadow, trials = Shadow(view, agents), Shadow(view, agents.repeat(2 * arms))
    readings, rows = [unread(view) for _ in range(links)], np.arange(links)
    found = np.full((3, len(targets), links), np.nan)
    tried_arms = np.tile(np.arange(arms).repeat(2), links)
    tried_losses = np.tile([0.0, 1.0], links * arms)
    owed = np.zeros(targets.shape[1:])
    # A shadow is led through pulls that the real agent would never make, and may fail on them.
    with np.errstate(all="ignore"), suppress(InputError):
        for t, steps in enumerate(left, 1):
            owed += targets[t - 1]
            target, heard = owed / steps.clip(1)[:, None], steps > 0
            held = [value[t - 1] for value in values]
            for state, copies in zip(shadow.block.states, trials.block.states, strict=True):
                copies[:] = state.repeat(2 * arms, axis=0)
            trials.choose(t, [value.repeat(2 * arms, axis=0) for value in held])
            outcomes = trials.observe(t, tried_arms, tried_losses)
            ends = np.hstack([outcomes[n] for n in averaged]).reshape(links, arms, 2, -1)
            losses, misfit, reach = _fit(target, ends[:, :, 0], ends[:, :, 1])
            # The arm may instead be pulled only now, and explain all that is left in its columns.
            once = _fit(owed, ends[:, :, 0], ends[:, :, 1])[0] if (steps > 1).any() else losses

            expected = shadow.choose(t, held)
            x = shadow.algorithm.x
            likely = np.arange(arms) == expected[:, None] if x is None else x
            misfit = np.where(heard[:, None], misfit, 0) + EXACT**2
            picked = (np.log(likely + 1e-6) - arms / 4 * np.log(misfit)).argmax(axis=1)
            told = heard & (reach[rows, picked] > 0)
            losses = np.where(likely < 0.5, once, losses)
            loss = np.where(told, losses[rows, picked], 0.5)
            added = shadow.observe(t, picked, loss)
            owed = np.where(steps[:, None] > 1, owed - np.hstack([added[n] for n in averaged]), 0)
            error = np.sqrt(misfit[rows, picked] / target.shape[1] / reach[rows, picked])
            found[:, t - 1] = picked, np.where(told, loss, np.nan), error
    done = np.flatnonzero(~np.isnan(found[0, :, 0]))
    for link, reading in enumerate(readings):
        reading.arms[done], reading.losses[done], reading.errors[done] = found[:, done, link]
    return readings


def _fit(target: Floats, at_zero: Floats, at_one: Floats) -> tuple[Floats, Floats, Floats]:
    """For each (link, arm): the best loss, its squared misfit, and the squared effect of a loss."""
    slope, wanted = at_one - at_zero, target[:, None] - at_zero
    reach = np.einsum("lkw,lkw->lk", slope, slope)
    losses = np.nan_to_num(np.einsum("lkw,lkw->lk", slope, wanted) / reach).clip(0, 1)
    wanted -= losses[..., None] * slope
    return losses, np.einsum("lkw,lkw->lk", wanted, wanted), reach
