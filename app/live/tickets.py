"""Tickets. Each holds its own choice under a MAC, so issuing one stores nothing.

Serials count up from the nanosecond of the agent's start, so that not even a start from a restored
backup repeats one. Only reports are remembered, one bit each, and every serial below `floor` has
expired.
"""

import hashlib
import hmac
import secrets
import struct
import time
from typing import Any, Literal, NamedTuple

from fedftrl.base.errors import InputError
from fedftrl.live import format_1
from fedftrl.live.site import TicketLimits

Reason = Literal["unknown", "expired", "repeated"]

_BODY = struct.Struct(">QQdd")
_MAC_BYTES = 12
_LEAP_BITS = 42
_PAGE = 4096
_SPARE_PAGES = 256  # each start leaves one part-filled


class TicketError(InputError):
    """A ticket that cannot be reported."""

    def __init__(self, message: str, reason: Reason = "unknown") -> None:
        super().__init__(message)
        self.reason = reason


class Ticket(NamedTuple):
    serial: int
    arm: int
    """Its key."""
    probability: float
    time: float


class Tickets:
    def __init__(self, limits: TicketLimits, saved: dict[str, Any] | None) -> None:
        saved = saved or {"secret": secrets.token_bytes(), "start": 0, "next": 0, "floor": 0}
        self._limits = limits
        self._secret: bytes = saved["secret"]
        self._mac = hashlib.blake2b(key=self._secret, digest_size=_MAC_BYTES)
        self.start: int = saved["start"] + 1
        self._first = time.time_ns()
        if self._first < saved["next"]:  # the clock has been set back
            self._first = saved["next"] + 2**_LEAP_BITS + secrets.randbits(_LEAP_BITS)
        self._numbered: list[int] = saved.get("numbered", [])
        """The arms' keys, for tickets of format 1."""
        self._floor: int = saved["floor"]
        self._pages = {page: bytearray(bits) for page, bits in saved.get("pages", {}).items()}
        self.issued = 0
        """Since this start."""

    def next_serial(self) -> int:
        """For one thread at a time."""
        self.issued += 1
        return self._first + self.issued - 1

    def write(self, serial: int, arm: int, probability: float, now: float) -> str:
        body = _BODY.pack(serial, arm, probability, now)
        mac = self._mac.copy()
        mac.update(body)
        return (body + mac.digest()).hex()

    def read(self, text: str, now: float) -> Ticket:
        """The ticket, if it may be reported."""
        try:
            raw = bytes.fromhex(text)
        except (TypeError, ValueError):
            raw = b""
        body, mac = raw[:-_MAC_BYTES], self._mac.copy()
        mac.update(body)
        if not hmac.compare_digest(raw[-_MAC_BYTES:], mac.digest()):
            raise TicketError("ticket: this site did not issue it")
        if len(body) == _BODY.size:
            ticket = Ticket._make(_BODY.unpack(body))
        else:
            serial, number, *rest = format_1.TICKET.unpack(body)
            ticket = Ticket(serial, self._numbered[number], *rest)
        if now - ticket.time > self._limits.expire_s:
            raise TicketError(
                f"ticket: it has expired, after tickets.expire_s = {self._limits.expire_s:g}",
                "expired",
            )
        if ticket.serial < self._lowest():
            raise TicketError(
                "ticket: it has expired, since newer ones fill "
                f"tickets.pending = {self._limits.pending}",
                "expired",
            )
        page, place = divmod(ticket.serial, _PAGE)
        if page in self._pages and self._pages[page][place >> 3] >> (place & 7) & 1:
            raise TicketError("ticket: it has been reported already", "repeated")
        return ticket

    def spend(self, serial: int) -> None:
        page, place = divmod(serial, _PAGE)
        if page not in self._pages:
            self._drop_old_pages()
            self._pages[page] = bytearray(_PAGE // 8)
        self._pages[page][place >> 3] |= 1 << (place & 7)

    def _lowest(self) -> int:
        beyond = self.issued - self._limits.pending
        return max(self._floor, self._first + beyond) if beyond > 0 else self._floor

    def _drop_old_pages(self) -> None:
        self._floor = self._lowest()
        most = 2 * self._limits.pending // _PAGE + _SPARE_PAGES
        for page in sorted(self._pages):
            if (page + 1) * _PAGE > self._floor and len(self._pages) < most:
                break
            del self._pages[page]
            self._floor = max(self._floor, (page + 1) * _PAGE)

    def state(self) -> dict[str, Any]:
        pages = {page: bytes(bits) for page, bits in self._pages.items()}
        return {
            "secret": self._secret,
            "start": self.start,
            "next": self._first + self.issued,
            "numbered": self._numbered,
            "floor": self._lowest(),
            "pages": pages,
        }
