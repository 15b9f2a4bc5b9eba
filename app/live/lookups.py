"""Neighbours' names, each resolved on a thread of its own.

ZeroMQ would resolve them on its one I/O thread, where a slow name holds up every link.
"""

import socket
import threading
import time

from fedftrl.live.addresses import Address

SLOW_S = 2.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 30.0


class Lookup:
    def __init__(self, address: Address) -> None:
        self._address = address
        self.found = [] if address.is_name else [address]
        """IPv4 first. They stay when a later lookup fails."""
        self._failure: str | None = None
        self._began: float | None = None
        """Of the lookup under way."""
        self._not_before, self._pause_s = 0.0, _FIRST_PAUSE_S

    @property
    def trouble(self) -> str | None:
        began = self._began
        slow = began is not None and time.monotonic() - began > SLOW_S
        cause = self._failure or ("the resolver is slow to answer" if slow else None)
        return cause and f"cannot resolve {self._address.host}: {cause}"

    def renew(self) -> None:
        """Ask again, unless it is too soon. The pause grows while answers fail or are slow."""
        if self._address.is_name and self._began is None and time.monotonic() >= self._not_before:
            self._began = now = time.monotonic()
            threading.Thread(target=self._ask, args=[now], name="fedftrl-dns", daemon=True).start()

    def _ask(self, began: float) -> None:
        host, port = self._address
        try:
            answers = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except OSError as error:
            self._failure = str(error.strerror).lower()
        else:
            ips = sorted({(family, str(where[0])) for family, *_, where in answers})
            self.found, self._failure = [Address(ip, port) for _, ip in ips], None
        now = time.monotonic()
        went_well = self._failure is None and now - began <= SLOW_S
        self._not_before = now + self._pause_s
        self._pause_s = _FIRST_PAUSE_S if went_well else min(2 * self._pause_s, _LONGEST_PAUSE_S)
        self._began = None
