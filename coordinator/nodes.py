"""A cluster's nodes: which answer, whether they run our code, and which agents go where."""

import ipaddress
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fedftrl.base.arrays import Ints
from fedftrl.base.errors import InputError
from fedftrl.base.system import release
from fedftrl.coordinator.footprint import ACTOR_BYTES
from fedftrl.coordinator.ray_session import ray

_BUILT_IN = ("CPU", "GPU", "memory", "object_store_memory")


@dataclass(frozen=True)
class Node:
    id: str
    ip: str
    host: str
    resources: dict[str, float]

    def __str__(self) -> str:
        return f"node {self.ip} ({self.host})"

    @property
    def on_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.ip).is_loopback
        except ValueError:
            return self.ip == "localhost"

    @property
    def affinity(self) -> NodeAffinitySchedulingStrategy:
        return NodeAffinitySchedulingStrategy(self.id, soft=False)


def listed_nodes() -> list[Node]:
    nodes = [
        Node(n["NodeID"], n["NodeManagerAddress"], n["NodeManagerHostname"], n["Resources"])
        for n in ray.nodes()  # type: ignore[no-untyped-call]
        if n["Alive"]
    ]
    return sorted(nodes, key=lambda node: (node.ip, node.id))


def ask_each(nodes: list[Node], task: Callable[[], Any], patience_s: float) -> dict[str, Any]:
    """Run a task on each node. Returns the answers that came in time, by node id."""
    remote = ray.remote(num_cpus=0, max_retries=0)(task)
    asked = {remote.options(scheduling_strategy=n.affinity).remote(): n for n in nodes}
    ready, late = ray.wait(list(asked), num_returns=len(asked), timeout=patience_s)
    for reference in late:
        ray.cancel(reference)
    answers = {}
    for reference in ready:
        with suppress(RayError):
            answers[asked[reference].id] = ray.get(reference)
    return answers


def survey(nodes: list[Node], patience_s: float) -> list[Node]:
    """The nodes that answer. Ray goes on listing a dead node for a while."""

    def versions() -> tuple[str, str]:  # nested, so that it is sent by value
        import ray

        try:
            from fedftrl.base.system import release
        except ImportError as error:
            return ray.__version__, f"no working fedftrl ({error})"
        return ray.__version__, f"fedftrl {release()}"

    answers = ask_each(nodes, versions, patience_s)
    ours = f"Ray {ray.__version__}", f"fedftrl {release()}"
    answering = [node for node in nodes if node.id in answers]
    for node in answering:
        ray_version, package = answers[node.id]
        for theirs, own in zip((f"Ray {ray_version}", package), ours, strict=True):
            if theirs != own:
                raise InputError(
                    f"engine.address: {node} has {theirs}, but this machine has {own}; "
                    "install the same on every node"
                )
    return answering


def check_placement(sites: list[str], nodes: list[Node]) -> None:
    for site in sites:
        if not any(site in node.resources for node in nodes):
            offers = [f"{node} has {', '.join(_custom(node)) or 'none'}" for node in nodes[:8]]
            raise InputError(
                f"engine.placement: no node has the resource {site}; {'; '.join(offers)}"
            )


def _custom(node: Node) -> list[str]:
    return sorted(r for r in node.resources if r not in _BUILT_IN and not r.startswith("node:"))


def spread(sites: list[str | None], nodes: list[Node]) -> list[Node]:
    """A node for each block. Consecutive blocks are neighbours, so they go to one node."""
    chosen = [nodes[0]] * len(sites)
    for site in dict.fromkeys(sites):
        blocks: Ints = np.flatnonzero([own == site for own in sites])
        fitting = eligible(site, nodes)
        for node, share in zip(fitting, np.array_split(blocks, len(fitting)), strict=True):
            for block in share:
                chosen[block] = node
    return chosen


def eligible(site: str | None, nodes: list[Node]) -> list[Node]:
    """The nodes of a site. Once it has lost them all, and without one, any that take work."""
    return (
        [node for node in nodes if site in node.resources]
        or [node for node in nodes if node.resources.get("CPU")]
        or nodes
    )


def refuse_crowding(chosen: list[Node]) -> None:
    counts = Counter(node.id for node in chosen)
    for node in chosen:
        needed, offered = counts[node.id] * ACTOR_BYTES, node.resources.get("memory", np.inf)
        if needed > offered:
            raise InputError(
                f"engine.agents_per_actor: {counts[node.id]:,} actors on {node} need about "
                f"{needed / 1e9:.1f} GB of memory, and it offers {offered / 1e9:.1f} GB; raise it"
            )
