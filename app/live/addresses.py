"""`host:port`, as people type it."""

import ipaddress
import re
from typing import NamedTuple

from fedftrl.base.errors import InputError

_ADDRESS = re.compile(r"(?:tcp://)?(?:\[([0-9a-f:.]+)\]|(\w[\w.-]*)):(\d{1,5})", re.I | re.A)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def read(cls, place: str, text: str, listening: bool = False) -> "Address":
        found = _ADDRESS.fullmatch(text.strip())
        if not found or not 0 < int(found[3]) < 2**16:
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
