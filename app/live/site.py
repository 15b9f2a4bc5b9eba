"""A site's file, checked. docs/live.md describes its keys."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from annotated_types import Ge, Gt, Le, Len, Lt

from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.recipe import Recipe
from fedftrl.base.errors import InputError
from fedftrl.base.limits import MAX_AGENTS, MAX_ARMS, ArmCount, Seed
from fedftrl.base.printable import printable
from fedftrl.base.tables import name_key
from fedftrl.live import keys
from fedftrl.live.addresses import Address
from fedftrl.spec import fields
from fedftrl.spec.budget import Messages
from fedftrl.spec.document import Document

T = TypeVar("T")
SiteLike = str | os.PathLike[str] | Mapping[str, Any]

LIVE_ALGORITHMS = ["fedftrl", "adaptive"]
MAX_NEIGHBOURS = 200
MAX_NAME = 100
_Seconds = Annotated[float, Gt(0), Le(1e9)]
_NO_TREE = "needs a fixed set of agents that all answer, and live sites come and go"
_FOR_EXPERIMENTS = ("topology", "environment", "engine", "rounds", "faults", "sweep")


@dataclass(frozen=True)
class Settings:
    name: str
    arms: ArmCount | Annotated[list[str], Len(2, MAX_ARMS)]
    listen: str | None = None
    key_file: Path | None = None
    tick_ms: Annotated[float, Ge(1), Le(600_000)] = 100.0
    memory_ticks: Annotated[int, Ge(100), Le(10**7)] = 10_000
    timeout_s: _Seconds = 5.0
    state: Path | Literal[False] | None = None
    save_every_s: _Seconds = 10.0
    log: Path | None = None
    seed: Seed | None = None


@dataclass(frozen=True)
class TicketLimits:
    expire_s: _Seconds = 3600.0
    pending: Annotated[int, Ge(1), Le(10**8)] = 1_000_000


@dataclass(frozen=True)
class Shape:
    """Of the network, for FedFTRL's rates. Sites need not agree on it."""

    diameter: Annotated[int, Ge(0), Le(MAX_AGENTS)] = 1
    sigma2: Annotated[float, Ge(0), Lt(1)] = 0.0


@dataclass(frozen=True)
class _Privacy:
    epsilon: Annotated[float, Gt(0)] | None = None
    noise: Literal["local"] = "local"
    masks: Literal[False] = False


@dataclass(frozen=True)
class _Listed:
    name: str
    address: str
    key: str | None = None


@dataclass(frozen=True)
class Neighbour:
    name: str
    address: Address
    key: bytes | None


@dataclass(frozen=True)
class Site:
    path: Path | None
    settings: Settings
    """Its paths are absolute, and `state` is a path or None."""
    arms: tuple[str, ...]
    listen: Address | None
    neighbours: tuple[Neighbour, ...]
    recipe: Recipe
    shape: Shape
    mixing: Mixing
    epsilon: float | None
    tickets: TicketLimits

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def terms(self) -> dict[str, str]:
        """What neighbours must have in common, or their sums would mean nothing."""
        arms = repr([name_key(arm) for arm in self.arms])
        if len(arms) > 200:
            arms = f"{len(self.arms):,} names of digest {hashlib.sha256(arms.encode()).hexdigest()}"
        terms = {
            "arms": arms,
            "algorithm.name": self.recipe.name,
            **{f"algorithm.{key}": value for key, value in self.recipe.values.items()},
            "tick_ms": self.settings.tick_ms,
            "memory_ticks": self.settings.memory_ticks,
            **{f"messages.{key}": getattr(self.mixing, key) for key in fields.keys_of(Messages)},
            "privacy.epsilon": self.epsilon,
        }
        return {key: "none" if value is None else str(value) for key, value in terms.items()}


_SECTIONS: dict[str, list[type]] = {
    "algorithm": [Shape, *(ALGORITHMS[name].Parameters for name in LIVE_ALGORITHMS)],
    "messages": [Messages],
    "privacy": [_Privacy],
    "tickets": [TicketLimits],
}
_EVERY_KEY = [
    *fields.keys_of(Settings),
    *(f"{name}.{key}" for name, own in _SECTIONS.items() for o in own for key in fields.keys_of(o)),
]


def read_site(source: SiteLike) -> Site:
    document = Document.read(source)
    try:
        return _site(document.values, document.path and document.path.absolute())
    except InputError as error:
        raise InputError(f"{document.path}: {error}" if document.path else error) from None


def _site(values: dict[str, Any], path: Path | None) -> Site:
    for key in _FOR_EXPERIMENTS:
        if key in values:
            raise InputError(
                f"{key}: this belongs in an experiment's spec, from which `fedftrl sites` "
                "writes site files"
            )
    known = [*fields.keys_of(Settings), *_SECTIONS, "neighbours"]
    fields.refuse_unknown("", values, known, _EVERY_KEY)
    tables = {name: fields.as_table(name, values.get(name, {})) for name in _SECTIONS}
    refuse_what_is_not_live(tables["algorithm"], tables["privacy"])
    settings = _placed(fields.build("", Settings, values), path)
    arms = settings.arms
    names = tuple(map(str, range(arms)) if isinstance(arms, int) else arms)
    for number, name in enumerate(names):
        if not name.strip():
            raise InputError(f"arms.{number}: this name is empty")
    _refuse_repeats("arms", map(name_key, names), "name")
    budget = _table("messages", Messages, tables["messages"])
    site = Site(
        path,
        settings,
        names,
        None if settings.listen is None else Address.read("listen", settings.listen, True),
        _neighbours(values.get("neighbours", [])),
        _recipe(tables["algorithm"]),
        fields.build("algorithm", Shape, tables["algorithm"]),
        Mixing("conserving", "averaged", "lossy", **vars(budget)),
        _table("privacy", _Privacy, tables["privacy"]).epsilon,
        _table("tickets", TicketLimits, tables["tickets"]),
    )
    _check_links(site)
    return site


