"""A site's file, checked. docs/live.md describes its keys."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from annotated_types import Ge, Gt, Le, Len, Lt

from fedftrl.agents.algorithm import Aim, Block, World
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.host import Noise
from fedftrl.agents.maths.ridge import refuse_too_wide
from fedftrl.agents.recipe import Recipe
from fedftrl.base.draws import Dice
from fedftrl.base.errors import InputError, suggestion
from fedftrl.base.features import Features
from fedftrl.base.limits import MAX_ARMS, ArmCount, Seed, Silence
from fedftrl.base.names import name_key
from fedftrl.base.printable import printable
from fedftrl.live import keys
from fedftrl.live.addresses import Address
from fedftrl.live.scale import Scale
from fedftrl.spec import combinations as can
from fedftrl.spec import fields, learner
from fedftrl.spec.budget import on_the_budget
from fedftrl.spec.document import Document
from fedftrl.spec.kinds import KindReader
from fedftrl.spec.learner import Learner

T = TypeVar("T")
SiteLike = str | os.PathLike[str] | Mapping[str, Any]

_PROTOCOL = 3
"""Raised whenever the numbers that sites send come to mean something else."""
DEFAULTS = {"algorithm.name": "thompson", "privacy.epsilon": 1.0, "privacy.noise": "batch"}
"""Where a site's differ from an experiment's."""
WITH_FEATURES = {"algorithm.name": "linear"}
MAX_NEIGHBOURS = 200
MAX_NAME = 100
_Seconds = Annotated[float, Gt(0), Le(1e9)]
_Range = Annotated[list[Annotated[float, Ge(-1e15), Le(1e15)]], Len(2, 2)]
_MOST_EVENTS = 16
_FOR_EXPERIMENTS = "topology", "environment", "engine", "rounds", "faults", "sweep", "requests"


@dataclass(frozen=True)
class Settings:
    name: str
    arms: ArmCount | Annotated[list[str], Len(2, MAX_ARMS)] = field(compare=False)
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
class Options:
    """What the outcomes are, and what they are compared with."""

    reward: _Range | Annotated[dict[str, _Range], Len(1, _MOST_EVENTS)] | None = None
    loss: _Range | None = None
    control: str | Annotated[int, Ge(0)] | None = None
    holdout: Annotated[float, Ge(0), Lt(1)] = 0.0
    salt: str | None = None
    warm_start: Path | Annotated[list[str], Len(1)] | None = None


@dataclass(frozen=True)
class TicketLimits:
    expire_s: _Seconds = 7 * 86_400.0
    pending: Annotated[int, Ge(1), Le(10**8)] = 10_000_000
    wait_s: Annotated[float, Ge(0), Le(1e9)] | None = None
    silence: Silence | None = None


@dataclass(frozen=True)
class _Aimed:
    aim: Aim = "requests"


@dataclass(frozen=True)
class _Spectrum:
    """Of the network, for FedFTRL's rates. An experiment works it out."""

    sigma2: Annotated[float, Ge(0), Lt(1)] = 0.0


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
class SiteFile:
    path: Path | None
    settings: Settings
    """Its paths are absolute, and `state` is a path or None."""
    options: Options
    scale: Scale
    warm_start: tuple[Path, ...]
    arms: tuple[str, ...]
    features: Features
    listen: Address | None
    neighbours: tuple[Neighbour, ...]
    algorithm: str
    recipe: Recipe = field(compare=False)
    parameters: dict[str, Any]
    aim: Aim
    shape: tuple[int, float]
    """D and σ₂. Sites need not agree on them."""
    mixing: Mixing
    noise: Noise | None
    tickets: TicketLimits
    kept: Mapping[str, Any]
    """What its state began with. These stand in for keys that the file leaves out."""
    notes: list[str] = field(compare=False)

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def control(self) -> int | None:
        """The arm that the file names, or else one that is called so."""
        named = self.options.control
        keys = [name_key(arm) for arm in self.arms]
        key = name_key("control" if named is None else str(named))
        return keys.index(key) if key in keys else None

    @property
    def holdout(self) -> str | None:
        """Its terms, in words."""
        arm = "uniform play" if self.control is None else name_key(self.arms[self.control])
        return f"{self.options.holdout:g} on {arm}" if self.options.holdout else None

    @property
    def terms(self) -> dict[str, str]:
        """What neighbours must have in common, but for the arms, or their sums would mean nothing.
        Batch noise has a mean of 0, so each site may choose its own."""
        arms = repr([name_key(arm) for arm in self.arms])
        if len(arms) > 200:
            arms = f"{len(self.arms):,} names of digest {hashlib.sha256(arms.encode()).hexdigest()}"
        local = self.noise is not None and self.noise.kind == "local"
        salt = self.options.salt
        terms = {
            "protocol": _PROTOCOL,
            "arms": arms,
            "algorithm.name": self.algorithm,
            **{f"algorithm.{key}": value for key, value in self.parameters.items()},
            **({"features": f"digest {self.features.digest}"} if self.learnt_features else {}),
            "aim": self.aim,
            "range": self.scale.term,
            "holdout": self.holdout,
            "salt": salt and f"digest {hashlib.sha256(salt.encode()).hexdigest()[:8]}",
            "tick_ms": self.settings.tick_ms,
            "memory_ticks": self.settings.memory_ticks,
            **{f"messages.{key}": value for key, value in self.mixing.message_keys.items()},
            "privacy.epsilon": self.noise.epsilon if self.noise and local else None,
        }
        return {key: "none" if value is None else str(value)[:300] for key, value in terms.items()}

    @cached_property
    def learnt_features(self) -> int:
        """The numbers of a context that reach the algorithm."""
        return self.features.width if self.recipe.kind.takes_contexts else 0

    def block(self, arms: int, dice: Dice) -> Block:
        sizes = 1, arms, self.settings.memory_ticks, *self.shape
        world = World(*sizes, aim=self.aim, features=self.learnt_features)
        wait_s = self.tickets.wait_s
        wait = None if wait_s is None else 1000 * wait_s / self.settings.tick_ms
        world = replace(world, live=True, silence=self.scale.silent_loss, wait=wait)
        return Block(world, np.zeros(1, dtype=np.int64), dice)


