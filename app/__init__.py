"""Federated multi-armed bandits on Ray actors.

Names load when they are first used, so that an actor imports only what an agent needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedftrl.base import VERSION as __version__

if TYPE_CHECKING:
    from fedftrl.agents.algorithm import Algorithm as Algorithm
    from fedftrl.agents.algorithm import Block as Block
    from fedftrl.agents.algorithm import Feedback as Feedback
    from fedftrl.agents.algorithm import Requests as Requests
    from fedftrl.audits.auditing import audit as audit
    from fedftrl.base.errors import InputError as InputError
    from fedftrl.base.errors import RunError as RunError
    from fedftrl.base.ranges import Range as Range
    from fedftrl.conformance import ConformanceError as ConformanceError
    from fedftrl.conformance import check_algorithm as check_algorithm
    from fedftrl.conformance import check_environment as check_environment
    from fedftrl.coordinator.barriers import Watcher as Watcher
    from fedftrl.environments.custom import Environment as Environment
    from fedftrl.environments.custom import Site as Site
    from fedftrl.evaluation.evaluating import evaluate as evaluate
    from fedftrl.evaluation.logs import read_decisions as read_decisions
    from fedftrl.live.agent import Agent as Agent
    from fedftrl.live.agent import Choice as Choice
    from fedftrl.live.agent import ManualClock as ManualClock
    from fedftrl.live.tickets import TicketError as TicketError
    from fedftrl.loading import load as load
    from fedftrl.reports.reporting import report as report
    from fedftrl.runs.results import Result as Result
    from fedftrl.runs.running import resume as resume
    from fedftrl.runs.running import run as run
    from fedftrl.sweeps.sweeping import sweep as sweep
    from fedftrl.tuning.tuning import tune as tune


_HOMES = {
    "Agent": "live.agent",
    "Algorithm": "agents.algorithm",
    "Block": "agents.algorithm",
    "Choice": "live.agent",
    "ConformanceError": "conformance",
    "Environment": "environments.custom",
    "Feedback": "agents.algorithm",
    "InputError": "base.errors",
    "ManualClock": "live.agent",
    "Range": "base.ranges",
    "Requests": "agents.algorithm",
    "Result": "runs.results",
    "RunError": "base.errors",
    "Site": "environments.custom",
    "TicketError": "live.tickets",
    "Watcher": "coordinator.barriers",
    "audit": "audits.auditing",
    "check_algorithm": "conformance",
    "check_environment": "conformance",
    "evaluate": "evaluation.evaluating",
    "load": "loading",
    "read_decisions": "evaluation.logs",
    "report": "reports.reporting",
    "resume": "runs.running",
    "run": "runs.running",
    "sweep": "sweeps.sweeping",
    "tune": "tuning.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedftrl' has no attribute {name!r}")
    return getattr(import_module(f"fedftrl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]


__all__ = [*_HOMES, "__version__"]
