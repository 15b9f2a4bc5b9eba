"""A site's settings, once they are checked. docs/site-file.md describes the keys."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Gt, Le, Len, Lt

from fedftrl.agents.algorithm import Aim, Block, World
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.host import Noise
from fedftrl.agents.recipe import Recipe
from fedftrl.base.draws import Dice
from fedftrl.base.features import Features
from fedftrl.base.limits import MAX_ARMS, ArmCount, Seed, Silence
from fedftrl.base.names import name_key
from fedftrl.live.addresses import Address
from fedftrl.live.scale import Scale

_PROTOCOL = 3
"""Raised whenever the numbers that sites send come to mean something else."""
_Seconds = Annotated[float, Gt(0), Le(1e9)]
_Range = Annotated[list[Annotated[float, Ge(-1e15), Le(1e15)]], Len(2, 2)]
_MOST_EVENTS = 16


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

    aim: Aim = "requests"
    reward: _Range | Annotated[dict[str, _Range], Len(1, _MOST_EVENTS)] | None = None
    loss: _Range | None = None
    control: str | Annotated[int, Ge(0)] | None = None
    holdout: Annotated[float, Ge(0), Lt(1)] = 0.0
    salt: str | None = None
    warm_start: Path | Annotated[list[str], Len(1)] | None = None
    ignore: Annotated[list[str], Len(1)] | None = None


@dataclass(frozen=True)
class TicketLimits:
    expire_s: _Seconds = 7 * 86_400.0
    pending: Annotated[int, Ge(1), Le(10**8)] = 10_000_000
    wait_s: Annotated[float, Ge(0), Le(1e9)] | None = None
    silence: Silence | None = None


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
            "aim": self.options.aim,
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
        world = World(*sizes, aim=self.options.aim, features=self.learnt_features)
        wait_s = self.tickets.wait_s
        wait = None if wait_s is None else 1000 * wait_s / self.settings.tick_ms
        world = replace(world, live=True, silence=self.scale.silent_loss, wait=wait)
        return Block(world, np.zeros(1, dtype=np.int64), dice)
