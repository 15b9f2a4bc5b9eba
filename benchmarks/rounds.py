"""A round of the default spec on 16 actors, beside two yardsticks.

One is a bare ZeroMQ exchange of the same bytes between 16 processes. The other is the same agents
exchanging by Ray calls, with a barrier each round. The engine's time includes its barriers. Turns
are short, because a shared machine's speed changes from one second to the next.

The bare exchange is given its best case. Its processes are forked, since those that each have their
own random address layout take a third more CPU time. And Ray is suspended during its turns, since
idle actors use a fifth of a core.
"""

import itertools
import multiprocessing
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import psutil
import zmq
from side_by_side import medians, plan_of, verdict

import fedftrl
from fedftrl.coordinator.barriers import Watcher
from fedftrl.coordinator.plan import Plan
from fedftrl.coordinator.ray_engine import RayEngine, ray_engine
from fedftrl.coordinator.ray_session import ray, ray_session
from fedftrl.simulation.rounds import Briefing, Rounds
from fedftrl.simulation.transport.lockstep import Peer, SocketTransport, Wiring
from fedftrl.simulation.warm_up import warm_up

AGENTS, ROUNDS, TURNS, LATENCY_MS = 16, 300, 20, 50


def bare_process(pipe: Connection) -> None:
    context = zmq.Context()
    context.setsockopt(zmq.SNDHWM, 0)
    context.setsockopt(zmq.RCVHWM, 0)
    pull = context.socket(zmq.PULL)
    pipe.send(pull.bind_to_random_port("tcp://127.0.0.1"))
    ports, size = pipe.recv()
    pushes = [context.socket(zmq.PUSH) for _ in ports]
    for push, port in zip(pushes, ports, strict=True):
        push.connect(f"tcp://127.0.0.1:{port}")
    padding = bytes(size - 1)
    frames, arrived = [b"\0" + padding, b"\1" + padding], [0, 0]
    while rounds := pipe.recv():
        for t in range(rounds):
            for push in pushes:
                push.send(frames[t & 1])
            while arrived[t & 1] < len(pushes):  # a neighbour may be one round ahead
                arrived[pull.recv()[0]] += 1
            arrived[t & 1] = 0
        pipe.send(None)


class Bare:
    """Make it before anything has started a thread."""

    def __init__(self) -> None:
        fork, self.pipes, self.pids = multiprocessing.get_context("fork"), [], set()
        for _ in range(AGENTS):
            near, far = fork.Pipe()
            (process := fork.Process(target=bare_process, args=(far,), daemon=True)).start()
            self.pipes.append(near)
            self.pids.add(process.pid)

    def wire(self, plan: Plan, frame_bytes: int) -> None:
        graph, ports = plan.network.graph, np.array([pipe.recv() for pipe in self.pipes])
        for agent, pipe in enumerate(self.pipes):
            pipe.send((ports[graph.neighbours[graph.owners == agent]].tolist(), frame_bytes))

    def turn(self) -> float:
        with self._alone():
            began = time.perf_counter()
            for pipe in self.pipes:
                pipe.send(ROUNDS)
            for pipe in self.pipes:
                pipe.recv()
            return (time.perf_counter() - began) / ROUNDS

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with ExitStack() as stack:
            for process in psutil.Process().children(recursive=True):
                if process.pid not in self.pids:
                    with suppress(psutil.NoSuchProcess):
                        process.suspend()
                        stack.callback(process.resume)
            yield


class Caller:
    """The product's own agent, with Ray calls in the place of its sockets."""

    def __init__(self) -> None:
        self.inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def begin(self, briefing: Briefing, everyone: list[Any]) -> None:
        links, own = briefing.links, int(briefing.agents[0]).to_bytes(8)
        assert links is not None
        peers = [
            Peer(everyone[other], np.array([other]), own, other.to_bytes(8))
            for other in links.neighbours.tolist()
        ]
        transport = SocketTransport(links, briefing.world.rounds, self, threading.Event())
        self.host = Rounds.with_messages(briefing, transport)
        assert not transport.connect(Wiring(1, 1, peers), patience_s=60)

    def play(self, t: int) -> int:
        return int(self.host.play(t, t).actions[0, 0])

    def connect(self, peers: list[Any]) -> None:
        self.peers = peers

    def send(self, frames: list[bytes]) -> None:
        for peer, frame in zip(self.peers, frames, strict=True):
            peer.deliver.remote(frame)

    def deliver(self, frame: bytes) -> None:
        self.inbox.put(frame)

    def receive(self, within_ms: int | None = None) -> bytes:
        return self.inbox.get()


