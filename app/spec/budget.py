"""`[messages]`: how often agents talk, and in how many bytes."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from fedftrl.agents.algorithm import Block
from fedftrl.agents.channels import Average
from fedftrl.agents.gossip.carriers.coded import safe_step
from fedftrl.agents.gossip.mixing import Mixing
from fedftrl.agents.gossip.ways import WAYS
from fedftrl.agents.wire.code import Code
from fedftrl.base.errors import InputError
from fedftrl.base.limits import Round


@dataclass(frozen=True)
class Messages:
    every: Round = 1
    bits: Literal[4, 8, 16, 32, 64] = 64
    top: Annotated[int, Ge(1), Le(10**9)] | None = None
    step: Annotated[float, Gt(0), Le(1)] | None = None


def within_budget(mixing: Mixing, messages: Messages, block: Block) -> tuple[Mixing, list[str]]:
    """The mixing under this budget, and notes on it. `block` shows the algorithm's channels."""
    mixing = replace(mixing, **vars(messages))
    if not block.channels:
        idle = messages != Messages()
        return mixing, ["[messages] has no effect, since the algorithm sends nothing"] * idle
    notes = []
    if mixing.every > block.world.rounds:
        notes.append(f"messages.every is more than the run's {block.world.rounds:,} rounds")
    if mixing.coded:
        _refuse_what_cannot_be_coded(mixing, block)
        notes += _on_the_code(mixing, block)
    elif mixing.step is not None:
        notes.append("messages.step has no effect without messages.bits or messages.top")
    return mixing, notes


def _refuse_what_cannot_be_coded(mixing: Mixing, block: Block) -> None:
    key = "messages.bits" if mixing.top is None else "messages.top"
    if mixing.network == "lossy" and mixing.one_way:
        raise InputError(
            f"{key}: a code must learn which changes were lost, and a directed graph has links "
            "that carry no answer"
        )
    if mixing.network == "lossy" and mixing.scheme == "plain":
        raise InputError(
            f"{key}: a code sends changes, and plain mixing would never make up for one that is "
            'lost or late; set algorithm.mixing = "conserving"'
        )
    if (Average, mixing.way) not in WAYS:
        raise InputError(f'{key}: "{mixing.scheme}" mixing needs whole values, not coded changes')
    for channel in block.channels:
        if (type(channel), mixing.way) not in WAYS:
            raise InputError(
                f"{key}: the algorithm mixes its {block.name_of(channel)!r} by itself, so what a "
                "code left out would never be made up for"
            )


def _on_the_code(mixing: Mixing, block: Block) -> list[str]:
    widths = [channel.value.shape[1] for channel in block.channels if isinstance(channel, Average)]
    code = Code.of(max(widths, default=1), mixing.bits, mixing.top)
    if mixing.top is not None and code.kept == code.width:
        return [
            f"messages.top cuts no average, since all {code.width:,} numbers take no more room "
            f"than {mixing.top:,} and their columns"
        ]
    if mixing.step is not None and mixing.step > (safe := safe_step(code, mixing)):
        return [f"messages.step is above the safe {safe:.3g} for this code, so gossip may diverge"]
    return []
