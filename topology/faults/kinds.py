"""The values of a fault's `kind`."""

from fedftrl.topology.faults.crash import Crash, Kill
from fedftrl.topology.faults.drop import Delay, Drop, Duplicate
from fedftrl.topology.faults.fault import Fault
from fedftrl.topology.faults.latency import Bandwidth, Latency, Straggler
from fedftrl.topology.faults.lie import Lie
from fedftrl.topology.faults.membership import Join, Leave
from fedftrl.topology.faults.partition import Partition

KINDS: dict[str, type[Fault]] = {
    "drop": Drop,
    "delay": Delay,
    "duplicate": Duplicate,
    "partition": Partition,
    "crash": Crash,
    "join": Join,
    "leave": Leave,
    "lie": Lie,
    "latency": Latency,
    "bandwidth": Bandwidth,
    "straggler": Straggler,
    "kill": Kill,
}
