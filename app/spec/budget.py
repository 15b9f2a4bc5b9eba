"""`[messages]`: how often agents talk, and in how many bytes."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from fedftrl.agents.algorithm import Block
from fedftrl.agents.channels import Average
from fedftrl.agents.gossip.carriers.coded import safe_step
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.wire.code import Code
from fedftrl.base.limits import Round


@dataclass(frozen=True)
class Messages:
    every: Round = 1
    bits: Literal[4, 8, 16, 32, 64] = 64
    top: Annotated[int, Ge(1), Le(10**9)] | None = None
    step: Annotated[float, Gt(0), Le(1)] | None = None
    timeout: Round | Literal[False] | None = None
    """None: as the graph and the faults need."""


def cuts(mixing: Mixing, block: Block) -> bool:
    """Whether `top` leaves out any of an average's numbers."""
    code = _widest_code(mixing, block)
    return code.kept < code.width


def _widest_code(mixing: Mixing, block: Block) -> Code:
    widths = [channel.value.shape[1] for channel in block.channels if isinstance(channel, Average)]
    return Code.of(max(widths, default=1), mixing.bits, mixing.top)


def on_the_budget(mixing: Mixing, messages: Messages, block: Block) -> list[str]:
    """Notes. `block` shows the algorithm's channels."""
    if not block.channels or mixing.silent:
        idle = replace(messages, timeout=None) != Messages()
        return ["[messages] has no effect, since the algorithm sends nothing"] * idle
    notes = []
    if mixing.every > block.world.rounds:
        notes.append(f"messages.every is more than the run's {block.world.rounds:,} rounds")
    if messages.timeout and mixing.scheme not in ("exact", "clipped"):
        notes.append('messages.timeout has no effect unless the mixing is "exact" or "clipped"')
    if mixing.coded:
        notes += _on_the_code(mixing, block)
    elif mixing.step is not None:
        notes.append("messages.step has no effect without messages.bits or messages.top")
    return notes


def _on_the_code(mixing: Mixing, block: Block) -> list[str]:
    code = _widest_code(mixing, block)
    if mixing.top is not None and not cuts(mixing, block):
        return [
            f"messages.top cuts no average, since all {code.width:,} numbers take no more room "
            f"than {mixing.top:,} and their columns"
        ]
    if mixing.step is not None and mixing.step > (safe := safe_step(code, mixing)):
        return [f"messages.step is above the safe {safe:.3g} for this code, so gossip may diverge"]
    return []
