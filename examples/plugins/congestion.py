import numpy as np

import fedftrl


class Congestion(fedftrl.Environment):
    """Low arms are best, but an arm gets worse while an agent keeps it busy."""

    def __init__(self, site, parameters):
        super().__init__(site, parameters)
        self.queues = site.state(site.arms)

    def means(self, t):
        return np.linspace(0.1, 0.6, self.site.arms) + 0.4 * self.queues / (10 + self.queues)

    def react(self, t, pulls):
        self.queues *= 0.9
        self.queues += pulls
