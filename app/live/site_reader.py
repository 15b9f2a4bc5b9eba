"""Reads a site's file, and refuses what a site cannot run."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from annotated_types import Ge, Lt

from fedftrl.agents.algorithm import Block
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.maths.ridge import refuse_too_wide
from fedftrl.base.draws import Dice
from fedftrl.base.errors import InputError, printable, reworded, suggestion
from fedftrl.base.features import Features
from fedftrl.base.limits import MAX_NAME, MAX_NEIGHBOURS, Silence, unread
from fedftrl.base.names import name_key
from fedftrl.live import keys
from fedftrl.live.addresses import Address
from fedftrl.live.scale import Scale
from fedftrl.live.site import Neighbour, Options, Settings, SiteFile, TicketLimits
from fedftrl.spec import combinations as can
from fedftrl.spec import fields, learner
from fedftrl.spec.budget import on_the_budget
from fedftrl.spec.document import Document
from fedftrl.spec.kinds import KindReader
from fedftrl.spec.learner import AnyAlgorithm, Learner

T = TypeVar("T")
SiteLike = str | os.PathLike[str] | Mapping[str, Any]

DEFAULTS = {"algorithm.name": "thompson", "privacy.epsilon": 1.0, "privacy.noise": "batch"}
"""Where a site's differ from an experiment's."""
WITH_FEATURES = {"algorithm.name": "linear"}
_FOR_EXPERIMENTS = "topology", "environment", "engine", "rounds", "faults", "sweep", "requests"


@dataclass(frozen=True)
class _Spectrum:
    """Of the network, for FedFTRL's rates. An experiment works it out."""

    sigma2: Annotated[float, Ge(0), Lt(1)] = 0.0


@dataclass(frozen=True)
class _Listed:
    name: str
    address: str
    key: str | None = None


def read_site(source: SiteLike, kept: Mapping[str, Any] | None = None) -> SiteFile:
    document = Document.read(source)
    with reworded(f"{document.path}: " if document.path else ""):
        return _site(document.values, document.path and document.path.absolute(), kept or {})


def _site(values: dict[str, Any], path: Path | None, kept: Mapping[str, Any]) -> SiteFile:
    for key in _FOR_EXPERIMENTS:
        if key in values:
            raise InputError(
                f"{key}: this belongs in an experiment's spec, from which `fedftrl sites` "
                "writes site files"
            )
    own = [*fields.keys_of(Settings), *fields.keys_of(Options)]
    known = [*own, *learner.OWNERS, "features", "tickets", "neighbours"]
    nested = [*DEFAULTS, *(f"tickets.{key}" for key in fields.keys_of(TicketLimits))]
    fields.refuse_unknown("", values, known, nested)
    settings = _placed(fields.build("", Settings, values), path)
    arms = settings.arms
    names = tuple(map(str, range(arms)) if isinstance(arms, int) else arms)
    for number, name in enumerate(names):
        if not name.strip():
            raise InputError(f"arms.{number}: this name is empty")
    _refuse_repeats("arms", map(name_key, names), "name")
    options = fields.build("", Options, {**kept, **values})
    features = _features(fields.as_table("features", values.get("features", {})), options)
    usual = DEFAULTS | WITH_FEATURES if features else DEFAULTS
    spec, sigma2, notes = _learner(values, {**usual, **kept})
    privacy, diameter = spec.privacy, spec.algorithm.diameter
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
        (1 if diameter is None else diameter, sigma2),
        Mixing("conserving", "averaged", "lossy", **vars(replace(spec.messages, timeout=None))),
        privacy.own_noise(spec.recipe, features),
        tickets,
        kept,
        notes,
    )
    if options.control is not None and site.control is None:
        hint = suggestion(str(options.control), names, most=20)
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
    notes += [*on_the_budget(site.mixing, spec.messages, declared), *_unread_at_a_site(spec)]
    if spec.algorithm.mixing == "none":
        return replace(site, listen=None, neighbours=())
    _check_links(site)
    return site


def _unread_at_a_site(spec: Learner) -> Iterator[str]:
    given = {
        "algorithm.mixing": spec.algorithm.mixing == "plain",
        "algorithm.radius": spec.algorithm.radius != AnyAlgorithm.radius,
        "algorithm.records": spec.algorithm.records in ("flood", "tree"),
        "privacy.allow_exposed": spec.privacy.allow_exposed,
        "privacy.allow_replay": spec.privacy.allow_replay,
    }
    return (unread(key, " at a live site") for key in given if given[key])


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


def _features(table: dict[str, Any], options: Options) -> Features:
    for key in table.keys() & {*fields.keys_of(Settings), *fields.keys_of(Options)}:
        if key == "arms" or not isinstance(table[key], list):
            _refuse_misplaced("features", {key: None}, [])
    return Features(table, options.ignore or ())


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
        can.LOCAL_NOISE: "privacy.noise" if spec.privacy.added == "local" else None,
        can.DIRECTED: "topology.directed" if directed else None,
    }
    can.refuse_clashes(has | can.of_algorithm(declared, spec.recipe.kind))


def _table(place: str, owner: type[T], table: Any) -> T:
    kind: type = owner
    _refuse_misplaced(place, fields.as_table(place, table), list(fields.keys_of(kind)))
    return fields.read(place, owner, table)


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
