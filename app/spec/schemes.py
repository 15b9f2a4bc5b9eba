"""Which scheme of mixing a run uses, and why one that is asked for cannot serve."""

from typing import Literal

from fedftrl.agents.algorithm import Block
from fedftrl.agents.channels import Broadcast, Maximum, PairAverage, Sum
from fedftrl.agents.gossip.mixing import Scheme
from fedftrl.agents.gossip.ways import unserved
from fedftrl.base.errors import InputError

_REASONS: dict[type, str] = {
    Broadcast: "goes to each neighbour as it is, and is no average",
    Maximum: "takes a maximum over neighbours, and is no average",
    PairAverage: "averages pairs on random edges, which no sum over all agents can stand in for",
    Sum: 'asks for exact sums, which need mixing = "exact"',
}


def choose_scheme(
    declared: Block, asked: Literal["auto"] | Scheme, masked_by: str | None, lossy: bool
) -> Scheme:
    """`masked_by` is the key that asks for masks, if one does."""
    if masked_by and asked not in ("auto", "exact"):
        raise InputError(f'algorithm.mixing: {masked_by} needs "exact", not "{asked}"')
    scheme: Scheme = "conserving" if lossy else "plain"
    if asked != "auto":
        scheme = asked
    elif masked_by or any(isinstance(channel, Sum) for channel in declared.channels):
        scheme = "exact"
    if (channel := unserved(declared, scheme)) is not None:
        reason = _REASONS.get(type(channel), "has no way to travel under it")
        raise InputError(
            f"{masked_by or 'algorithm.mixing'}: this algorithm cannot use {scheme} mixing"
            f"{', which masks need' if masked_by else ''}: "
            f"its {declared.name_of(channel)!r} {reason}"
        )
    return scheme