def by_ray_calls(plan: Plan, rounds: int = 20) -> Iterator[float]:
    """Seconds a round, turn by turn."""
    caller = ray.remote(num_cpus=0, max_concurrency=2, enable_task_events=False)(Caller)
    callers = [caller.remote() for _ in range(AGENTS)]
    briefings = plan.briefings([np.array([agent]) for agent in range(AGENTS)])
    ray.get([c.begin.remote(b, callers) for c, b in zip(callers, briefings, strict=True)])
    ray.get([caller.play.remote(1) for caller in callers])  # connects, and loads the kernels
    for first in itertools.count(2, rounds):
        began = time.perf_counter()
        for t in range(first, first + rounds):
            ray.get([caller.play.remote(t) for caller in callers])
        yield (time.perf_counter() - began) / rounds


def ours(plan: Plan, engine: RayEngine) -> Iterator[float]:
    """Seconds a round, turn by turn, through the whole run and then again."""
    every = plan.engine.barrier_every
    while True:
        engine.start(None)
        for done in range(0, plan.world.rounds, ROUNDS):
            began = time.perf_counter()
            for barrier in range(done, done + ROUNDS, every):
                engine.play(barrier + 1, barrier + every, [])
            yield (time.perf_counter() - began) / ROUNDS


def compare(bare: Bare, stack: ExitStack) -> None:
    plans = {"ours": plan_of({}), "encrypted": plan_of({"engine": {"encrypt": True}})}
    engines, contestants = {}, {}

    def enter(name: str) -> None:
        engines[name] = stack.enter_context(ray_engine(plans[name], Watcher(), None))
        contestants[name] = partial(next, ours(plans[name], engines[name]))
        contestants[name]()

    enter("ours")
    tally = engines["ours"].accounts().tally
    frame_bytes = tally.wire_bytes // (len(tally.sent) * ROUNDS) - 2  # less ZeroMQ's own
    bare.wire(plans["ours"], frame_bytes)
    took = medians({**contestants, "bare": bare.turn}, TURNS)
    print(", ".join(f"{name} {seconds * 1e3:.2f} ms" for name, seconds in took.items()))
    verdict("  times a bare exchange", took["ours"] / took["bare"], most=5.5)

    enter("encrypted")  # only now, or its idle actors would be charged to the run above
    contestants["ours"] = partial(next, ours(plans["ours"], engines["ours"]))
    contestants["ours"]()  # afresh, so that both count the bytes of the same rounds
    took = medians(contestants, TURNS)
    print(f"  encryption: {took['encrypted'] / took['ours']:.2f} times the time")
    wire = {name: engine.accounts().tally.wire_bytes for name, engine in engines.items()}
    print(f"  encryption: {wire['encrypted'] / wire['ours']:.2f} times the bytes")

    engines["encrypted"].close()
    locations = engines["ours"].accounts().locations
    pss = max(psutil.Process(location.pid).memory_full_info().pss for location in locations)
    verdict("MB (PSS) of the largest actor", pss / 1e6, most=150)

    calls = partial(next, by_ray_calls(plans["ours"]))
    took = medians({"ours": contestants["ours"], "calls": calls}, TURNS)
    print(f"ours {took['ours'] * 1e3:.2f} ms, by Ray calls {took['calls'] * 1e3:.1f} ms")
    verdict("  times faster", took["calls"] / took["ours"], least=20)


def with_latency() -> None:
    spec = {"rounds": 500, "faults": [{"kind": "latency", "ms": LATENCY_MS}]}
    took = fedftrl.run(spec).summary["timing"]["rounds_s"] / spec["rounds"]
    verdict(f"a round over its {LATENCY_MS} ms of latency", took * 1e3 / LATENCY_MS, most=1.2)


if __name__ == "__main__":
    bare = Bare()
    warming = partial(warm_up, "fedftrl", plan_of({}).mixing)
    with ray_session(None, 2 * AGENTS, warming), ExitStack() as stack:
        compare(bare, stack)
    with_latency()