def read_site(source: SiteLike, kept: Mapping[str, Any] | None = None) -> SiteFile:
    document = Document.read(source)
    try:
        return _site(document.values, document.path and document.path.absolute(), kept or {})
    except InputError as error:
        raise InputError(f"{document.path}: {error}" if document.path else error) from None


def _site(values: dict[str, Any], path: Path | None, kept: Mapping[str, Any]) -> SiteFile:
    for key in _FOR_EXPERIMENTS:
        if key in values:
            raise InputError(
                f"{key}: this belongs in an experiment's spec, from which `fedftrl sites` "
                "writes site files"
            )
    own = [*fields.keys_of(Settings), *fields.keys_of(Options)]
    known = [*own, "aim", *learner.OWNERS, "features", "tickets", "neighbours"]
    nested = [*DEFAULTS, *(f"tickets.{key}" for key in fields.keys_of(TicketLimits))]
    fields.refuse_unknown("", values, known, nested)
    settings = _placed(fields.build("", Settings, values), path)
    arms = settings.arms
    names = tuple(map(str, range(arms)) if isinstance(arms, int) else arms)
    for number, name in enumerate(names):
        if not name.strip():
            raise InputError(f"arms.{number}: this name is empty")
    _refuse_repeats("arms", map(name_key, names), "name")
    features = _features(fields.as_table("features", values.get("features", {})))
    usual = DEFAULTS | WITH_FEATURES if features else DEFAULTS
    aim = fields.build("", _Aimed, {**kept, **values}).aim
    spec, sigma2, notes = _learner(values, {**usual, **kept})
    privacy, diameter = spec.privacy, spec.algorithm.diameter
    options = fields.build("", Options, values)
    tickets = _table("tickets", TicketLimits, values.get("tickets", {}))
    tables = [options.warm_start] if isinstance(options.warm_start, Path) else options.warm_start
    site = SiteFile(
        path,
        settings,
        options,
        _scale(options, tickets.silence or "failure"),
        tuple(_beside(path, table) for table in tables or ()),
        names,
        features,
        None if settings.listen is None else Address.read("listen", settings.listen, True),
        _neighbours(values.get("neighbours", [])),
        spec.learner.label,
        spec.recipe,
        spec.recipe.values,
        aim,
        (1 if diameter is None else diameter, sigma2),
        Mixing("conserving", "averaged", "lossy", **vars(replace(spec.messages, timeout=None))),
        privacy.own_noise(spec.recipe, features),
        tickets,
        kept,
        notes,
    )
    if options.control is not None and site.control is None:
        hint = suggestion(str(options.control), names[:20])
        raise InputError(f"control: there is no arm {printable(str(options.control))}; {hint}")
    if site.warm_start and site.noise and not settings.state:
        raise InputError(
            "warm_start: without a state folder, each start would spend ε on the same rows again; "
            "set state"
        )
    _refuse_unused_features(site, named="name" in values.get("algorithm", {}))
    refuse_too_wide("features", len(names), site.learnt_features)
    site.recipe.build(declared := site.block(len(names), Dice(np.zeros(1, dtype=np.uint64))))
    refuse_what_is_not_live(spec, declared)
    notes += on_the_budget(site.mixing, spec.messages, declared)
    if spec.algorithm.mixing == "none":
        return replace(site, listen=None, neighbours=())
    _check_links(site)
    return site


