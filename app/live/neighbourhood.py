"""A site's side of its links. Frames go in and out; it has no socket and no clock.

- A link without a session sends greetings. A session opens on a greeting that bears this end's
  nonce, and binds that nonce to the other's. Any other nonce, or a long silence, ends it.
- Shares follow the Metropolis rule over the sessions that are open.
- A site with no session that meets an older one starts from that one's values. It would otherwise
  dilute the network with what it does not know.
- A link carries the arms that both its ends have.
- When a session ends, offers are recounted. A site that hears of a later recount than its own ends
  its sessions and makes it too, so the recount spreads and no mass crosses from one to the next.
"""

import secrets
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from fedftrl.agents.wire.frames import Malformed
from fedftrl.base.errors import printable
from fedftrl.base.names import name_key
from fedftrl.live import log, protocol, session
from fedftrl.live.holdings import Columns
from fedftrl.live.protocol import Hello, News
from fedftrl.live.session import Session
from fedftrl.live.site import Neighbour, SiteFile
from fedftrl.live.ticks import Ticks
from fedftrl.live.users import Salt

_GREET_S = 0.2
_MESSAGES_TO_WAIT = 4
_MIXING = 12
_MOST_STRANGERS = 100
_RESTARTS_OF_A_TWIN = 3


def _nonce() -> int:
    return 1 + secrets.randbits(61)


@dataclass
class Link:
    neighbour: Neighbour
    nonce: int = field(default_factory=_nonce)
    theirs: int = 0
    session: Session | None = None
    refusal: str | None = None
    other_arms: bool = False
    columns: list[Columns] = field(default_factory=list)
    """Of each channel, those that it carries."""
    degree: int = 1
    heard_at: float | None = None
    greeted_at: float = -_GREET_S
    told: frozenset[int] = frozenset()
    """The sites' hashes as they last went out."""
    their_salt: bytes | None = None
    bytes_sent: int = 0
    bytes_received: int = 0
    intruders: deque[int] = field(default_factory=lambda: deque(maxlen=16))
    """The last nonces to have ended a session. One that restarts has a new nonce each time."""
    twin_heard_at: float | None = None


