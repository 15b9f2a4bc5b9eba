"""Tickets. Each holds its own choice under a MAC, so none needs to be stored.
A context travels in its ticket too, encrypted by AES-SIV under a key that the site's state holds.

Serials count up from the nanosecond of the agent's start, so that not even a start from a restored
backup repeats one. A choice is held here only until the next tick. A report is remembered by one
bit, and every serial below `floor` has expired.
"""

import hashlib
import hmac
import secrets
import struct
import threading
import time
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from fedftrl.base.errors import InputError
from fedftrl.live.site import TicketLimits
from fedftrl.migrations.sites import NUMBERED_TICKET

Reason = Literal["unknown", "expired", "repeated"]
Era = Literal["counted", "uncounted", "void"]
"""Whether a ticket's choice became an outcome, was lost, or belongs to what has been forgotten."""

_BODY = struct.Struct(">QQdd")
_MAC_BYTES = 12
_LEAP_BITS = 42
_PAGE = 4096
_RECENT = 1024
_MOST_ERAS = 1000
_SPARE_PAGES = 256  # each start leaves one part-filled


class TicketError(InputError):
    """A ticket that cannot be reported."""

    def __init__(self, message: str, reason: Reason = "unknown") -> None:
        super().__init__(message)
        self.reason = reason


Ticket = tuple[int, int, float, float, Sequence[float]]
"""Its serial, the arm's key with the group, the probability, the time and the context."""


