"""What a site holds of one channel: the mass (y, z) of conserving gossip.

Each site adds its own losses and brings a weight z of 1, so y/z tends to the mean over the sites,
whatever their number.
"""

import numpy as np

from fedftrl.base.arrays import Floats

_WEIGHTS = 0.5, 2.0


class Mass:
    def __init__(self, width: int) -> None:
        self.held: Floats = np.append(np.zeros(width), 1.0)
        self.disturbed = False
        """Whether a link has ended since the last `clip_weight`."""

    @property
    def value(self) -> Floats:
        value: Floats = self.held[:-1] / self.held[-1]
        return value

    def start_from(self, value: Floats) -> None:
        self.held[:-1], self.held[-1] = value, 1.0

    def fade(self, share: float) -> None:
        """Weight fades too, and is made up again, so the network's total returns to one a site."""
        self.held *= 1 - share
        self.held[-1] += share

    def clip_weight(self) -> None:
        """A site that dies takes about 1 of the weight with it, but seldom just that. This keeps
        many deaths from draining or swelling the rest. It leaves the value as it is."""
        if self.disturbed:
            self.held *= np.clip(self.held[-1], *_WEIGHTS) / self.held[-1]
            self.disturbed = False
