"""The stated limits, and the bounded types that parameter dataclasses are written in."""

from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

MAX_AGENTS = 100_000
MAX_AGENTS_MEASURED_EXACTLY = 20_000  # above it, D may be a bound and σ₂ an estimate
MAX_AGENTS_FLOODING = 20_000  # under the flood, each agent holds a number for every other
MAX_ARMS = 10_000
MAX_FEATURES = 1000  # the numbers in a context, with one for each category
MAX_MOMENTS = 1_000_000  # the numbers that an agent sums of its contexts, over all arms
MAX_ROUNDS = 10_000_000
MAX_EDGES = 10_000_000  # of any graph but the complete one, whose edges are not listed
MAX_LINKS_WITH_MESSAGES = 1_000_000

Probability = Annotated[float, Ge(0), Le(1)]
Positive = Annotated[float, Gt(0), Le(1e9)]
NonNegative = Annotated[float, Ge(0), Le(1e9)]
Milliseconds = Annotated[float, Ge(0), Le(600_000)]
Seed = Annotated[int, Ge(0), Le(2**63 - 1)]
Agent = Annotated[int, Ge(0)]
AgentCount = Annotated[int, Ge(1), Le(MAX_AGENTS)]
ArmCount = Annotated[int, Ge(2), Le(MAX_ARMS)]
Round = Annotated[int, Ge(1), Le(MAX_ROUNDS)]
Silence = Literal["failure", "success", "unknown"]
"""What a choice that is never reported counts as."""
