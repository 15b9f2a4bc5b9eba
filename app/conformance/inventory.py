"""Looks through a plug-in's object, class and module for whatever can change between rounds."""

import inspect
import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from fedftrl.agents.algorithm import Algorithm, Block
from fedftrl.agents.channels import Channel, Records
from fedftrl.base.draws import Dice
from fedftrl.conformance.players import Player
from fedftrl.environments.custom import Environment

_DEPTH = 5
_HOSTS_OWN = (Dice, Channel, Records, ModuleType, type)
_MAKES_A_GENERATOR = {"default_rng", "RandomState", "Generator", "Random", "SystemRandom"}


@dataclass(frozen=True)
class Item:
    content: object
    random: bool = False


Inventory = dict[str, Item]
"""By name, such as `self.counts` or `MyAlgorithm.table['a']`."""


def of_instance(player: Player) -> Inventory:
    """What the user's object holds beside its declared state."""
    return dict(_walk("self", player.instance, player.memory, _DEPTH))


def of_class(kind: type) -> Inventory:
    """What all instances in a process share, the global generators included."""
    shared: dict[str, object] = {
        "the global np.random": np.random.get_bit_generator(),  # type: ignore[attr-defined]
        "the global random": random.random.__self__,  # type: ignore[attr-defined]
    }
    for owner in _own_classes(kind):
        shared |= {f"{owner.__name__}.{name}": value for name, value in vars(owner).items()}
    for function in _functions(kind):
        variables = inspect.getclosurevars(function).nonlocals
        used = _names(function.__code__) & function.__globals__.keys()
        shared |= {**variables, **{name: function.__globals__[name] for name in used}}
        shared[f"a default of {function.__qualname__}"] = function.__defaults__
    shared = {name: value for name, value in shared.items() if _plain(name)}
    return {n: item for name, value in shared.items() for n, item in _walk(name, value, [], _DEPTH)}


def changed(before: Inventory, after: Inventory) -> Inventory:
    """All that differs, generators first."""
    both = before | after
    names = [name for name in both if before.get(name) != after.get(name)]
    names.sort(key=lambda name: not both[name].random)
    return {name: both[name] for name in names}


def makes_generators(kind: type) -> bool:
    return any(_names(function.__code__) & _MAKES_A_GENERATOR for function in _functions(kind))


def _plain(name: str) -> bool:
    """Whether the name is the user's, and not one that Python gives every class."""
    return not name.endswith(("__", "._abc_impl"))


def _own_classes(kind: type) -> list[type]:
    return [owner for owner in kind.__mro__ if owner not in {*Algorithm.__mro__, Environment}]


def _functions(kind: type) -> list[FunctionType]:
    """Its methods, and the functions of their own module that they call."""
    members = [member for owner in _own_classes(kind) for member in vars(owner).values()]
    unwrapped = [getattr(m, "__func__", None) or getattr(m, "fget", m) for m in members]
    found = [function for function in unwrapped if inspect.isfunction(function)]
    for function in found:
        for name in sorted(_names(function.__code__)):
            called = function.__globals__.get(name)
            near = inspect.isfunction(called) and called.__globals__ is function.__globals__
            if near and called not in found:
                found.append(called)  # type: ignore[arg-type]
    return found


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _walk(name: str, value: Any, declared: list[Any], depth: int) -> Iterator[tuple[str, Item]]:
    inside: dict[str, Any] = {}
    if isinstance(value, _HOSTS_OWN):
        return
    if isinstance(value, np.ndarray):
        if not any(np.may_share_memory(value, array) for array in declared):
            yield name, Item(repr(value.tolist()) if value.dtype == object else value.tobytes())
    elif (state := _generator_state(value)) is not None:
        yield name, Item(repr(state), random=True)
    elif isinstance(value, int | float | complex | str | bytes | np.generic | None):
        yield name, Item(repr(value))
    elif isinstance(value, set | frozenset):
        yield name, Item(frozenset(value))
    elif isinstance(value, dict):
        yield name, Item(len(value))
        inside = {f"{name}[{key!r}]": inner for key, inner in value.items()}
    elif isinstance(value, list | tuple | deque):
        yield name, Item(len(value))
        inside = {f"{name}[{place}]": inner for place, inner in enumerate(value)}
    elif isinstance(value, FunctionType):
        inside = {f"{n} in {name}": v for n, v in inspect.getclosurevars(value).nonlocals.items()}
    elif isinstance(value, Block):  # its private part is the host's
        inside = {f"{name}.{key}": inner for key, inner in vars(value).items() if key[0] != "_"}
    elif not callable(value):
        inside = {f"{name}.{key}": inner for key, inner in getattr(value, "__dict__", {}).items()}
    if depth:
        for inner_name, inner in inside.items():
            yield from _walk(inner_name, inner, declared, depth - 1)


def _generator_state(value: object) -> object:
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.BitGenerator):
        return value.state
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return value.getstate()
    return None
