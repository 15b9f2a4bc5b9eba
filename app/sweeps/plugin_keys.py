"""Lets a plug-in's keys stand in a sweep whose other cases have never heard of them."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fedftrl.agents.algorithm import Algorithm
from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.base.errors import InputError
from fedftrl.base.plugins import Plugin, names_a_plugin
from fedftrl.environments.custom import Environment
from fedftrl.environments.kinds import KINDS
from fedftrl.spec.document import Document
from fedftrl.spec.fields import keys_of
from fedftrl.spec.kinds import plugin_parameters
from fedftrl.spec.learner import AnyAlgorithm
from fedftrl.spec.sections import AnyEnvironment
from fedftrl.sweeps.design import Design

_SECTIONS = {"algorithm": ("name", Algorithm), "environment": ("kind", Environment)}
_BUILT_IN: dict[str, list[type]] = {
    "algorithm": [AnyAlgorithm, *(algorithm.Parameters for algorithm in ALGORITHMS.values())],
    "environment": [AnyEnvironment, *KINDS.values()],
}


class PluginKeys:
    def __init__(self, design: Design) -> None:
        self._keys: dict[tuple[str, str], list[str]] = {}
        documents = (combination.document for combination in design.combinations())
        for section, name in {choice for each in documents for choice in _choices(each)}:
            with suppress(InputError):  # its own case will say what is wrong with it
                if names_a_plugin(name):
                    plugin = Plugin.read(name)
                    owner = plugin_parameters(plugin, plugin.load(_SECTIONS[section][1]))
                    self._keys[section, name] = list(keys_of(owner))

    def without_others(self, document: Document) -> tuple[Document, list[str]]:
        """The case less the keys that only other cases' plug-ins have, and a note on each."""
        values, notes = dict(document.values), []
        for section, name in _choices(document):
            theirs = {key for (at, _), keys in self._keys.items() if at == section for key in keys}
            theirs -= set(self._keys.get((section, name), ()))
            theirs -= {key for owner in _BUILT_IN[section] for key in keys_of(owner)}
            idle = [key for key in values[section] if key in theirs]
            values[section] = {k: v for k, v in values[section].items() if k not in idle}
            notes += [
                f"{section}.{k} has no effect on {Path(name).name or 'the default'}" for k in idle
            ]
        return replace(document, values=values), notes


def _choices(document: Document) -> list[tuple[str, str]]:
    return [
        (section, str(table.get(selector, "")))
        for section, (selector, _) in _SECTIONS.items()
        if isinstance(table := document.values.get(section), dict)
    ]
