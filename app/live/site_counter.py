"""How many sites there are. It sets the learning rate, and nothing depends on its being exact.

Sites pass on the smallest hashes of the names that they have heard of lately. That counts a small
network exactly, and a large one to within about a fifth (Bar-Yossef et al. 2002).
"""

from fedftrl.base.draws import derive_key

KEPT = 32
PERIOD = 32
"""Messages between two that bear the hashes, while they stay the same."""
HASHES = 2**32
_LIFE = 20 * PERIOD


class SiteCounter:
    def __init__(self, name: str) -> None:
        self._own = derive_key("site", name) % HASHES
        self.ages = {self._own: 0}
        """For each hash, the messages that have been sent since its site vouched for it."""

    @property
    def count(self) -> int:
        if len(self.ages) < KEPT:
            return len(self.ages)
        return max(KEPT, round((KEPT - 1) * HASHES / (1 + max(self.ages))))

    def hear(self, ages: dict[int, int]) -> None:
        known = dict(self.ages)
        for site, age in ages.items():
            if age < _LIFE - PERIOD or site in known:  # or one that has left would echo for long
                known[site] = min(age + 1, known.get(site, _LIFE))
        self.ages = dict(sorted(known.items())[:KEPT])

    def grow_older(self) -> None:
        older = {site: age + 1 for site, age in self.ages.items() if age < _LIFE}
        self.ages = dict(sorted((older | {self._own: 0}).items())[:KEPT])
