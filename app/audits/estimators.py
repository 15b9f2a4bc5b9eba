"""Which estimator reads which algorithm. Each takes one view, and nothing else."""

from collections.abc import Callable, Iterator

import numpy as np

from fedftrl.audits.against import adaptive, batched, drrb, fedftrl, gossip_ucb, others, thompson
from fedftrl.audits.against.waves import guess as from_sums
from fedftrl.audits.guessing import Guess, Guesser
from fedftrl.audits.spikes import read_fedexp3
from fedftrl.audits.unmasking import PartSums, differences, wave_sums
from fedftrl.audits.view import Reading, View

ESTIMATORS: dict[str, Callable[[View], Iterator[tuple[int, Reading]]]] = {
    "fedftrl": fedftrl.read,
    "fedexp3": read_fedexp3,
    "gossip-ucb": gossip_ucb.read,
    "drrb": drrb.read,
    "adaptive": adaptive.read,
    "thompson": thompson.read,
}
WAVE_ESTIMATORS: dict[str, Callable[[View, Guesser, list[PartSums]], Iterator[Guess]]] = {
    "fedftrl": from_sums,
    "fedexp3": from_sums,
    "adaptive": adaptive.guess,
    "batched": batched.guess,
    "thompson": thompson.guess,
}
"""Each gives a guess for each agent of each part, in order."""
SENDERS = list(ESTIMATORS | WAVE_ESTIMATORS)


def estimate(view: View) -> tuple[list[dict[int, Guess]], Guess]:
    """For each line of attack, a guess for each agent that it tells of; and the blind guess."""
    name, guesser = view.recipe.built_in or "", Guesser(view)
    granted = {
        agent: guesser.from_batches(reading)
        for member in view.pool
        for agent, reading in member.batches.items()
    }
    if not view.single_losses and name != "thompson":  # the others' readers expect single losses
        attacks = []
    elif view.waves:
        attacks = _from_waves(view, guesser)
    else:
        read = ESTIMATORS.get(name, others.read)
        attacks = [{agent: guesser.guess(reading) for agent, reading in read(view)}]
    if granted:
        attacks.append(granted)
    return attacks, guesser.blind


def _from_waves(view: View, guesser: Guesser) -> list[dict[int, Guess]]:
    """Guesses from the sums themselves, and from their differences at each change of tree."""
    guess = WAVE_ESTIMATORS.get(view.recipe.built_in or "", others.guess)

    def amended(guesses: dict[int, Guess], parts: list[PartSums]) -> dict[int, Guess]:
        each = [pair for p in parts for pair in zip(p.agents.tolist(), p.waves.T >= 0, strict=True)]
        for (agent, told), new in zip(each, guess(view, guesser, parts), strict=False):
            old = guesses.get(agent, new)
            arms = np.where(told, new.arms, old.arms)
            guesses[agent] = Guess(arms, np.where(told, new.losses, old.losses))
        return guesses

    seen = list(wave_sums(view))
    plain, changes = amended({}, seen), [list(differences(seen, line)) for line in (0, 1)]
    return [plain, *(amended(dict(plain), parts) for parts in changes if parts)]
