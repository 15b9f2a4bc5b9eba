"""Which estimator reads which algorithm. Each takes one view, and nothing else."""

from collections.abc import Callable, Iterator

from fedftrl.audits import (
    against_adaptive,
    against_adaptive_waves,
    against_any,
    against_batched,
    against_drrb,
    against_fedexp3,
    against_fedftrl,
    against_gossip_ucb,
    against_waves,
)
from fedftrl.audits.guessing import Guess, Guesser
from fedftrl.audits.view import Reading, View

ESTIMATORS: dict[str, Callable[[View], Iterator[tuple[int, Reading]]]] = {
    "fedftrl": against_fedftrl.read,
    "fedexp3": against_fedexp3.read,
    "gossip-ucb": against_gossip_ucb.read,
    "drrb": against_drrb.read,
    "adaptive": against_adaptive.read,
}
WAVE_ESTIMATORS: dict[str, Callable[[View, Guesser], Iterator[tuple[int, Guess]]]] = {
    "fedftrl": against_waves.guess_weighted,
    "fedexp3": against_waves.guess_weighted,
    "adaptive": against_adaptive_waves.guess,
    "batched": against_batched.guess,
}
SENDERS = list(ESTIMATORS | WAVE_ESTIMATORS)


def estimate(view: View) -> tuple[dict[int, Guess], Guess]:
    """A guess for each agent that the messages tell of, and the blind guess for any other."""
    name, guesser = view.recipe.built_in or "", Guesser(view)
    if view.waves:
        guess = WAVE_ESTIMATORS.get(name, against_any.guess_from_waves)
        return dict(guess(view, guesser)), guesser.blind
    read = ESTIMATORS.get(name, against_any.read)
    return {agent: guesser.guess(reading) for agent, reading in read(view)}, guesser.blind
