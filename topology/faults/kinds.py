"""The values of a fault's `kind`."""

from fedftrl.topology.faults.bandwidth import Bandwidth
from fedftrl.topology.faults.crash import Crash
from fedftrl.topology.faults.delay import Delay
from fedftrl.topology.faults.drop import Drop
from fedftrl.topology.faults.duplicate import Duplicate
from fedftrl.topology.faults.fault import Fault
from fedftrl.topology.faults.kill import Kill
from fedftrl.topology.faults.latency import Latency
from fedftrl.topology.faults.lie import Lie
from fedftrl.topology.faults.membership import Join, Leave
from fedftrl.topology.faults.partition import Partition
from fedftrl.topology.faults.straggler import Straggler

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