class Tickets:
    def __init__(self, limits: TicketLimits, saved: dict[str, Any] | None) -> None:
        saved = saved or {"secret": secrets.token_bytes(), "start": 0, "next": 0, "floor": 0}
        self._limits = limits
        self._secret: bytes = saved["secret"]
        self._mac = hashlib.blake2s(key=self._secret, digest_size=_MAC_BYTES)
        self._macs = self._mac, hashlib.blake2b(key=self._secret, digest_size=_MAC_BYTES)
        """The second is that of tickets of formats 1 and 2."""
        self._cipher = AESSIV(hashlib.blake2b(key=self._secret, person=b"contexts").digest())
        self.start: int = saved["start"] + 1
        self.first = time.time_ns()
        if self.first < saved["next"]:  # the clock has been set back
            self.first = saved["next"] + 2**_LEAP_BITS + secrets.randbits(_LEAP_BITS)
        self._numbered: list[int] = saved.get("numbered", [])
        """The arms' keys, for tickets of format 1."""
        self._floor: int = saved["floor"]
        self._pages: dict[int, bytearray] = {}
        self._packed: dict[int, bytes] = saved.get("packed", {})
        """Of each ticket and event, an open page has a byte, and a packed one a bit."""
        self._eras: list[list[Any]] = saved.get("eras", [[0, "uncounted"]])
        """The first serial of each, and its kind."""
        self._recent: dict[str, Ticket] = {}
        """Tickets that have yet to come back. Most do soon, and then need no check of their MAC."""
        self._issuing = threading.Lock()
        """Never held for long, since every choice needs it."""
        self.next = self.first
        """`first` is the first serial of this start."""
        self.choices = bytearray()
        """Those since the last tick, as `Events` holds them."""
        self.by_arm: dict[int, int] = defaultdict(int)
        """The choices since this start."""

    @property
    def issued(self) -> int:
        """Since this start."""
        return self.next - self.first

    def begin(self, first: int, era: Era) -> None:
        """Tickets from that serial on, up to those of this start, are of this kind."""
        kept = [one for one in self._eras[-_MOST_ERAS:] if one[0] < first]
        self._eras = [*kept, [first, era]]

    def past_era(self, serial: int) -> Era:
        """For a serial below `first`."""
        place = bisect_right(self._eras, serial, key=lambda one: one[0])
        era: Era = self._eras[place - 1][1] if place else "counted"
        return era

    def issue(
        self, arm: int, probability: float, now: float, context: Sequence[float]
    ) -> tuple[int, str]:
        """Count a choice. It returns the serial and the ticket."""
        numbers = struct.pack(f"<{len(context)}d", *context) if context else b""
        with self._issuing:
            serial = self.next
            body = _BODY.pack(serial, arm, probability, now)
            self.next = serial + 1
            self.choices += body + numbers
            self.by_arm[arm] += 1
        if context:
            body += self._cipher.encrypt(struct.pack(f"<{len(context)}f", *context), [body])
        mac = self._mac.copy()
        mac.update(body)
        text = (body + mac.digest()).hex()
        if len(self._recent) >= _RECENT:
            self._recent.clear()
        self._recent[text] = serial, arm, probability, now, context
        return serial, text

    def take_choices(self) -> bytes:
        with self._issuing:
            taken, self.choices = bytes(self.choices), bytearray()
        return taken

    def read(self, text: str, event: int, now: float) -> Ticket:
        """The ticket, if it may be reported."""
        recent = self._recent.pop(text, None) if type(text) is str else None
        ticket = serial, _, _, issued_at, _ = recent or self._opened(text)
        if now - issued_at > self._limits.expire_s:
            raise TicketError(
                f"ticket: it has expired, after tickets.expire_s = {self._limits.expire_s:g}",
                "expired",
            )
        if serial < self._lowest():
            raise TicketError(
                "ticket: it has expired, since newer ones fill "
                f"tickets.pending = {self._limits.pending}",
                "expired",
            )
        if not recent and self._page(serial // _PAGE, event)[event * _PAGE + serial % _PAGE]:
            raise TicketError("ticket: it has been reported already", "repeated")
        return ticket

    def _opened(self, text: str) -> Ticket:
        try:
            raw = bytes.fromhex(text)
        except (TypeError, ValueError):
            raw = b""
        body, given = raw[:-_MAC_BYTES], raw[-_MAC_BYTES:]
        for mac in self._macs:
            (own := mac.copy()).update(body)
            if hmac.compare_digest(given, own.digest()):
                break
        else:
            raise TicketError("ticket: this site did not issue it")
        self._recent.pop(raw.hex(), None)  # it may have come back in capitals
        body, sealed = body[: _BODY.size], body[_BODY.size :]
        context = sealed and self._cipher.decrypt(sealed, [body])
        if len(body) == _BODY.size:
            serial, arm, probability, issued_at = _BODY.unpack(body)
        else:
            serial, number, probability, issued_at = NUMBERED_TICKET.unpack(body)
            arm = self._numbered[number]
        return serial, arm, probability, issued_at, struct.unpack(f"<{len(context) // 4}f", context)

    def spend(self, serial: int, event: int) -> None:
        self._page(serial // _PAGE, event)[event * _PAGE + serial % _PAGE] = 1

    def _page(self, number: int, event: int) -> bytearray:
        if (page := self._pages.get(number)) is None:
            if (packed := self._packed.pop(number, None)) is None:
                self._drop_old_pages()
            bits = np.frombuffer(zlib.decompress(packed) if packed else bytes(_PAGE // 8), np.uint8)
            page = self._pages[number] = bytearray(np.unpackbits(bits, bitorder="little"))
        while event and len(page) <= event * _PAGE:
            page += bytes(_PAGE)
        return page

    def _lowest(self) -> int:
        oldest = self.next - self._limits.pending
        return oldest if oldest > self.first and oldest > self._floor else self._floor

    def _drop_old_pages(self) -> None:
        self._floor = self._lowest()
        most = 2 * self._limits.pending // _PAGE + _SPARE_PAGES
        self._pack()
        for page in sorted(self._packed):
            if (page + 1) * _PAGE > self._floor and len(self._packed) < most:
                break
            del self._packed[page]
            self._floor = max(self._floor, (page + 1) * _PAGE)

    def _pack(self) -> None:
        for number, page in self._pages.items():
            bits = np.packbits(np.frombuffer(page, np.uint8), bitorder="little")
            self._packed[number] = zlib.compress(bits.data)
        self._pages = {}

    def state(self) -> dict[str, Any]:
        """Its parts of a save. Under "tickets" is what `saved` takes."""
        self._pack()
        with self._issuing:
            choices, next_ = bytes(self.choices), self.next
        own = {
            "secret": self._secret,
            "start": self.start,
            "next": next_,
            "numbered": self._numbered,
            "floor": self._lowest(),
            "packed": self._packed.copy(),
            "eras": [*self._eras, [self.first, "counted"]],
        }
        return {"tickets": own, "choices": choices}
