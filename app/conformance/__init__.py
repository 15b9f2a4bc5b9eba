"""Checks, for users' own tests, that a plug-in keeps the rules on which the engines rely."""

from fedftrl.conformance.checks import check_algorithm, check_environment
from fedftrl.conformance.players import ConformanceError

__all__ = ["ConformanceError", "check_algorithm", "check_environment"]
