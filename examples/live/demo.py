"""Four sites, each a process, time real requests to three mock servers, and one server fails.

The sites first agree on the server that is best for all, though three of them have a nearer one.
Then it falls silent, and they leave it. Then it recovers, and they return. Nobody tells them, and
each site keeps its losses private from the others.
"""

import asyncio
import multiprocessing
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import mean
from typing import Any

from rich.live import Live
from rich.table import Table

import fedftrl

SERVERS = ["north", "central", "south"]
DELAYS_MS = {
    "oslo": [30, 60, 380],
    "dublin": [50, 70, 350],
    "vienna": [320, 20, 260],
    "athens": [380, 90, 40],
}
BEST = 1
TIMEOUT_S = 0.5
TICK_MS, REQUESTS_A_TICK = 50, 10
SHOWN_FOR_S, GIVE_UP_S = 8, 180


class MockServer(asyncio.DatagramProtocol):
    """Echoes a site's name, after the delay from that site."""

    def __init__(self, number: int) -> None:
        self.number, self.down = number, False

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def datagram_received(self, site: bytes, sender: Any) -> None:
        if not self.down:
            delay_s = DELAYS_MS[site.decode()][self.number] / 1000
            asyncio.get_running_loop().call_later(delay_s, self.transport.sendto, site, sender)


async def request(agent: "fedftrl.Agent", ports: list[int]) -> None:
    """All that an application has to do. A timeout is a loss of 1."""
    choice = agent.choose()
    started = time.perf_counter()
    with socket.socket(type=socket.SOCK_DGRAM) as link, suppress(TimeoutError):
        link.setblocking(False)
        link.sendto(agent.name.encode(), ("127.0.0.1", ports[choice.arm]))
        async with asyncio.timeout(TIMEOUT_S):
            await asyncio.get_running_loop().sock_recv(link, 100)
    agent.report(choice.ticket, loss=min(1, (time.perf_counter() - started) / TIMEOUT_S))


async def send_requests(agent: "fedftrl.Agent", ports: list[int], pipe: Connection) -> None:
    async with asyncio.TaskGroup() as requests:
        with suppress(EOFError, ConnectionError):
            while True:
                for _ in range(REQUESTS_A_TICK):
                    requests.create_task(request(agent, ports))
                if pipe.poll():
                    pipe.recv()
                    pipe.send(agent.status())
                await asyncio.sleep(TICK_MS / 1000)


def run_site(file: Path, ports: list[int], pipe: Connection) -> None:
    with suppress(EOFError, ConnectionError), fedftrl.Agent(file) as agent:
        pipe.send("ready")
        pipe.recv()  # all begin together
        asyncio.run(send_requests(agent, ports, pipe))


def write_site_files(folder: Path) -> list[Path]:
    """A ring."""
    names = list(DELAYS_MS)
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        addresses = [f"127.0.0.1:{one.getsockname()[1]}" for one in held]
    for v, name in enumerate(names):
        text = f'name = "{name}"\narms = {SERVERS}\nlisten = "{addresses[v]}"\n'
        text += f"tick_ms = {TICK_MS}\n"
        for u in v - 1, (v + 1) % len(names):
            text += f'[[neighbours]]\nname = "{names[u]}"\naddress = "{addresses[u]}"\n'
        (folder / f"{name}.toml").write_text(text)
    return [folder / f"{name}.toml" for name in names]


def table(statuses: list[dict[str, Any]], servers: list[MockServer]) -> Table:
    titles = [f"{SERVERS[s.number]} [red]is down" if s.down else SERVERS[s.number] for s in servers]
    shown = Table("site", "requests", *titles, box=None, caption_justify="left", padding=(0, 1))
    shown.caption = " Each server's delay from the site, and its chance of being chosen"
    for status in statuses:
        cells = [
            f"{delay:3} ms {'█' * round(6 * arm['probability']):6} {arm['probability']:4.0%}"
            for delay, arm in zip(DELAYS_MS[status["name"]], status["arms"], strict=True)
        ]
        shown.add_row(status["name"], f"{status['reports']:8}", *cells)
    shown.add_row(
        "mean", "", *(f"{mean(all_):3.0f} ms" for all_ in zip(*DELAYS_MS.values(), strict=True))
    )
    return shown


async def show(pipes: list[Connection], servers: list[MockServer], screen: Live) -> None:
    async def shares() -> list[float]:
        """Each site's chance of choosing the best server."""
        for pipe in pipes:
            pipe.send("status")
        statuses = [await asyncio.to_thread(pipe.recv) for pipe in pipes]
        screen.update(table(statuses, servers))
        await asyncio.sleep(0.2)
        return [status["arms"][BEST]["probability"] for status in statuses]

    async def until(holds: Callable[[float], bool], what: str) -> None:
        started = time.monotonic()
        while not all(map(holds, await shares())):
            if time.monotonic() - started > GIVE_UP_S:
                raise TimeoutError(what)
        reached = time.monotonic()
        screen.console.print(f"  All four sites {what}, after {reached - started:.1f} s.")
        while time.monotonic() - reached < SHOWN_FOR_S:
            await shares()

    best, name = servers[BEST], SERVERS[BEST]
    nearest = [f"{site} {SERVERS[own.index(min(own))]}" for site, own in DELAYS_MS.items()]
    screen.console.print(f"Nearest servers: {', '.join(nearest)}.")
    await until(lambda share: share > 0.9, f"choose {name}")
    best.down = True
    screen.console.print(f"[red]Now {name} fails.")
    await until(lambda share: share < 0.1, "have left it")
    best.down = False
    screen.console.print(f"[green]Now {name} recovers. The sites try it now and then.")
    await until(lambda share: share > 0.9, "are back on it")
    screen.console.print()


async def main() -> None:
    print("Starting three mock servers and four sites.", flush=True)
    spawning, loop = multiprocessing.get_context("spawn"), asyncio.get_running_loop()
    with ExitStack() as stack, ExitStack() as open_pipes:
        servers, ports, pipes = [MockServer(n) for n in range(len(SERVERS))], [], []
        for server in servers:
            transport, _ = await loop.create_datagram_endpoint(lambda s=server: s, ("127.0.0.1", 0))
            ports.append(transport.get_extra_info("sockname")[1])
        for file in write_site_files(Path(stack.enter_context(tempfile.TemporaryDirectory()))):
            pipe, far_end = spawning.Pipe()
            site = spawning.Process(target=run_site, args=(file, ports, far_end))
            before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # a site ends with its pipe
            site.start()
            signal.signal(signal.SIGINT, before)
            far_end.close()
            stack.callback(site.join)
            pipes.append(open_pipes.enter_context(pipe))
        for pipe in pipes:
            await asyncio.to_thread(pipe.recv)
        for pipe in pipes:
            pipe.send("begin")
        with Live() as screen:
            await show(pipes, servers, screen)


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except TimeoutError as what:
        sys.exit(f"After {GIVE_UP_S} s, not all sites {what}.")
    except KeyboardInterrupt:
        pass
