"""A site's side of its links. Frames go in and out; it has no socket and no clock.

- A link without a session sends greetings. A session opens on a greeting that bears this end's
  nonce, and binds that nonce to the other's. Any other nonce, or a long silence, ends it.
- Shares follow the Metropolis rule over the sessions that are open.
- A site with no session that meets an older one starts from that one's values. It would otherwise
  dilute the network with what it does not know.
"""

import logging
import secrets
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from fedftrl.agents.gossip.carriers.conserving import LEAST_WEIGHT
from fedftrl.agents.wire.frames import Malformed
from fedftrl.base.printable import printable
from fedftrl.base.tables import name_key
from fedftrl.live import protocol, session, site_counter
from fedftrl.live.learner import Learner
from fedftrl.live.protocol import Hello, News
from fedftrl.live.session import Session
from fedftrl.live.site import Neighbour, Site

log = logging.getLogger("fedftrl.live")

_GREET_S = 0.2
_MESSAGES_TO_WAIT = 4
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
    degree: int = 1
    heard_at: float | None = None
    greeted_at: float = -_GREET_S
    told: frozenset[int] = frozenset()
    """The sites' hashes as they last went out."""
    bytes_sent: int = 0
    bytes_received: int = 0
    intruders: deque[int] = field(default_factory=lambda: deque(maxlen=16))
    """The last nonces to have ended a session. One that restarts has a new nonce each time."""
    twin_heard_at: float | None = None


class Neighbourhood:
    """Times are seconds on a clock that starts at 0 or later, and never goes back."""

    def __init__(self, site: Site, learner: Learner, send: Callable[[str, bytes], bool]) -> None:
        self._site, self._learner, self._send = site, learner, send
        self._terms = site.terms
        self._lag = _MESSAGES_TO_WAIT * site.mixing.every
        self.timeout = max(site.settings.timeout_s, self._lag * site.settings.tick_ms / 1000)
        self._talks = 0
        self._strangers: set[str] = set()
        self.links: dict[str, Link] = {}
        self._by_name_key: dict[str, Link] = {}
        self.site_counter = site_counter.SiteCounter(site.name)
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
            self._end(link, "it has started anew")
        if self._refuses(link, hello.terms):
            return
        link.theirs = hello.nonce
        if link.session is None and hello.heard == link.nonce and hello.values is not None:
            self._open(link, hello, now)
        if not hello.in_session:
            self._greet(link, now)

    def _refuses(self, link: Link, terms: dict[str, str]) -> bool:
        key = next((k for k in self._terms | terms if self._terms.get(k) != terms.get(k)), None)
        refusal = key and printable(
            f"it has {key} = {terms.get(key)}, and this site has {self._terms.get(key)}"
        )
        if refusal and refusal != link.refusal:
            log.warning("%s refuses %s: %s", self._site.name, link.neighbour.name, refusal)
            link.theirs = 0
            self._end(link, "it is refused")
        link.refusal = refusal
        return bool(refusal)

    def _open(self, link: Link, hello: Hello, now: float) -> None:
        learner = self._learner
        values = protocol.read_values(hello.values or b"", learner.masses)
        if not self._open_links() and hello.age > learner.age + self._lag:
            for mass, value in zip(learner.masses, values, strict=True):
                mass.start_from(value)
            learner.age = hello.age
            self.adoptions += 1
        self.site_counter.hear(hello.site_hashes)
        link.session = Session(learner.masses, self._site.mixing)
        link.heard_at = now
        log.info("%s is linked to %s", self._site.name, link.neighbour.name)

    def _take_news(self, link: Link, news: News, now: float) -> None:
        if link.session is None or (news.nonce, news.heard) != (link.theirs, link.nonce):
            return
        if news.origins is not None and link.session.their_origins is None:
            link.session.their_origins = protocol.read_values(news.origins, self._learner.masses)
        link.session.receive(news.entries)
        link.degree, link.heard_at = news.degree, now
        self.oldest = max(self.oldest, news.age)
        if news.site_hashes is not None:
            self.site_counter.hear(news.site_hashes)

    def _end(self, link: Link, why: str) -> None:
        if link.session is not None:
            link.session.end()
            link.session, link.nonce = None, _nonce()
            log.info("%s has lost its link to %s: %s", self._site.name, link.neighbour.name, why)

    def _open_links(self) -> tuple[tuple[Link, Session], ...]:
        return tuple((link, link.session) for link in self.links.values() if link.session)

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
        values = [mass.value for mass in self._learner.masses]
        hello = Hello(
            self._site.name,
            link.nonce,
            link.theirs,
            self._learner.age,
            link.session is not None,
            self._terms,
            protocol.write_values(values) if link.theirs else None,
            self.site_counter.ages if link.theirs else {},
        )
        link.greeted_at = now
        self._post(link, hello)

    def talk(self) -> None:
        """Send each open link its share, if a message is due."""
        talks = self._learner.ticks // self._site.mixing.every
        if talks == self._talks:
            return
        self._talks = talks
        self.site_counter.grow_older()
        masses, links, counted = (
            self._learner.masses,
            self._open_links(),
            frozenset(self.site_counter.ages),
        )
        for mass in masses:
            mass.clip_weight()
        before = [mass.held * (mass.held[-1] >= LEAST_WEIGHT) for mass in masses]
        for link, own in links:
            entries = own.compose(before, 1 / (1 + max(len(links), link.degree)))
            due = link.told != counted or own.t % site_counter.PERIOD == 0
            news = News(
                self._site.name,
                link.nonce,
                link.theirs,
                self._learner.age,
                len(links),
                None if own.origins is None else protocol.write_values(own.origins),
                self.site_counter.ages if due else None,
                entries,
            )
            link.told = counted
            self._post(link, news)

    def _post(self, link: Link, frame: Hello | News) -> None:
        data = protocol.write(frame)
        link.bytes_sent += len(data) * self._send(link.neighbour.name, data)
