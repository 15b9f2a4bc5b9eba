"""What `[messages]` comes to for one algorithm."""

from collections.abc import Iterator
from dataclasses import replace

from fedftrl.agents.algorithm import Block
from fedftrl.agents.channels import Average
from fedftrl.agents.gossip.carriers.coded import safe_step
from fedftrl.agents.gossip.mixing import Messages, Mixing
from fedftrl.agents.wire.code import Code
from fedftrl.base.limits import unread


def cuts(mixing: Mixing, block: Block) -> bool:
    """Whether `top` leaves out any of an average's numbers."""
    code = _widest_code(mixing, block)
    return code.kept < code.width


def _widest_code(mixing: Mixing, block: Block) -> Code:
    widths = [channel.value.shape[1] for channel in block.channels if isinstance(channel, Average)]
    return Code.of(max(widths, default=1), mixing.bits, mixing.top)


def on_the_budget(mixing: Mixing, messages: Messages, block: Block) -> Iterator[str]:
    """Notes. `block` shows the algorithm's channels."""
    if not block.channels or mixing.silent:
        if replace(messages, timeout=None) != Messages():
            yield unread("messages", ", since the algorithm sends nothing")
        return
    if mixing.every > block.world.rounds:
        yield f"messages.every is more than the run's {block.world.rounds:,} rounds"
    if messages.timeout and mixing.scheme not in ("exact", "clipped"):
        yield unread("messages.timeout", ' unless the mixing is "exact" or "clipped"')
    code = _widest_code(mixing, block)
    if mixing.top is not None and not cuts(mixing, block):
        yield (
            f"messages.top cuts no average, since all {code.width:,} numbers take no more room "
            f"than {mixing.top:,} and their columns"
        )
    elif mixing.step is not None and not mixing.coded:
        yield unread("messages.step", " without messages.bits or messages.top")
    elif mixing.step is not None and mixing.step > (safe := safe_step(code, mixing)):
        yield f"messages.step is above the safe {safe:.3g} for this code, so gossip may diverge"
