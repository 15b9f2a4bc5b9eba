"""What a reader sees in place of a spec's keys and values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fedftrl.spec.report import Report
from fedftrl.sweeps.naming import SELF_EXPLAINING, case_name, shown

MATH = "\ufdd0"
"""Delimits a formula, so that a $ is always text. It is a noncharacter, which no real text has."""

_KEYS = {
    "algorithm.name": "algorithm",
    "engine.deadline_ms": "deadline (ms)",
    "engine.kind": "engine",
    "environment.kind": "environment",
    "environment.noise": "noise in the losses",
    "environment.path": "data",
    "environment.seed": "environment's seed",
    "feedback.delay": "feedback delay (rounds)",
    "feedback.jitter": "feedback jitter (rounds)",
    "feedback.success_delay": "mean delay of a success (rounds)",
    "feedback.failure_delay": "mean delay of a failure (rounds)",
    "feedback.wait": "wait for a report (rounds)",
    "feedback.missing": "share of feedback missing",
    "messages.bits": "bits a number",
    "messages.every": "rounds between messages",
    "messages.top": "numbers a message",
    "privacy.epsilon": "privacy budget ε",
    "privacy.noise": "privacy noise",
    "requests.available": "share of arms available",
    "requests.rate": "requests a round",
    "topology.kind": "graph",
    "topology.path": "graph",
    "topology.probability": "chance of an edge",
    "topology.redraw_every": "rounds between new graphs",
    "topology.seed": "graph's seed",
    # A fault's keys go by its kind.
    "bandwidth.kbit_s": "bandwidth (kbit/s)",
    "crash.downtime": "downtime (rounds)",
    "crash.probability": "chance of a crash",
    "delay.jitter": "message jitter (rounds)",
    "delay.lag": "message delay (rounds)",
    "drop.burst": "length of a burst of losses",
    "drop.probability": "share of messages lost",
    "duplicate.probability": "share of messages repeated",
    "latency.ms": "latency (ms)",
    "lie.agents": "liars",
    "straggler.ms": "straggler's delay (ms)",
}
_VALUES = {
    "fedftrl": "FedFTRL",
    "fedexp3": "FedExp3",
    "gossip-ucb": "Gossip-UCB",
    "drrb": "DRRB",
    "thompson": "Thompson",
    "dislinucb": "DisLinUCB",
    "gaussian": "Gaussian",
    "bernoulli": "Bernoulli",
    "movielens": "MovieLens",
    "erdos_renyi": "Erdős–Rényi",
    "rgg": "random geometric",
}
_MIXINGS = {"auto": "federated", "none": "agents alone", "central": "one central learner"}


class Name(str):
    """A name in the spec's terms, for CSV files. Figures, the page and LaTeX show its `words`."""

    words: str


def words(text: str) -> str:
    return text.words if isinstance(text, Name) else text.replace(MATH, "")


def worded(name: str, its_words: str) -> Name:
    found = Name(name)
    found.words = its_words
    return found


@dataclass(frozen=True)
class Wording:
    """The user's labels, and else our own words."""

    options: Report = field(default_factory=Report)
    asked: set[str] = field(default_factory=set)

    def label(self, name: str, ours: str | None = None) -> Name:
        self.asked.add(name)
        if name in self.options.math:
            return worded(name, self.options.math[name].replace("$", MATH))
        return worded(name, words(self.options.labels.get(name, ours or name)))

    def key(self, key: str, spec: Mapping[str, Any]) -> Name:
        section, _, own = key.rpartition(".")
        fault = re.fullmatch(r"faults\.(\d+)", section)
        if fault and int(fault[1]) < len(faults := spec.get("faults", [])):
            section = faults[int(fault[1])].get("kind")
            own = own if f"{section}.{own}" in _KEYS else f"{section} {own}"
        plain = re.sub(r"_(ms|s)$", r" (\1)", own).replace("_", " ")
        return self.label(key, _KEYS.get(key) or _KEYS.get(f"{section}.{own}", plain))

    def value(self, key: str, value: Any) -> Name:
        name = shown(value)
        ours = _MIXINGS if key == "algorithm.mixing" else _VALUES if key in SELF_EXPLAINING else {}
        return self.label(name.rpartition(".py:")[2], ours.get(name))  # a plug-in goes by its class

    def name(self, variant: str | None, values: Mapping[str, Any], spec: Mapping[str, Any]) -> Name:
        """Such as "FedExp3, grid, agents = 25"."""
        parts = [] if variant is None else [self.label(variant).words]
        keys = {key: self.key(key, spec).words for key in values}
        for key, value in values.items():
            said = self.value(key, value).words
            if key == "faults" and not value:
                parts.append(self.label("no faults").words)
            elif key in SELF_EXPLAINING or (isinstance(value, str) and said != value):
                parts.append(said)
            elif value is not None:
                clear = list(keys.values()).count(keys[key]) == 1
                parts.append(f"{keys[key] if clear else words(key)} = {said}")
        return worded(case_name(variant, values), ", ".join(parts))
