"""Carries out the `lie` fault: while messages are composed, a liar's carriers hold false values."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol, runtime_checkable

from fedftrl.agents.channels import Channel
from fedftrl.agents.gossip.carrier import Carrier
from fedftrl.base.arrays import Floats
from fedftrl.topology.faults.fault import Falsifier


@runtime_checkable
class Shiftable(Protocol):
    """A carrier that can lie."""

    def shift(self, amounts: Floats) -> None:
        """Behave as if each row's value were this much higher."""


@contextmanager
def lying(
    arms: int, carried: list[tuple[Channel, Carrier]], t: int, lies: list[Falsifier]
) -> Iterator[None]:
    told = [
        (carrier, lie(t, channel.value, channel.better * (channel.value.shape[1] == arms)))
        for lie in lies
        for channel, carrier in carried
        if isinstance(carrier, Shiftable)
    ]
    for carrier, error in told:
        carrier.shift(error)
    yield
    for carrier, error in told:
        carrier.shift(-error)
