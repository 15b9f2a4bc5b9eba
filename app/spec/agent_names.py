"""Agents given by name, in any key of a fault whose type holds `Agents`."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

from fedftrl.base.errors import InputError, reworded, shown, suggestion
from fedftrl.base.limits import Agents
from fedftrl.base.names import name_key
from fedftrl.spec.fields import keys_of


def with_numbers(
    place: str, kind: type, table: dict[str, Any], number_of: Callable[[str], int]
) -> dict[str, Any]:
    """The table, with each agent's name replaced."""

    def numbered(key: str, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        with reworded(f"{place}.{key}: " if key else ""):
            return [number_of(v) if isinstance(v, str) else numbered("", v) for v in value]

    keys = [key for key, hint in keys_of(kind).items() if key in table and _holds_agents(hint)]
    return table | {key: numbered(key, table[key]) for key in keys}


def _holds_agents(hint: Any) -> bool:
    return hint == Agents or any(map(_holds_agents, get_args(hint)))


class AgentNames:
    """An agent answers to its node's name, and to its name in the environment's data."""

    def __init__(self, *namings: Sequence[str] | None) -> None:
        self._agents: dict[str, set[int]] = {}
        for names in namings:
            for agent, name in enumerate(names or ()):
                self._agents.setdefault(name_key(name), set()).add(agent)

    def number_of(self, name: str) -> int:
        found = sorted(self._agents.get(name_key(name), ()))
        if len(found) > 1:
            raise InputError(f"{shown(name)} may be agent {found[0]} or {found[1]}; give a number")
        if found:
            return found[0]
        hint = "these agents have no names, so give numbers, without quotes"
        if self._agents:
            hint = suggestion(name, self._agents, most=12)
        raise InputError(f"there is no agent {shown(name)}; {hint}")