def refuse_what_is_not_live(algorithm: Mapping[str, Any], privacy: Mapping[str, Any]) -> None:
    """Keys of an experiment that a site would otherwise drop, or call unknown."""
    name = algorithm.get("name", "adaptive")
    if str(name).lower() in ALGORITHMS.keys() - LIVE_ALGORITHMS or ":" in str(name):
        raise InputError(
            f"algorithm.name: {name} needs one loss in each round, so it cannot run live; "
            f"choose from {', '.join(LIVE_ALGORITHMS)}"
        )
    if str(algorithm.get("mixing")).lower() == "exact":
        raise InputError(f"algorithm.mixing: an exact sum {_NO_TREE}")
    for key in "noise", "masks":
        if privacy.get(key, False) not in (None, False, "local"):
            raise InputError(
                f"privacy.{key}: hiding in a sum {_NO_TREE}; privacy.epsilon alone works here"
            )


def _table(place: str, owner: type[T], table: Any) -> T:
    kind: type = owner
    _refuse_unknown(place, fields.as_table(place, table), list(fields.keys_of(kind)))
    return fields.build(place, owner, table)


def _refuse_unknown(place: str, table: dict[str, Any], known: list[str]) -> None:
    for key in table:
        if key not in known and key in fields.keys_of(Settings):
            raise InputError(f"{place}.{key}: write this key above the first [heading]")
    elsewhere = [key for key in _EVERY_KEY if not key.startswith(f"{place}.")]
    fields.refuse_unknown(place, table, known, elsewhere)


def _placed(settings: Settings, path: Path | None) -> Settings:
    def placed(file: Path | Literal[False] | None) -> Path | None:
        return (path.parent if path else Path.cwd()) / os.path.expanduser(file) if file else None  # noqa: PTH111

    beside = path.with_name(f"{path.stem}.state") if path else None
    return replace(
        settings,
        name=_name("name", settings.name),
        key_file=placed(settings.key_file),
        state=beside if settings.state is None else placed(settings.state),
        log=placed(settings.log),
    )


def _name(place: str, text: str) -> str:
    name = text.strip()
    if not 0 < len(name) <= MAX_NAME or printable(name) != name:
        raise InputError(f"{place}: must be 1 to {MAX_NAME} printable characters")
    return name


def _recipe(table: dict[str, Any]) -> Recipe:
    name = fields.choose("algorithm.name", table.get("name", "adaptive"), LIVE_ALGORITHMS)
    owner = ALGORITHMS[name].Parameters
    known = ["name", *fields.keys_of(owner), *fields.keys_of(Shape)]
    _refuse_unknown("algorithm", table, known)
    return Recipe(name, fields.values_of(fields.build("algorithm", owner, table)))


def _neighbours(tables: Any) -> tuple[Neighbour, ...]:
    if not isinstance(tables, list):
        raise InputError("neighbours: write each under its own [[neighbours]], with two brackets")
    if len(tables) > MAX_NEIGHBOURS:
        raise InputError(f"neighbours: there are {len(tables):,}; the limit is {MAX_NEIGHBOURS}")
    neighbours = []
    for number, table in enumerate(tables):
        place = f"neighbours.{number}"
        listed = _table(place, _Listed, table)
        neighbours.append(
            Neighbour(
                _name(f"{place}.name", listed.name),
                Address.read(f"{place}.address", listed.address),
                None if listed.key is None else keys.public_key(f"{place}.key", listed.key),
            )
        )
    _refuse_repeats("neighbours", (name_key(n.name) for n in neighbours), "name")
    _refuse_repeats("neighbours", (n.address for n in neighbours), "address")
    _refuse_repeats("neighbours", (n.key or n.name for n in neighbours), "key")
    return tuple(neighbours)


def _refuse_repeats(place: str, values: Iterable[object], what: str) -> None:
    first: dict[object, int] = {}
    for number, value in enumerate(values):
        if first.setdefault(value, number) != number:
            raise InputError(f"{place}.{number}: it has the same {what} as {place}.{first[value]}")


def _check_links(site: Site) -> None:
    if site.neighbours and site.listen is None:
        raise InputError("listen: this key is missing, and neighbours need it to answer")
    has_key = site.settings.key_file is not None
    for address in site.listen, *(neighbour.address for neighbour in site.neighbours):
        if address is not None and not address.is_loopback and not has_key:
            raise InputError(
                f"key_file: {address} is not loopback, so links must be encrypted; "
                "`fedftrl key FILE` makes this site's key"
            )
    for number, neighbour in enumerate(site.neighbours):
        place = f"neighbours.{number}"
        if name_key(neighbour.name) == name_key(site.name) or neighbour.address == site.listen:
            raise InputError(f"{place}: this is the site's own name or address")
        if has_key and neighbour.key is None:
            raise InputError(
                f"{place}.key: this key is missing; `fedftrl key FILE` at {neighbour.name} "
                "prints it"
            )
        if neighbour.key is not None and not has_key:
            raise InputError(f"key_file: {neighbour.name} has a key, so this site needs one too")
