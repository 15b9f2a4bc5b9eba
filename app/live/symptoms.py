"""What goes wrong at a site, and what its reports show of how it is being used."""

import math
from collections import defaultdict

from fedftrl.base.errors import InputError, RunError
from fedftrl.live import log
from fedftrl.live.site import SiteFile
from fedftrl.live.tickets import TicketError

_ENOUGH = 30
"""Reports, before they are judged."""
_NARROW = 0.1


class Troubles:
    """What is going wrong in the background. Each is logged once, until it has been put right."""

    def __init__(self) -> None:
        self.now: dict[str, str] = {}

    def note(self, what: str, error: Exception) -> None:
        if self.now.get(what) != str(error):
            self.now[what] = str(error)
            log.warning("%s", error, exc_info=not isinstance(error, InputError | RunError))

    def clear(self, what: str) -> None:
        self.now.pop(what, None)


class Symptoms:
    """Counts since the start. Each check raises `RunError` with what it has found."""

    def __init__(self, site: SiteFile) -> None:
        self._site = site
        self.reports: dict[int, int] = defaultdict(int)
        """By the arm's key with the group."""
        self.total = self._delays = 0.0
        """Of the reports' values, and of their delays in seconds."""
        self.expired = self.clipped = self._as_silence = self._as_losses = 0
        self._lowest, self._highest, self._expiry = math.inf, -math.inf, ""

    def reported(
        self, arm: int, value: float, change: float, delay: float, clipped: bool, reward: bool
    ) -> None:
        self.reports[arm] += 1
        self.total += value
        self._delays += delay
        if clipped:
            self.clipped += 1
        if not change:
            self._as_silence += 1
            return
        if not reward and change > -1.0:
            self._as_losses += 1
        if change < self._lowest:
            self._lowest = change
        if change > self._highest:
            self._highest = change

    def refused(self, error: TicketError) -> None:
        if error.reason == "expired":
            self.expired += 1
            self._expiry = str(error).partition(", ")[2]

    @property
    def count(self) -> int:
        return sum(self.reports.copy().values())

    def check_expiry(self) -> None:
        if self.expired >= max(10, self.count / 50):
            raise RunError(
                f"many reports are refused because their tickets have expired, {self._expiry}, so "
                "the estimates are wrong; raise that key"
            )

    def check_silence(self, choices: int, uptime_s: float) -> None:
        """An app that reports bad news, but leaves many choices silent, means something else."""
        count = self.count
        if self._site.tickets.silence or not _ENOUGH <= count < 0.8 * choices:
            return
        if self._delays / count > uptime_s / 20:  # the rest may be on their way
            return
        if self._as_silence > 0.9 * count:
            raise RunError(
                "only failures are reported, and a choice that is not reported counts as one too; "
                'if silence means that all went well, write tickets.silence = "success"'
            )
        if self._as_silence > 0.05 * count or self._as_losses > count / 2:
            raise RunError(
                "many choices are not reported, and count as the worst outcome; if only a sample "
                'is reported, write tickets.silence = "unknown"; if only failures are, "success"; '
                'if this is right, "failure"'
            )

    def check_range(self, outcomes: int) -> None:
        """Noise is sized to the range, however little of it the reports use."""
        scale = self._site.scale
        if not self._site.noise or self.count - self._as_silence < _ENOUGH:
            return
        silent = scale.silent_loss or 0
        lowest, highest = silent + self._lowest, silent + self._highest
        if scale.silent_loss is not None and self.count - self._as_silence < 0.9 * outcomes:
            lowest, highest = min(lowest, silent), max(highest, silent)
        used = min(highest, 1 - lowest)
        if 0 < used < _NARROW:
            times = float(f"{1 / used:.0e}")
            key = scale.declared or ("loss" if used == highest else "reward")
            raise RunError(
                f"reports use about 1/{times:,.0f} of the range from {scale.low:g} to "
                f"{scale.high:g}, to which the privacy noise is sized, so learning takes up to "
                f"{times:,.0f} times as many requests; declare a narrower one, as {key} = "
                "[low, high]"
            )