class Neighbourhood:
    """Times are seconds on a clock that starts at 0 or later, and never goes back."""

    def __init__(
        self, site: SiteFile, host: Ticks, salt: Salt, send: Callable[[str, bytes], bool]
    ) -> None:
        self._site, self._host, self._salt, self._send = site, host, salt, send
        self._terms = site.terms
        self._lag = _MESSAGES_TO_WAIT * site.mixing.every
        self.timeout = max(site.settings.timeout_s, self._lag * site.settings.tick_ms / 1000)
        self._talks = self._recount = 0
        self._strangers: set[str] = set()
        self.links: dict[str, Link] = {}
        self._by_name_key: dict[str, Link] = {}
        self.site_counter = protocol.SiteCounter(site.name)
        self.oldest = 0
        """The highest age heard of."""
        self.adoptions = self.rejected = 0

    def list(self, neighbours: Iterable[Neighbour]) -> None:
        """Links to neighbours that are listed as before go on undisturbed."""
        before = {link.neighbour: link for link in self.links.values()}
        self.links = {n.name: before.pop(n) if n in before else Link(n) for n in neighbours}
        self._by_name_key = {name_key(name): link for name, link in self.links.items()}
        for link in before.values():
            self._end(link, "it is no longer listed")

    def leave(self) -> None:
        """End every session, and forget the nonces and the columns."""
        for link in self.links.values():
            self._end(link, "this site's arms have changed")
            link.nonce, link.theirs, link.columns = _nonce(), 0, []

    def serve(self, site: SiteFile, host: Ticks) -> None:
        """Go on with other arms, after `leave`."""
        self._site, self._host, self._terms = site, host, site.terms

    def receive(self, data: bytes, key: bytes | None, now: float) -> None:
        """`key` is the one that the frame's connection proved, on encrypted links."""
        link = None
        try:
            frame = protocol.read(data)
            link = self._sender(frame.name, key)
            link.bytes_received += len(data)
            if isinstance(frame, Hello):
                self._take_hello(link, frame, now)
            else:
                self._take_news(link, frame, now)
        except Malformed:
            self.rejected += 1
            if link is not None:
                self._end(link, "it sent a frame that makes no sense")

    def _sender(self, name: str, key: bytes | None) -> Link:
        link = self.links.get(name) or self._by_name_key.get(name_key(name))
        if link is not None and link.neighbour.key == key:
            return link
        if name not in self._strangers and len(self._strangers) < _MOST_STRANGERS:
            self._strangers.add(name)
            why = "it is not listed" if link is None else "it came with another neighbour's key"
            log.warning("%s refuses %s: %s", self._site.name, printable(name), why)
        raise Malformed

    def _take_hello(self, link: Link, hello: Hello, now: float) -> None:
        if hello.heard != link.nonce and link.intruders.count(hello.nonce) >= _RESTARTS_OF_A_TWIN:
            link.twin_heard_at = now
            return
        if link.session is not None and hello.nonce != link.theirs:
            link.intruders.append(hello.nonce)
            self._end(link, "it has started anew", hello.recount)
        if self._refuses(link, hello):
            return
        if hello.recount > self._recount:
            self._start_recount(hello.recount)
        link.theirs = hello.nonce
        ready = hello.heard == link.nonce and hello.recount == self._recount
        if link.session is None and ready and hello.values is not None:
            self._open(link, hello, now)
        if not hello.in_session:
            self._greet(link, now)

    def _refuses(self, link: Link, hello: Hello) -> bool:
        own, theirs, arms = self._terms, hello.terms, self._host.arms
        link.other_arms = theirs.get("arms") != own["arms"]
        keys = sorted(arms.numbers.keys() & hello.arms) if link.other_arms else arms.keys
        differing = [key for key in own | theirs if own.get(key) != theirs.get(key)]
        key = next((key for key in differing if key != "arms"), None if keys else "arms")
        refusal = key and printable(
            f"it has {key} = {theirs.get(key)}, and this site has {own.get(key)}"
        )
        if key == "protocol":
            refusal = "it runs a release of fedftrl that this one cannot talk to; upgrade both"
        if refusal:
            link.theirs = 0
            self._end(link, "it is refused")
            if key == "arms" and not hello.arms:
                refusal += "; it will now offer those in common"
            elif refusal != link.refusal:
                log.warning("%s refuses %s: %s", self._site.name, link.neighbour.name, refusal)
        elif link.session is None:
            link.columns = self._host.columns(np.array([arms.numbers[key] for key in keys]))
        link.refusal = refusal
        return bool(refusal)

    def _open(self, link: Link, hello: Hello, now: float) -> None:
        host = self._host
        values = protocol.read_values(hello.values or b"", link.columns)
        if not self._open_links() and hello.age > host.age + self._lag:
            for holding, columns, value in zip(host.gossip, link.columns, values, strict=True):
                holding.start_from(columns, value)
            host.age = hello.age
            self.adoptions += 1
        self.site_counter.hear(hello.site_hashes)
        link.session = Session(host.gossip, link.columns, self._site.mixing)
        link.heard_at = now
        log.info("%s is linked to %s", self._site.name, link.neighbour.name)

    def _take_news(self, link: Link, news: News, now: float) -> None:
        if link.session is None or (news.nonce, news.heard) != (link.theirs, link.nonce):
            return
        if news.origins is not None and link.session.their_origins is None:
            link.session.their_origins = protocol.read_values(news.origins, link.columns)
        link.session.receive(news.entries)
        link.degree, link.heard_at = news.degree, now
        self.oldest = max(self.oldest, news.age)
        self._salt.hear(news.salt)
        link.their_salt = news.salt or link.their_salt
        if news.site_hashes is not None:
            self.site_counter.hear(news.site_hashes)

    def _end(self, link: Link, why: str, recount: int = 0) -> None:
        if link.session is not None:
            link.session.end()
            link.session, link.nonce = None, _nonce()
            log.info("%s has lost its link to %s: %s", self._site.name, link.neighbour.name, why)
            if self._host.gossip.offers:
                self._start_recount(max(recount, self._recount + 1))

    def _start_recount(self, number: int) -> None:
        self._recount = number
        for link, own in self._open_links():
            own.end()
            link.session, link.nonce, link.greeted_at = None, _nonce(), -_GREET_S
        for holding in self._host.gossip.offers:
            holding.start_alone()

    def _open_links(self) -> tuple[tuple[Link, Session], ...]:
        return tuple((link, link.session) for link in self.links.values() if link.session)

    @property
    def doubt(self) -> float:
        """The factor by which errors may be larger, while a new link has yet to mix the sums."""
        messages = [session.t for _, session in self._open_links()]
        return 1 + _MIXING / (min(messages) + _MIXING / 2) if messages else 1.0

    def twins(self, now: float) -> tuple[str, ...]:
        """The neighbours' names under which a second site has spoken lately."""
        heard = ((name, link.twin_heard_at) for name, link in self.links.items())
        return tuple(name for name, at in heard if at is not None and now - at <= self.timeout)

    def tend(self, now: float) -> None:
        """End the sessions that are over, and greet where there is none."""
        for link in self.links.values():
            if link.session and now - (link.heard_at or 0) > self.timeout:
                self._end(link, f"it has been silent for {self.timeout:g} s")
            elif link.session and link.session.t >= session.LONGEST:
                self._end(link, "its session is being renewed")
            if link.session is None and now - link.greeted_at >= _GREET_S:
                self._greet(link, now)

    def _greet(self, link: Link, now: float) -> None:
        held = zip(self._host.gossip, link.columns, strict=False)
        values = [holding.shown[columns.carried] for holding, columns in held]
        hello = Hello(
            self._site.name,
            link.nonce,
            link.theirs,
            self._host.age,
            link.session is not None,
            self._terms,
            protocol.write_values(values) if link.theirs else None,
            self.site_counter.ages if link.theirs else {},
            self._recount,
            tuple(self._host.arms.keys) if link.other_arms else (),
        )
        link.greeted_at = now
        self._post(link, hello)

    def talk(self) -> None:
        """Send each open link its share, if a message is due."""
        talks = self._host.ticks // self._site.mixing.every
        if talks == self._talks:
            return
        self._talks = talks
        self.site_counter.grow_older()
        links, counted = self._open_links(), frozenset(self.site_counter.ages)
        for holding in self._host.gossip:
            holding.prepare()
        before = [(holding.value, holding.weights.copy()) for holding in self._host.gossip]
        for link, own in links:
            entries = own.compose(before, 1 / (1 + max(len(links), link.degree)))
            due = link.told != counted or own.t % protocol.PERIOD == 0
            news = News(
                self._site.name,
                link.nonce,
                link.theirs,
                self._host.age,
                len(links),
                None if own.origins is None else protocol.write_values(own.origins),
                self.site_counter.ages if due else None,
                entries,
                self._salt.value if due or link.their_salt != self._salt.value else None,
            )
            link.told = counted
            self._post(link, news)

    def _post(self, link: Link, frame: Hello | News) -> None:
        data = protocol.write(frame)
        if self._send(link.neighbour.name, data):
            link.bytes_sent += len(data)
