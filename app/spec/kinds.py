"""Tables in which one key picks a kind, such as an algorithm, and that kind owns further keys."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fedftrl.agents.algorithm import Algorithm
from fedftrl.base.limits import unread
from fedftrl.base.plugins import Plugin, names_a_plugin
from fedftrl.spec import fields

RESERVED = ("diameter", "mixing")
"""A plug-in may have a field named as any other common key, and that key is then its own."""


@dataclass(frozen=True)
class Selection:
    name: str
    parameters: Any
    plugin: Plugin | None = None
    typed: dict[str, Any] = field(default_factory=dict)
    """A fault's table. At first its `parameters` hold 0 for each agent given by name."""

    @property
    def reference(self) -> str:
        """The name, in a form that holds in any working folder."""
        if self.plugin is None or self.plugin.held_as:
            return self.name
        return f"{Path(self.plugin.path).absolute()}:{self.plugin.name}"

    @property
    def label(self) -> str:
        if self.plugin is None:
            return self.name
        file = "" if self.plugin.held_as else f"{Path(self.plugin.path).name}:"
        return file + self.plugin.name

    def without_own(self, table: dict[str, Any]) -> dict[str, Any]:
        own = fields.values_of(self.parameters)
        return {key: value for key, value in table.items() if key not in own}


class KindReader:
    """Another kind's keys are checked but not used, so that the kind can be swept."""

    def __init__(self, every_key: list[str]) -> None:
        self.every_key = every_key
        self.unused: dict[str, tuple[Any, str]] = {}
        """Those keys, each with its value and the kind that was chosen."""

    def read(
        self,
        selector: str,
        table: dict[str, Any],
        kinds: Mapping[str, type],
        common: type,
        plugin_base: type | None = None,
    ) -> Selection:
        """`selector` is the dotted key that picks, and `common` owns the keys of every kind."""
        place, picking = selector.split(".")
        name, plugin = table[picking], None
        if plugin_base and isinstance(name, str) and names_a_plugin(name):
            plugin = Plugin.read(name)
            owner = plugin_parameters(plugin, plugin.load(plugin_base))
        else:
            name = fields.choose(selector, name, kinds)
            owner = kinds[name]
        used = {picking, *fields.keys_of(owner), *fields.keys_of(common)}
        others = {key: other for other in kinds.values() for key in fields.keys_of(other)}
        fields.refuse_unknown(place, table, used | others.keys(), self.every_key)
        for key in [key for key in table if key not in used]:
            value = fields.checked(place, others[key], {key: table[key]})[key]
            if value != getattr(others[key], key, None):
                self.unused[f"{place}.{key}"] = value, plugin.name if plugin else name
        if plugin is None:
            return Selection(name, fields.build(place, owner, table))
        fields.checked(place, owner, table)
        with plugin.blamed("while reading its parameters"):
            return Selection(name, fields.build(place, owner, table), plugin)

    def notes(self) -> list[str]:
        return [unread(key, f" on {kind}") for key, (_, kind) in self.unused.items()]


def plugin_parameters(plugin: Plugin, kind: type[Any]) -> type:
    """The dataclass whose fields become keys, beside those that its section already has."""
    owner: type = kind.Parameters
    taken = ["name", *RESERVED] if issubclass(kind, Algorithm) else ["kind", "arms"]
    if not (isinstance(owner, type) and dataclasses.is_dataclass(owner)):
        raise plugin.fault(".Parameters must be a dataclass")
    with plugin.blamed("while reading its parameters"):
        clashes = [key for key in fields.keys_of(owner) if key in taken]
        fields.prepare(owner)
    if clashes:
        raise plugin.fault(f".Parameters cannot have a field {clashes[0]}; the spec uses that key")
    return owner
