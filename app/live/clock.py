"""A clock for tests and simulations."""

from collections.abc import Callable


class ManualClock:
    """Agents that are given it have no thread, and do their work when it advances."""

    def __init__(self, now: float = 0.0) -> None:
        self.now = now
        """Seconds since 1970."""
        self.agents: list[Callable[[], None]] = []

    def __call__(self) -> float:
        return self.now

    def advance(self, seconds: float) -> None:
        self.now += seconds
        for work in tuple(self.agents):
            work()
