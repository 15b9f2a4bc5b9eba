"""`host:port` as people type it, and the lookup of a name."""

import ipaddress
import re
import socket
import threading
import time
from typing import NamedTuple

from fedftrl.base.errors import InputError

_NAME = r"\w[\w-]{0,62}(?:\.[\w-]{1,63})*\.?"
_ADDRESS = re.compile(rf"(?:tcp://)?(?:\[([0-9a-f:.]+)\]|({_NAME})):(\d{{1,5}})", re.I | re.A)
SLOW_S = 2.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 30.0


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def read(cls, place: str, text: str, listening: bool = False) -> "Address":
        found = _ADDRESS.fullmatch(text.strip())
        if not found or not 0 < int(found[3]) < 2**16 or (found[1] and not _ip(found[1])):
            raise InputError(f"{place}: write HOST:PORT, as in 127.0.0.1:7400, not {text[:60]!r}")
        host = (found[1] or found[2]).lower()
        address = cls("127.0.0.1" if host == "localhost" else host, int(found[3]))
        ip = _ip(address.host)
        if listening and ip is None:
            raise InputError(
                f"{place}: {host} is no IP address; give one of this machine's, or 0.0.0.0 for all"
            )
        if not listening and ip is not None and ip.is_unspecified:
            raise InputError(f"{place}: nobody can connect to {host}; give the machine's address")
        return address

    def listen(self, place: str) -> socket.socket:
        """A socket that does not block. `[::]` is every address, of either kind."""
        both = self.host == "::" and socket.has_dualstack_ipv6()
        host = "0.0.0.0" if self.host == "::" and not both else self.host
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server(
                (host, self.port), family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=both
            )
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0].lower()
            raise InputError(f"{place}: cannot listen on {self}: {cause}") from None
        listener.setblocking(False)
        return listener

    @property
    def is_name(self) -> bool:
        return _ip(self.host) is None

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    """No name but `localhost` counts, since what a name stands for can change."""
    ip = _ip(host)
    return host == "localhost" if ip is None else ip.is_loopback


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class Lookup:
    """It has a thread of its own, since in ZeroMQ's a slow name would hold up every link."""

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
