"""`fedftrl sites`: a file for each agent of an experiment."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import tomli_w

from fedftrl.base.errors import InputError, reworded, suggestion
from fedftrl.base.files import write_whole
from fedftrl.base.limits import MAX_NEIGHBOURS
from fedftrl.base.names import name_key
from fedftrl.environments.stochastic import numbered
from fedftrl.environments.traffic import FeedbackOptions
from fedftrl.live import keys
from fedftrl.live.addresses import Address
from fedftrl.live.site import Settings
from fedftrl.live.site_reader import DEFAULTS, WITH_FEATURES, read_site, refuse_what_is_not_live
from fedftrl.spec.document import Document
from fedftrl.spec.fields import filled
from fedftrl.spec.resolve import resolve
from fedftrl.spec.sections import parse
from fedftrl.topology.graph import Graph

MAX_SITES = 10_000


def write_sites(
    document: Document,
    out: Path,
    addresses: Iterable[str],
    own_keys: Iterable[str],
    port: int,
    note: Callable[[str], None],
) -> list[Path]:
    """`addresses` and `own_keys` are NAME=VALUE. Nothing is written unless all is in order."""
    spec = parse(document)
    if "name" not in document.values.get("algorithm", {}):
        with document.blamed():
            usual = WITH_FEATURES if spec.source.sizes().features else DEFAULTS
        default = usual["algorithm.name"]
        spec = parse(document.with_values({"algorithm.name": default}, "the default"))
        note(f"the spec names no algorithm, so the sites run {default}")
    plan = resolve(parse(spec.document.with_values({"engine": {"kind": "local"}}, ""))).plan
    graph = plan.network.graph
    with document.blamed():
        refuse_what_is_not_live(spec, plan.declared, graph.arcs is not None)
        _refuse_too_many(graph)
    if spec.privacy.epsilon is None:
        note("the sites add batch noise at ε = 1; privacy.epsilon = false turns it off")
    names = list(plan.agent_names or (f"site-{v}" for v in range(graph.size)))
    stems = _file_names(names)
    places = _places(names, _by_site("--address", addresses, names), port)
    public = {v: keys.public_key(*given) for v, given in _by_site("--key", own_keys, names).items()}
    secrets = {v: keys.new_key() for v in range(graph.size) if v not in public}
    public |= {v: keys.public_half(secret) for v, secret in secrets.items()}
    arms = list(plan.environment.arm_names)
    shape = {"diameter": plan.world.diameter, "sigma2": plan.world.sigma2}
    features = spec.recipe.kind.takes_contexts and plan.features
    tables = {
        "aim": spec.general.aim,
        "ignore": features and features.ignored,
        "algorithm": {"name": spec.learner.reference}
        | _changed(spec.learner.parameters)
        | (shape if spec.learner.name == "fedftrl" else {})
        | ({"mixing": "none"} if spec.algorithm.mixing == "none" else {}),
        "features": features and features.declared,
        "tickets": _tickets(spec.feedback),
        "messages": _changed(spec.messages, every=spec.recipe.kind.talks_every),
        "privacy": filled(spec.privacy) if spec.privacy.epsilon else _changed(spec.privacy),
    }
    files = {}
    for v, (name, place) in enumerate(zip(names, places, strict=True)):
        everywhere = Address("::" if place.is_name or ":" in place.host else "0.0.0.0", place.port)
        own = {
            "name": name,
            "arms": len(arms) if arms == numbered(len(arms)) else arms,
            "listen": str(place if place.is_loopback else everywhere),
            "key_file": f"{stems[v]}.key",
        } | {key: table for key, table in tables.items() if table}
        neighbours = [
            {"name": names[u], "address": str(places[u]), "key": public[u].hex()}
            for u in graph.neighbours[graph.starts[v] : graph.starts[v + 1]]
        ]
        with reworded(f"site {name}: "):
            read_site(own | {"neighbours": neighbours})
        blocks = [tomli_w.dumps(own), *(f"[[neighbours]]\n{tomli_w.dumps(n)}" for n in neighbours)]
        files[out / f"{stems[v]}.toml"] = "\n".join(blocks)
    key_files = {out / f"{stems[v]}.key": secret for v, secret in secrets.items()}
    if out.is_file():
        raise InputError(f"{out}: this is a file, not a folder")
    for path in *files, *key_files:
        if path.exists() or path.is_symlink():
            raise InputError(
                f"{path}: this file exists, and a site may be using it; try another --out"
            )
    for path, secret in key_files.items():
        keys.write_key(path, secret)
    for path, text in files.items():
        write_whole(path, text.encode())
    return list(files)


def _tickets(feedback: FeedbackOptions) -> dict[str, Any]:
    """A round becomes a tick. Where everything is reported, a site keeps its own default."""
    says = feedback.silence or feedback.missing or feedback.reported != "all"
    wait = {} if feedback.wait is None else {"wait_s": feedback.wait * Settings.tick_ms / 1000}
    return ({"silence": feedback.meaning_of_silence} if says else {}) | wait


def _refuse_too_many(graph: Graph) -> None:
    if graph.size > MAX_SITES or graph.degrees.max() > MAX_NEIGHBOURS:
        raise InputError(
            f"topology: there are {graph.size:,} sites with up to {graph.degrees.max():,} "
            f"neighbours; the limits are {MAX_SITES:,} and {MAX_NEIGHBOURS}"
        )


def _changed(owner: Any, **usual: Any) -> dict[str, Any]:
    usual = {key: getattr(type(owner), key, None) for key in filled(owner)} | usual
    return {key: value for key, value in filled(owner).items() if value != usual[key]}


def _file_names(names: list[str]) -> list[str]:
    stems = [re.sub(r"\W+", "-", name_key(name))[:50].strip("-") or "site" for name in names]
    return stems if len(set(stems)) == len(stems) else [f"{v}-{s}" for v, s in enumerate(stems)]


def _by_site(option: str, given: Iterable[str], names: list[str]) -> dict[int, tuple[str, str]]:
    """For each site that is named: the place to blame, and the value."""
    numbers = {name_key(name): v for v, name in enumerate(names)}
    found = {}
    for text in given:
        name, equals, value = text.rpartition("=")
        if not equals:
            raise InputError(f"{option}: write NAME=VALUE, as in {names[0]}=...")
        if name_key(name) not in numbers:
            raise InputError(f"{option}: there is no site {name}; {suggestion(name, names, 20)}")
        if numbers[name_key(name)] in found:
            raise InputError(f"{option}: {name} is given twice")
        found[numbers[name_key(name)]] = f"{option} {name}", value
    return found


def _places(names: list[str], given: dict[int, tuple[str, str]], port: int) -> list[Address]:
    places = []
    for v in range(len(names)):
        place, text = given.get(v, ("--port", f"127.0.0.1:{port + v}"))
        places.append(Address.read(place, text if re.search(r":\d+$", text) else f"{text}:{port}"))
    if len(given) < len(names) and not all(place.is_loopback for place in places):
        missing = next(name for v, name in enumerate(names) if v not in given)
        raise InputError(f"--address: {missing} has none, so other machines could not reach it")
    if len(set(places)) < len(places):
        twice = next(place for place in places if places.count(place) > 1)
        raise InputError(f"--address: two sites have {twice}; give each a port of its own")
    return places
