"""When a site's outcomes make a round, and what follows when it has none for long."""

_LEAST_PATIENCE, _GAPS_TO_WAIT, _GAP_STEP = 50, 10, 0.05
_IN_AN_OLD_ROUND = 10
"""The fewest outcomes in a round once memory is full, so that it holds enough rare rewards."""
_FIRST_SETTLING_S = 600


class Pace:
    def __init__(self, span: int, tick_s: float, elastic: bool, private: bool) -> None:
        """With `elastic`, the algorithm can take the outcomes of one round over several ticks."""
        self._span, self._elastic, self._private = span, elastic, private
        self._first_settling = _FIRST_SETTLING_S / tick_s
        self._idle, self._gap = span, 1.0
        """The ticks since the site's last outcome, and the usual number between two. Once the site
        has lost patience, the first counts only the network's rounds."""
        self._usual = self._gathered = 0.0
        """The outcomes in a round, and those that the next round has so far."""
        self._quiet, self._settling = 0, 0.0
        """All ticks since the last outcome, and at how many it next settles; 0 before any."""

    @property
    def counts(self) -> bool:
        """A site that has long had no outcome has nothing to say, until its next."""
        return self._idle < self._patience

    @property
    def gives_offers(self) -> bool:
        """A site whose traffic has gone elsewhere withdraws its offers, or they would keep the
        others on an arm that has failed."""
        return self._idle < 2 * self._patience

    @property
    def _patience(self) -> int:
        return min(self._span, max(_LEAST_PATIENCE, round(_GAPS_TO_WAIT * self._gap)))

    def fills_a_round(self, choices: int, outcomes: int, age: int) -> bool:
        """In quiet hours a round takes many ticks, so they forget no more than they teach."""
        if not self._elastic:
            return choices + outcomes > 0
        least = min(_IN_AN_OLD_ROUND, self._span / 1000) if age >= self._span else 1
        self._gathered += outcomes
        if self._gathered < max(1, least, self._usual / 2):
            return False
        step = 1 / min(age + 1, self._span) if self._usual else 1
        self._usual, self._gathered = self._usual + step * (self._gathered - self._usual), 0
        return True

    def pass_ticks(self, ticks: int, rounds: int, outcomes: int) -> None:
        self._idle += max(rounds, min(ticks, self._patience - self._idle))
        self._quiet += ticks
        if outcomes:
            self._gap += _GAP_STEP * (min(self._idle, 2 * self._patience) - self._gap)
            self._idle, self._quiet, self._settling = 0, 0, self._first_settling

    def must_settle(self, owed: bool) -> bool:
        """Whether to learn from what is held back, since no outcomes come to carry it. Under noise
        that costs, and must follow from the clock alone: each time that the lull has doubled."""
        if not self._private:
            return owed and not self.counts
        if due := 0 < self._settling <= self._quiet:
            self._settling = 2 * self._quiet
        return due

    def state(self) -> list[float]:
        return [self._idle, self._gap, self._usual, self._gathered, self._quiet, self._settling]

    def restore(self, saved: list[float]) -> None:
        idle, self._gap, self._usual, self._gathered, quiet, self._settling = saved
        self._idle, self._quiet = int(idle), int(quiet)
