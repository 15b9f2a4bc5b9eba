"""The public checks. Each loads a plug-in's class, and runs the replays of `trials.py` on it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

from fedftrl.agents.algorithm import Aim, Algorithm, World
from fedftrl.base.errors import InputError
from fedftrl.base.plugins import Plugin, hold
from fedftrl.conformance.players import AlgorithmPlayer, EnvironmentPlayer, Subject, TrafficPlayer
from fedftrl.conformance.trials import Trials
from fedftrl.environments.custom import Environment
from fedftrl.spec import fields
from fedftrl.spec.kinds import plugin_parameters


def check_algorithm(
    algorithm: type[Algorithm] | str,
    parameters: Mapping[str, Any] | None = None,
    *,
    agents: int = 5,
    arms: int = 4,
    rounds: int = 100,
    features: int = 0,
) -> None:
    """Check a class, or `"my_file.py:MyAlgorithm"`, with these values of its `Parameters`.

    Raises `ConformanceError` if a row reads another row, if it has randomness that is not keyed, or
    if it has state that is not declared; and `InputError` for whatever a run would refuse. A class
    with `decide` and `learn` is also tried under traffic, with contexts if there are `features`.
    """
    kind, plugin, values = _find(algorithm, Algorithm, parameters)
    world = _world(agents, arms, rounds, features)
    if not (features and kind.takes_traffic()):
        Trials(Subject(kind, plugin, values, world), AlgorithmPlayer).run()
    for aim in get_args(Aim) if kind.takes_traffic() else ():
        Trials(Subject(kind, plugin, values, replace(world, aim=aim)), TrafficPlayer).run()


def check_environment(
    environment: type[Environment] | str,
    parameters: Mapping[str, Any] | None = None,
    *,
    agents: int = 5,
    arms: int = 4,
    rounds: int = 100,
) -> None:
    """As `check_algorithm`. An environment may change its state only in `react`."""
    kind, plugin, values = _find(environment, Environment, parameters)
    world = _world(agents, kind.arms or arms, rounds)
    Trials(Subject(kind, plugin, values, world), EnvironmentPlayer).run()


def _find(
    given: type | str, base: type, parameters: Mapping[str, Any] | None
) -> tuple[Any, Plugin, dict[str, Any]]:
    if isinstance(given, str):
        plugin = Plugin.read(given)
        kind = plugin.load(base)
    elif isinstance(given, type) and issubclass(given, base):
        kind, plugin = given, Plugin.read(hold(given))
    else:
        raise InputError(
            f"{given}: give a class that extends fedftrl.{base.__name__}, or my_file.py:MyClass"
        )
    owner = plugin_parameters(plugin, kind)
    with plugin.blamed("while reading its parameters"):
        built: Any = fields.read("parameters", owner, dict(parameters or {}))
    return kind, plugin, fields.values_of(built)


def _world(agents: int, arms: int, rounds: int, features: int = 0) -> World:
    if not isinstance(features, int) or features < 0:
        raise InputError(f"features: must be a whole number, at least 0, not {features!r}")
    for name, count in {"agents": agents, "arms": arms, "rounds": rounds}.items():
        if not isinstance(count, int) or count < 2:
            raise InputError(f"{name}: must be a whole number, at least 2, not {count!r}")
    return World(agents, arms, rounds, diameter=agents // 2, sigma2=0.5, features=features)
