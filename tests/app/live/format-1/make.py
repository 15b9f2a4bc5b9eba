"""Made the files beside it. Run it with d716282 installed, and its tests/ on the path.

Each folder is what a kill left of site s0 of two. `expected.json` is what that release made of it.
"""

import json
import shutil
import tempfile
from pathlib import Path

from fedftrl.live import neighbourhood
from live_sites import Network

ARMS = ["north", "central", "south"]
MEANS = [[0.1, 0.3, 0.9], [0.9, 0.3, 0.1]]
CASES = {
    "adaptive": {},
    "fedftrl": {"algorithm": {"name": "fedftrl"}},
    "adaptive-epsilon": {"privacy": {"epsilon": 3.0}},
    "fedftrl-coded": {"algorithm": {"name": "fedftrl"}, "messages": {"bits": 8}},
}


def files(folder):
    return {"state": Path(folder, "state"), "log": Path(folder, "decisions.csv")}


for case, keys in CASES.items():
    out, network, own = Path(__file__).with_name(case), Network(1), tempfile.mkdtemp()
    agent = network.start(0, [1], arms=ARMS, **keys, **files(own))
    network.start(1, [0], arms=ARMS, **keys)
    network.play(420, MEANS, [0.3, 1])
    spent, kept = agent.choose(), agent.choose()
    agent.report(spent.ticket, 0.25)
    shutil.copytree(own, out, ignore=shutil.ignore_patterns(".lock"))

    network.stop(0)
    network.flying.clear()
    nonce, neighbourhood.secrets.randbits = neighbourhood.secrets.randbits, lambda _: 6
    again = network.start(0, [1], arms=ARMS, **keys, **files(shutil.copytree(out, f"{own}-2")))
    neighbourhood.secrets.randbits = nonce
    expected = {
        "keys": keys,
        "now": network.clock.now,
        "spent": spent.ticket,
        "kept": kept._asdict(),
        "age": again.status()["age"],
        "probabilities": [arm["probability"] for arm in again.status()["arms"]],
        "values": [mass.value.tolist() for mass in again._worker.learner.masses],
        "frames": [],
    }
    for _ in range(12):
        network.play(1, MEANS, [0, 1])
        frames = {
            name: [f.hex() for _, to, f in network.flying if to == name] for name in ("s0", "s1")
        }
        expected["frames"].append(frames)
    expected["values_after"] = [mass.value.tolist() for mass in again._worker.learner.masses]
    (out / "expected.json").write_text(json.dumps(expected) + "\n")
