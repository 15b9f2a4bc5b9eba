"""A round of the default spec on 16 actors, beside two yardsticks.

One is a bare ZeroMQ exchange of the same bytes between 16 processes. The other is the same agents
exchanging by Ray calls, with a barrier each round. The engine's time includes its barriers. Turns
are short, because a shared machine's speed changes from one second to the next.
"""

import itertools
import multiprocessing
import queue
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import psutil
import zmq
from side_by_side import medians, plan_of, verdict

import fedftrl
from fedftrl.agents.host import Briefing, Host
from fedftrl.agents.wire.messages import Message, MessageCodec, encode_frame
from fedftrl.coordinator.barriers import Watcher
from fedftrl.coordinator.plan import Plan
from fedftrl.coordinator.ray_engine import RayEngine, ray_engine
from fedftrl.coordinator.ray_session import ray, ray_session

ROUNDS, TURNS, LATENCY_MS = 300, 20, 50


def bare_process(pipe: Connection) -> None:
    context = zmq.Context()
    context.setsockopt(zmq.SNDHWM, 0)
    context.setsockopt(zmq.RCVHWM, 0)
    pull = context.socket(zmq.PULL)
    pipe.send(pull.bind_to_random_port("tcp://127.0.0.1"))
    pushes = []
    for port in pipe.recv():
        pushes.append(context.socket(zmq.PUSH))
        pushes[-1].connect(f"tcp://127.0.0.1:{port}")
    message = MessageCodec(2, floods=True).encode((5, 1000, 0, bytes(8 * 20), b""))
    padding = bytes(len(encode_frame(2**31, 1, 1000, bytes(8), [message])) - 1)
    frames, arrived = [b"\0" + padding, b"\1" + padding], [0, 0]
    while rounds := pipe.recv():
        for t in range(rounds):
            for push in pushes:
                push.send(frames[t & 1])
            while arrived[t & 1] < len(pushes):  # a neighbour may be one round ahead
                arrived[pull.recv()[0]] += 1
            arrived[t & 1] = 0
        pipe.send(None)


def start_bare(plan: Plan, stack: ExitStack) -> list[Connection]:
    spawn, graph, pipes = multiprocessing.get_context("spawn"), plan.network.graph, []
    for _ in range(graph.size):
        near, far = spawn.Pipe()
        spawn.Process(target=bare_process, args=(far,), daemon=True).start()
        stack.callback(near.send, 0)
        pipes.append(near)
    ports = np.array([pipe.recv() for pipe in pipes])
    for agent, pipe in enumerate(pipes):
        pipe.send(ports[graph.neighbours[graph.owners == agent]].tolist())
    return pipes


def bare(pipes: list[Connection]) -> float:
    began = time.perf_counter()
    for pipe in pipes:
        pipe.send(ROUNDS)
    for pipe in pipes:
        pipe.recv()
    return (time.perf_counter() - began) / ROUNDS


class Caller:
    """The product's own agent, with Ray calls for its transport."""

    def begin(self, briefing: Briefing, everyone: list[Any]) -> None:
        assert briefing.links is not None
        self.agent, self.neighbours = int(briefing.agents[0]), briefing.links.neighbours.tolist()
        self.everyone = everyone
        self.boxes: dict[int, queue.SimpleQueue[Message]] = defaultdict(queue.SimpleQueue)
        self.boxes.update({neighbour: queue.SimpleQueue() for neighbour in self.neighbours})
        self.host = Host.with_messages(briefing, self)

    def play(self, t: int) -> int:
        return int(self.host.play(t, t).actions[0, 0])

    def deliver(self, sender: int, message: Message) -> None:
        self.boxes[sender].put(message)

    def carry(self, t: int, fate: object, outgoing: list[Message]) -> list[Message]:
        for neighbour, message in zip(self.neighbours, outgoing, strict=True):
            self.everyone[neighbour].deliver.remote(self.agent, message)
        return [self.boxes[neighbour].get() for neighbour in self.neighbours]

    def overdue(self, wait: bool) -> list[Any]:
        return []


def by_ray_calls(plan: Plan, rounds: int = 20) -> Iterator[float]:
    """Seconds a round, turn by turn."""
    caller = ray.remote(num_cpus=0, max_concurrency=2, enable_task_events=False)(Caller)
    callers = [caller.remote() for _ in range(16)]
    briefings = plan.briefings([np.array([agent]) for agent in range(16)])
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


def compare(stack: ExitStack) -> None:
    plans = {"ours": plan_of({}), "encrypted": plan_of({"engine": {"encrypt": True}})}
    engines = {
        k: stack.enter_context(ray_engine(plan, Watcher(), None)) for k, plan in plans.items()
    }
    contestants = {name: partial(next, ours(plans[name], engines[name])) for name in plans}
    took = medians({**contestants, "bare": partial(bare, start_bare(plans["ours"], stack))}, TURNS)
    print(", ".join(f"{name} {seconds * 1e3:.2f} ms" for name, seconds in took.items()))
    verdict("  times a bare exchange", took["ours"] / took["bare"], most=1.5)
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
    with ray_session(None, actors=32), ExitStack() as stack:
        compare(stack)
    with_latency()
