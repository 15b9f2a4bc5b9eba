"""Two live sites as Ray actors. Any task or replica that holds a handle can choose and report."""

import socket
import time

import fedftrl
from fedftrl.coordinator.ray_session import ray, ray_session

LOSSES = {
    "paris": {"north": 0.1, "central": 0.3, "south": 0.9},
    "rome": {"north": 0.9, "central": 0.3, "south": 0.1},
}


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as held:
        return f"127.0.0.1:{held.getsockname()[1]}"


def main() -> None:
    addresses = {name: free_address() for name in LOSSES}
    agents = {
        name: ray.remote(fedftrl.Agent).remote(  # or .remote("/etc/fedftrl/paris.toml")
            {
                "name": name,
                "arms": list(LOSSES[name]),
                "tick_ms": 20,
                "privacy": {"epsilon": False},  # actors of one program trust each other
                "listen": addresses[name],
                "neighbours": [
                    {"name": n, "address": a} for n, a in addresses.items() if n != name
                ],
            }
        )
        for name in LOSSES
    }
    for requests in range(5000):
        for name, agent in agents.items():
            choice = ray.get(agent.choose.remote())
            ray.get(agent.report.remote(choice.ticket, loss=LOSSES[name][choice.name]))
        statuses = ray.get([agent.status.remote() for agent in agents.values()])
        favourites = [
            max(status["arms"], key=lambda arm: arm["probability"]) for status in statuses
        ]
        if requests >= 100 and all(
            arm["name"] == favourites[0]["name"] and arm["probability"] > 0.9 for arm in favourites
        ):
            break
        time.sleep(0.01)
    for name, arm in zip(agents, favourites, strict=True):
        print(f"{name} chooses {arm['name']} with probability {arm['probability']:.2f}")
    ray.get([agent.close.remote() for agent in agents.values()])


if __name__ == "__main__":
    with ray_session(None):  # a private Ray on loopback, unless one is running already
        main()
