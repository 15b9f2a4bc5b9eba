"""A maximum under a code. It is never rounded, since what is too large could not be taken back.

A link carries only the columns that have grown since its far end last heard, each as its number
and a float64.
"""

import numpy as np

from fedftrl.agents.channels import Channel
from fedftrl.agents.gossip.carrier import CarrierContext
from fedftrl.agents.wire.code import column_bytes
from fedftrl.agents.wire.parts import Part
from fedftrl.base.arrays import Bools
from fedftrl.base.packing import Memory


class CodedMaximum:
    def __init__(self, channel: Channel, context: CarrierContext) -> None:
        links, width = len(context.links), channel.value.shape[1]
        self._channel = channel
        self._usable = context.usable
        self._rows = context.links.rows
        entry = np.dtype([("column", f"<u{column_bytes(width)}"), ("value", "<f8")])
        self.part = Part.by_link(links, entry.itemsize * width, np.uint8, varying=True)
        self._said, self._heard = self.part.said.view(entry), self.part.heard.view(entry)
        self._shown = channel.value.copy()
        """Each row as it stood when it last spoke."""
        self._grew_in = np.zeros(channel.value.shape, dtype=np.int64)
        self._reliable = not context.mixing.acknowledges
        self._delivered = (
            np.zeros(links, dtype=np.int64) if self._reliable else context.receipts.acknowledged
        )

    def compose(self, t: int, speaking: Bools) -> None:
        channel, part, rows = self._channel, self.part, self._rows
        assert part.sizes is not None
        grew = (channel.value != self._shown) & (channel.open & speaking)[:, None]
        self._shown[grew], self._grew_in[grew] = channel.value[grew], t
        lacking = (self._grew_in[rows] > self._delivered[:, None]) & speaking[rows, None]
        links, columns = lacking.nonzero()
        places = np.arange(len(links)) - np.searchsorted(links, links)
        self._said["column"][links, places] = columns
        self._said["value"][links, places] = self._shown[rows[links], columns]
        part.sizes[:] = self._said.itemsize * np.bincount(links, minlength=len(rows))
        np.greater(part.sizes, 0, out=part.speaks)
        if self._reliable:
            self._delivered[part.speaks & self._usable] = t
        else:  # the far end repeats itself until it is answered
            part.speaks |= channel.open[rows]

    def finish(self, t: int, up: Bools) -> None:
        channel, part, width = self._channel, self.part, self._heard.shape[1]
        counts = np.where(part.fresh, part.heard_sizes // self._heard.itemsize, 0)
        links, places = (np.arange(width) < counts[:, None]).nonzero()
        columns, values = (self._heard[field][links, places] for field in ("column", "value"))
        sound = (columns < width) & np.isfinite(values)
        np.maximum.at(channel.value, (self._rows[links[sound]], columns[sound]), values[sound])
        np.maximum(channel.value, channel.pending, out=channel.value)
        channel.pending.fill(channel.neutral)

    def memory(self) -> Memory:
        links = {"delivered": self._delivered, "newest": self.part.sent_in}
        return {"shown": self._shown, "grew_in": self._grew_in} | links
