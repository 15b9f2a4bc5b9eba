"""Runs on a cluster's head: watches the links of three agents on three nodes, and prints JSON."""

import json
import subprocess
import sys
import time
from pathlib import Path

import zmq

from fedftrl.agents.wire.sockets import Binding, Sockets
from fedftrl.coordinator.barriers import Watcher
from fedftrl.coordinator.ray_engine import ray_engine
from fedftrl.spec.document import Document
from fedftrl.spec.resolve import resolve
from fedftrl.spec.sections import parse

HEADERS = 14 + 20 + 32  # Ethernet, IPv4, and TCP with timestamps
name, folder = sys.argv[1], Path(sys.argv[2])


def carried():
    """The TCP payload that the kernel has counted into the bridge, from all three nodes."""
    listed = subprocess.check_output(["ip", "-n", f"{name}-net", "-s", "-j", "link"])
    ports = [link["stats64"]["rx"] for link in json.loads(listed) if "node" in link["ifname"]]
    return sum(port["bytes"] - HEADERS * port["packets"] for port in ports)


def is_refused(address):
    stranger = Sockets(Binding("10.77.0.10", None, encrypt=True))
    with stranger._context.socket(zmq.PUSH) as push:
        push.curve_publickey, push.curve_secretkey = stranger._keys
        push.curve_serverkey = address.public_key
        with push.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH) as refusals:
            push.connect(address.endpoint)
            refused = bool(refusals.poll(30_000))
    stranger.close()
    return refused


def watch(encrypt):
    plan = resolve(parse(Document.read(folder / "my.toml", [f"engine.encrypt={encrypt}"]))).plan
    capture = [
        "tcpdump",
        "-i",
        "br0",
        "-Z",
        "root",
        "-U",
        "--immediate-mode",
        "-w",
        folder / f"{encrypt}.pcap",
    ]
    with ray_engine(plan, Watcher(), None) as engine:
        engine.start(None)
        words = ["ip", "netns", "exec", f"{name}-net", *capture]
        with subprocess.Popen(words, stderr=subprocess.PIPE) as tcpdump:
            tcpdump.stderr.readline()
            before = carried()
            engine.play(1, plan.world.rounds, [])
            kernel = carried() - before
            time.sleep(0.2)
            tcpdump.terminate()
        accounts = engine.accounts()
        refused = accounts.encrypted and is_refused(engine._addresses[1].address)
    return {
        "kernel": kernel,
        "reported": accounts.tally.wire_bytes,
        "encrypted": accounts.encrypted,
        "refused": refused,
    }


print(json.dumps({encrypt: watch(encrypt) for encrypt in ("auto", "false")}))
