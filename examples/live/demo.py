"""Four sites, each a process, time real requests to three mock servers and agree on one.

Alone, three of them would pick another: each has a nearer server than the one that is best for all.
"""

import multiprocessing
import signal
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import mean
from typing import Any

from rich.live import Live
from rich.table import Table

import fedftrl

SERVERS = ["north", "central", "south"]
DELAYS_MS = {
    "oslo": [10, 35, 110],
    "dublin": [20, 40, 100],
    "vienna": [90, 10, 60],
    "athens": [130, 45, 15],
}
SLOWEST_S = 0.15
AGREED, FOR_S, GIVE_UP_S = 0.95, 3, 180


class MockServer(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        server, site = self.path.strip("/").split("/")
        time.sleep(DELAYS_MS[site][SERVERS.index(server)] / 1000)
        with suppress(ConnectionError):
            self.send_response(204)
            self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


def request(agent: "fedftrl.Agent", ports: list[int]) -> None:
    """All that an application has to do."""
    choice = agent.choose()
    started = time.perf_counter()
    connection = HTTPConnection("127.0.0.1", ports[choice.arm], timeout=30)
    connection.request("GET", f"/{choice.name}/{agent.name}")
    connection.getresponse().close()
    agent.report(choice.ticket, loss=min(1, (time.perf_counter() - started) / SLOWEST_S))


def run_site(file: Path, ports: list[int], pipe: Connection) -> None:
    with suppress(EOFError, ConnectionError), fedftrl.Agent(file) as agent:
        pipe.send(agent.status())
        pipe.recv()  # all begin together
        with ThreadPoolExecutor(4) as pool:
            while True:
                for sent in [pool.submit(request, agent, ports) for _ in range(4)]:
                    sent.result()
                if pipe.poll():
                    pipe.recv()
                    pipe.send(agent.status())


def write_site_files(folder: Path) -> list[Path]:
    """A ring."""
    names = list(DELAYS_MS)
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        addresses = [f"127.0.0.1:{one.getsockname()[1]}" for one in held]
    for v, name in enumerate(names):
        text = f'name = "{name}"\narms = {SERVERS}\nlisten = "{addresses[v]}"\n'
        for u in v - 1, (v + 1) % len(names):
            text += f'[[neighbours]]\nname = "{names[u]}"\naddress = "{addresses[u]}"\n'
        (folder / f"{name}.toml").write_text(text)
    return [folder / f"{name}.toml" for name in names]


def table(statuses: list[dict[str, Any]]) -> Table:
    shown = Table("site", "requests", *SERVERS, box=None, caption_justify="left")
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


def watch(pipes: list[Connection]) -> str | None:
    """The server on which the sites come to agree."""
    statuses = [pipe.recv() for pipe in pipes]
    for pipe in pipes:
        pipe.send("begin")
    started = unsettled = time.monotonic()
    with Live(table(statuses)) as screen:
        while time.monotonic() - started < GIVE_UP_S:
            for pipe in pipes:
                pipe.send("status")
            statuses = [pipe.recv() for pipe in pipes]
            screen.update(table(statuses))
            least = [
                min(s["arms"][k]["probability"] for s in statuses) for k in range(len(SERVERS))
            ]
            if max(least) < AGREED:
                unsettled = time.monotonic()
            elif time.monotonic() - unsettled > FOR_S:
                return SERVERS[least.index(max(least))]
            time.sleep(0.2)
    return None


def main() -> None:
    print("Starting three mock servers and four sites.", flush=True)
    spawning = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        ports, pipes = [], []
        for _ in SERVERS:
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), MockServer, False))
            server.request_queue_size = 64
            server.server_bind()
            server.server_activate()
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
            ports.append(server.server_address[1])
        for file in write_site_files(Path(stack.enter_context(tempfile.TemporaryDirectory()))):
            pipe, far_end = spawning.Pipe()
            site = spawning.Process(target=run_site, args=(file, ports, far_end))
            before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # a site ends with its pipe
            site.start()
            signal.signal(signal.SIGINT, before)
            far_end.close()
            stack.callback(site.join)
            pipes.append(stack.enter_context(pipe))
        agreed = watch(pipes)
    if agreed is None:
        sys.exit(f"The sites did not agree within {GIVE_UP_S} s.")
    alone = [f"{name} {SERVERS[own.index(min(own))]}" for name, own in DELAYS_MS.items()]
    print(f"\nAll four sites choose {agreed}.\nEach one's own nearest: {', '.join(alone)}.")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
