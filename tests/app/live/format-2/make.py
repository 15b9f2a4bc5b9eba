"""Made the files beside it. Run it with f30ffbc installed, and its tests/ on the path.

Each folder is what a kill left of site s0 of two, which has a tenth of the traffic.
`expected.json` is what that release made of it.
"""

import json
import shutil
import tempfile
from pathlib import Path

from live_sites import Network

ARMS = ["north", "central", "south"]
MEANS = [[0.5, 0.3, 0.7]] * 2
CASES = {"default": {}, "open": {"privacy": {"epsilon": False}}}


def files(folder):
    return {"state": Path(folder, "state"), "log": Path(folder, "decisions.csv")}


for case, keys in CASES.items():
    out, network, own = Path(__file__).with_name(case), Network(1), tempfile.mkdtemp()
    agent = network.start(0, [1], arms=ARMS, **keys, **files(own))
    network.start(1, [0], arms=ARMS, **keys)
    network.play(420, MEANS, [0.3, 3])
    spent, kept = agent.choose(), agent.choose()
    agent.report(spent.ticket, 0.25)
    shutil.copytree(own, out, ignore=shutil.ignore_patterns(".lock"))
    network.stop(0)
    again = network.start(0, [1], arms=ARMS, **keys, **files(shutil.copytree(out, f"{own}-2")))
    expected = {"keys": keys, "now": network.clock.now, "spent": spent.ticket}
    expected |= {"kept": kept._asdict(), "age": again.status()["age"]}
    expected["arms"] = again.status()["arms"]
    (out / "expected.json").write_text(json.dumps(expected) + "\n")

# A lone site with contexts. Three reports wait in its save, and two are in its journal.
out, own = Path(__file__).with_name("contexts"), tempfile.mkdtemp()
keys = {"arms": ARMS, "features": {"age": [0, 99]}}
agent = Network(1).start(0, **keys, **files(own))
choices = [agent.choose(context={"age": 10 * number}) for number in range(6)]
for number, choice in enumerate(choices[:5]):
    agent.report(choice.ticket, number / 10)
    if number == 2:
        agent._worker.save()
shutil.copytree(own, out, ignore=shutil.ignore_patterns(".lock"))
expected = {"keys": keys, "tickets": [choice.ticket for choice in choices]}
(out / "expected.json").write_text(json.dumps(expected) + "\n")
