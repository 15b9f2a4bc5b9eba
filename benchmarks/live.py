"""A live agent beside MABWiser and Vowpal Wabbit, over HTTP, and over a million choices.

pip install mabwiser vowpalwabbit
python benchmarks/live.py
"""

import asyncio
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import aiohttp
import psutil
from mabwiser.mab import MAB, LearningPolicy
from side_by_side import medians, verdict
from vowpalwabbit import Workspace

import fedftrl

ARMS = 20
MEANS = [0.2 + 0.6 * arm / ARMS for arm in range(ARMS)]
Step = Callable[[], None]


def loss(arm: int) -> int:
    return int(random.random() < MEANS[arm])


def pair_of_sites(folder: Path) -> list[Path]:
    """Two sites with their defaults, so each keeps a journal and talks to the other."""
    first, second = free_port(), free_port()
    for name, own, other, port in ("a", first, "b", second), ("b", second, "a", first):
        (folder / f"{name}.toml").write_text(
            f'name = "{name}"\narms = {ARMS}\nlisten = "127.0.0.1:{own}"\n'
            f'[[neighbours]]\nname = "{other}"\naddress = "127.0.0.1:{port}"\n'
        )
    return [folder / "a.toml", folder / "b.toml"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as held:
        return held.getsockname()[1]


def ours(agent: fedftrl.Agent) -> Step:
    def step() -> None:
        choice = agent.choose()
        agent.report(choice.ticket, float(loss(choice.arm)))

    return step


def mabwiser(policy: object) -> Step:
    bandit = MAB(list(range(ARMS)), policy)
    bandit.fit(list(range(ARMS)), [1 - loss(arm) for arm in range(ARMS)])

    def step() -> None:
        arm = bandit.predict()
        bandit.partial_fit([arm], [1 - loss(arm)])

    return step


def vowpal_wabbit() -> Step:
    model = Workspace(f"--cb_explore {ARMS} --quiet")

    def step() -> None:
        chances = model.predict("|")
        (arm,) = random.choices(range(ARMS), chances)
        model.learn(f"{arm + 1}:{loss(arm)}:{chances[arm]} |")

    return step


def microseconds(step: Step) -> float:
    """Of the whole process's CPU time, over several ticks, so the agent's own thread counts.

    A site learns from a choice half a second after it is made. Each turn therefore starts with an
    untimed spell, so that the timed one holds as much learning as it causes.
    """
    spell(step, 0.7)
    return spell(step, 0.5)


def spell(step: Step, seconds: float) -> float:
    count, started = 0, time.process_time()
    while (spent := time.process_time() - started) < seconds:
        for _ in range(100):
            step()
        count += 100
    return 1e6 * spent / count


def in_process(agent: fedftrl.Agent) -> None:
    def timed(steps: dict[str, Step], turns: int) -> dict[str, float]:
        return medians({name: partial(microseconds, step) for name, step in steps.items()}, turns)

    # Over fewer turns, a busy machine moves the ratio of these two by a tenth.
    taken = timed({"fedftrl": ours(agent), "Vowpal Wabbit, cb_explore": vowpal_wabbit()}, 75)
    with fedftrl.Agent({"name": "alone", "arms": ARMS}) as stateless:
        others = {
            "fedftrl, state = false": ours(stateless),
            "MABWiser, epsilon-greedy": mabwiser(LearningPolicy.EpsilonGreedy()),
            "MABWiser, UCB1": mabwiser(LearningPolicy.UCB1()),
            "MABWiser, Thompson": mabwiser(LearningPolicy.ThompsonSampling()),
        }
        taken |= timed(others, 9)
    for name, each in taken.items():
        print(f"{name:28}{each:8.1f} µs a choice and report")
    fastest = min(each for name, each in taken.items() if "MABWiser" in name)
    verdict("times as fast as MABWiser's fastest", fastest / taken["fedftrl"], least=5)
    rival = taken["Vowpal Wabbit, cb_explore"]
    verdict("times as fast as Vowpal Wabbit", rival / taken["fedftrl"], least=3)


def memory(agent: fedftrl.Agent) -> None:
    step, sizes = ours(agent), []
    for _ in range(11):
        for _ in range(100_000):
            step()
            if random.random() < 0.1:
                agent.choose()
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    print("MB after each 100,000 reports:", *(f"{size:.1f}" for size in sizes))
    verdict("memory after a million more choices, over before", sizes[-1] / sizes[0], most=1.02)


async def load(url: str, clients: int, seconds: float) -> list[float]:
    """Each client sends its next request when the last is answered."""
    waits: list[float] = []

    async def post(path: str, body: object = None) -> dict:
        started = time.perf_counter()
        async with session.post(path, json=body) as response:
            answer = await response.json()
        waits.append(time.perf_counter() - started)
        return answer

    async def client() -> None:
        while time.perf_counter() < end:
            choice = await post("/choose")
            await post("/report", {"ticket": choice["ticket"], "loss": loss(choice["arm"])})

    async with aiohttp.ClientSession(url, raise_for_status=True) as session:
        end = time.perf_counter() + seconds
        await asyncio.gather(*(client() for _ in range(clients)))
    return waits


def over_http(site: Path) -> None:
    port = free_port()
    words = [sys.executable, "-m", "fedftrl", "serve", site, "--listen", f"127.0.0.1:{port}"]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(aiohttp.ClientConnectionError):
                    asyncio.run(load(f"http://127.0.0.1:{port}", 1, 0.5))
                    break
                time.sleep(0.1)
            for clients in 1, 16:
                waits = asyncio.run(load(f"http://127.0.0.1:{port}", clients, 5))
                cuts = statistics.quantiles(waits, n=100)
                print(
                    f"HTTP, {clients:2} at once: {len(waits) / 5:,.0f} requests a second, "
                    f"median {1e3 * cuts[49]:.2f} ms, 99th percentile {1e3 * cuts[98]:.2f} ms"
                )
        finally:
            server.terminate()


def main() -> None:
    with ExitStack() as stack:
        site, other = pair_of_sites(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.enter_context(fedftrl.Agent(other))
        with fedftrl.Agent(site) as agent:
            in_process(agent)
            memory(agent)
        over_http(site)


if __name__ == "__main__":
    main()
