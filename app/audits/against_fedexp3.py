"""The attack on FedExp3. Its gossiped z reveals the distribution p, and z's next change ℓ/p."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from fedftrl.audits.spikes import read_spikes
from fedftrl.audits.unmixing import Tracks
from fedftrl.audits.view import Reading, View


def read(view: View) -> Iterator[tuple[int, Reading]]:
    values, tracks = view.recipe.values, Tracks(view, 0)
    rounds = np.arange(1.0, view.world.rounds + 1)[:, None]
    exploration = values["gamma"] * rounds ** -values["gamma_decay"]
    for link, neighbour in enumerate(view.earshot.tolist()):
        greedy = softmax(-values["eta"] * tracks.values[1 + link], axis=1)
        p = (1 - exploration) * greedy + exploration / view.world.arms
        yield neighbour, read_spikes(view, tracks.equation(link), p, p)