def _scale(options: Options, silence: Silence) -> Scale:
    reward, loss = options.reward, options.loss
    if reward and loss:
        raise InputError("loss: declare a range of rewards or of losses, not both")
    events = reward if isinstance(reward, dict) else {"": reward or loss or [0.0, 1.0]}
    for name, (low, high) in events.items():
        place = f"reward.{name}" if isinstance(reward, dict) else "reward" if reward else "loss"
        if isinstance(reward, dict):
            _name(place, name)
        if low >= high:
            raise InputError(f"{place}: give [low, high], with the low end first")
    if isinstance(reward, dict) and silence != "failure":
        raise InputError('tickets.silence: with several rewards, it must be "failure"')
    ranges = {name: (float(low), float(high)) for name, (low, high) in sorted(events.items())}
    return Scale("reward" if reward else "loss" if loss else None, ranges, silence)


def _refuse_unused_features(site: SiteFile, named: bool) -> None:
    """Only a site that names its algorithm and hides nothing may just log its contexts."""
    if not site.features or site.learnt_features:
        return
    if not named:
        raise InputError(
            f"features: the state in {site.settings.state} was learnt by {site.algorithm}, which "
            "cannot use them; remove [features], or start afresh: name the site's log in "
            "warm_start, or remove that folder"
        )
    if site.noise:
        raise InputError(
            f"features: {site.algorithm} ignores them, and its noise does not hide the arms that "
            'are chosen; remove [features], or write algorithm.name = "linear"'
        )


def _features(table: dict[str, Any]) -> Features:
    for key in table.keys() & {*fields.keys_of(Settings), *fields.keys_of(Options)}:
        if key == "arms" or not isinstance(table[key], list):
            _refuse_misplaced("features", {key: None}, [])
    return Features(table)


def _learner(values: dict[str, Any], defaults: dict[str, Any]) -> tuple[Learner, float, list[str]]:
    """The tables that a site shares with an experiment, σ₂, and notes on keys without effect."""
    own = {name: dict(fields.as_table(name, values.get(name, {}))) for name in learner.OWNERS}
    for name, table in own.items():
        _refuse_misplaced(name, table, ["name"] if name == "algorithm" else [])
    sigma2 = fields.build("algorithm", _Spectrum, own["algorithm"]).sigma2
    own["algorithm"].pop("sigma2", None)
    for dotted, value in defaults.items():
        name, _, key = dotted.partition(".")
        own.get(name, {}).setdefault(key, value)
    reader = KindReader(fields.dotted_keys(learner.OWNERS))
    return learner.read(own, reader), sigma2, reader.notes()


def refuse_what_is_not_live(spec: Learner, declared: Block, directed: bool = False) -> None:
    has = {
        can.LIVE: can.LIVE,
        f'"{spec.algorithm.mixing}" mixing': "algorithm.mixing",
        can.MASKS: spec.privacy.masked_by,
        can.LOCAL_NOISE: "privacy.noise" if spec.privacy.is_local else None,
        can.DIRECTED: "topology.directed" if directed else None,
    }
    can.refuse_clashes(has | can.of_algorithm(declared, spec.recipe.kind))


def _table(place: str, owner: type[T], table: Any) -> T:
    kind: type = owner
    known = list(fields.keys_of(kind))
    _refuse_misplaced(place, fields.as_table(place, table), known)
    fields.refuse_unknown(place, table, known)
    return fields.build(place, owner, table)


def _refuse_misplaced(place: str, table: dict[str, Any], own: list[str]) -> None:
    options = () if place == "algorithm" else fields.keys_of(Options)  # a plug-in's may be alike
    for key in table:
        if key not in own and key in ("aim", *fields.keys_of(Settings), *options):
            raise InputError(f"{place}.{key}: write this key above the first [heading]")


def _beside(path: Path | None, file: Path | str) -> Path:
    return (path.parent if path else Path.cwd()) / os.path.expanduser(file)  # noqa: PTH111


def _placed(settings: Settings, path: Path | None) -> Settings:
    def placed(file: Path | Literal[False] | None) -> Path | None:
        return _beside(path, file) if file else None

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


def _check_links(site: SiteFile) -> None:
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
