"""Live agents on a test clock, wired together in memory."""

import random
import resource
import socket
from collections import deque
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import pytest

import fedftrl
from fedftrl.live.journal import Events

TICK = 0.1
OPEN = {"privacy": {"epsilon": False}}
NO_WAIT = {"tickets": {"wait_s": 0}}
ADAPTIVE = OPEN | {"algorithm": {"name": "adaptive"}, "aim": "agents"}
THOMPSON = ADAPTIVE | {"algorithm": {"name": "thompson"}}
EACH_ALGORITHM = pytest.mark.parametrize("keys", [THOMPSON, ADAPTIVE], ids=["thompson", "adaptive"])
SITE = {"name": "paris", "arms": ["a", "b", "=c, d"]} | OPEN


@contextmanager
def full_disk(room=0):
    """No file can grow beyond that many bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def untaken(agent):
    """The choices and reports that wait for the next tick."""
    state = agent._worker.report_queue.state()
    return Events.of(agent._worker.site.learnt_features, state["choices"], state["reports"])


def kill(agent, clock):
    """Leave its folder as SIGKILL would."""
    clock.agents[:] = [work for work in clock.agents if work.func.__self__ is not agent._worker]
    agent._worker._store.close()


def reason(agent, ticket):
    with pytest.raises(fedftrl.TicketError) as refused:
        agent.report(ticket, 0.5)
    return refused.value.reason


def play(agent, clock, ticks, requests=1):
    for _ in range(ticks):
        for _ in range(requests):
            choice = agent.choose()
            agent.report(choice.ticket, 0.2 + 0.3 * choice.arm)
        clock.advance(TICK)


def odds(agent):
    return [arm["probability"] for arm in agent.status()["arms"]]


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in held]


def site(number, neighbours=(), arms=3, ports=None, **keys):
    def address(n):
        return f"127.0.0.1:{ports[n] if ports else 1 + n}"

    listed = [{"name": f"s{n}", "address": address(n)} for n in neighbours]
    return {
        "name": f"s{number}",
        "arms": arms,
        "listen": address(number),
        "neighbours": listed,
    } | keys


class Network:
    """A frame arrives on the tick after it is sent. `harm(sender, receiver)` may give other delays
    in ticks, one for each copy. `keys` are for every site."""

    def __init__(self, seed=0, **keys):
        self.keys = keys
        self.clock = fedftrl.ManualClock()
        self.random = random.Random(seed)
        self.agents, self.inboxes, self.flying = {}, {}, []
        self.harm = lambda sender, receiver: [0]
        self.ticks = 0

    def start(self, number, neighbours=(), **keys):
        keys.setdefault("seed", self.random.getrandbits(60))
        return self.start_from(number, site(number, neighbours, **self.keys | keys))

    def start_from(self, number, source):
        with patch("os.urandom", random.Random(0).randbytes):  # a journal gets noise at once
            agent = fedftrl.Agent(source, clock=self.clock, sockets=self.sockets)
        if noise := agent._worker.host.noise:  # so that a test's noise is seeded too
            noise.memory()["secrets"][0] = self.random.randbytes(32)
            if delays := agent._worker.host.waiting.delays:
                delays.memory()["secrets"][0] = noise.memory()["secrets"][0][::-1]
        self.agents[number] = agent
        return agent

    def start_all(self, graph, **keys):
        return [self.start(n, graph[n], **keys) for n in graph]

    def stop(self, number):
        self.agents.pop(number).close()

    def sockets(self, own, longest):
        self.inboxes[own.name] = deque()
        return _Sockets(self, own.name)

    def tick(self, seconds=TICK):
        self.ticks += 1
        flying, self.flying = self.flying, []
        for due, name, frame in flying:
            if due > self.ticks:
                self.flying.append((due, name, frame))
            elif name in self.inboxes:
                self.inboxes[name].append((frame, None))
        self.clock.advance(seconds)

    def report(self, number, ticket, loss):
        self.agents[number].report(ticket, loss)

    def play(self, ticks, means, rates=None, noise=0.05):
        """Returns each site's arms. A rate is its choices a tick."""
        chosen = {n: [] for n in self.agents}
        for _ in range(ticks):
            for n, agent in self.agents.items():
                for _ in range(int((rates[n] if rates else 1) + self.random.random())):
                    choice = agent.choose()
                    loss = means[n][choice.arm] + self.random.gauss(0, noise)
                    self.report(n, choice.ticket, min(1, max(0, loss)))
                    chosen[n].append(choice.arm)
            self.tick()
        return chosen


class _Sockets:
    def __init__(self, network, name):
        self._network, self._name = network, name

    def list(self, neighbours):
        pass

    def tend(self):
        pass

    def redial(self, name):
        pass

    def send(self, name, frame):
        network = self._network
        for delay in network.harm(self._name, name):
            network.flying.append((network.ticks + 1 + delay, name, frame))
        return True

    def receive(self, within_s):
        inbox = self._network.inboxes[self._name]
        return inbox.popleft() if inbox else None

    def close(self):
        del self._network.inboxes[self._name]


def share(arms, arm):
    return arms.count(arm) / len(arms)
