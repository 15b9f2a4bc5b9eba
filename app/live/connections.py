"""The HTTP service's connections, capped and timed out. They share the site's open files."""

import asyncio
import socket
import time
from collections.abc import Callable
from typing import NoReturn

import psutil

from fedftrl.base.system import soft_limit

MOST = 4096
TIMEOUT_S = 75.0
"""Longer than proxies commonly keep a connection idle, so that they close it first."""
CROWDED_TIMEOUT_S = 1.0
_LOOK_EVERY_S = 0.25


def affordable(neighbours: int) -> int:
    """Half of the files that are left, once each neighbour has its two connections."""
    if (limit := soft_limit("RLIMIT_NOFILE")) is None:
        return MOST
    left = limit - psutil.Process().num_fds() - 2 * neighbours
    return max(1, min(MOST, left // 2))


class Connections:
    """Each is cut some time after its last request began, whatever it is doing by then."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._used_at: dict[asyncio.Transport, float] = {}
        """Oldest first."""

    @property
    def full(self) -> bool:
        return len(self._used_at) >= self._most

    def used(self, transport: asyncio.Transport) -> None:
        self._used_at.pop(transport, None)
        self._used_at[transport] = time.monotonic()

    async def accept(
        self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol]
    ) -> NoReturn:
        """While there is no room, clients wait in the listener's queue."""
        loop = asyncio.get_running_loop()
        while True:
            if self.full:
                self._prune()
            if self.full:
                await asyncio.sleep(0.01)
                continue
            try:
                accepted, _ = await loop.sock_accept(listener)
                self.used((await loop.connect_accepted_socket(protocol, accepted))[0])
            except OSError:  # the client has gone already, or the process is out of files
                await asyncio.sleep(0.01)

    async def watch(self) -> NoReturn:
        while True:
            await asyncio.sleep(_LOOK_EVERY_S)
            self._prune()

    def _prune(self) -> None:
        self._used_at = {t: at for t, at in self._used_at.items() if _is_open(t)}
        now = time.monotonic()
        stale = now - (CROWDED_TIMEOUT_S if self.full else TIMEOUT_S)
        for transport in [t for t, at in self._used_at.items() if at < stale]:
            del self._used_at[transport]
            transport.abort()


def _is_open(transport: asyncio.Transport) -> bool:
    """One that is closing keeps its file until the client has read the answer."""
    return not transport.is_closing() or transport.get_write_buffer_size() > 0
