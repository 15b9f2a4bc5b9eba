"""Stores interrupted runs in `stored.tar.xz`. Run it with the release of format 3."""

import json
import shutil
import tarfile
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import fedftrl

HERE = Path(__file__).resolve().parent
STOP = 200
BASE = {
    "rounds": 300,
    "topology": {"kind": "ring", "agents": 4},
    "environment": {"kind": "bernoulli", "means": [0.7, 0.7, 0.3, 0.7, 0.7, 0.7]},
    "algorithm": {"name": "thompson"},
    "engine": {"kind": "local", "barrier_every": 50, "checkpoint_every_s": 0},
}
CASES = {
    "plain": {},
    "gaussian": {"environment": BASE["environment"] | {"kind": "gaussian"}},
    "traffic": {"requests": {"rate": 5}, "feedback": {"delay": 10}},
    "batch-noise": {"requests": {"rate": 5}, "privacy": {"epsilon": 1, "noise": "batch"}},
    "masks": {"privacy": {"masks": True}},
    "masks-drop": {"privacy": {"masks": True}, "faults": [{"kind": "drop", "probability": 0.1}]},
    "coded": {"messages": {"bits": 8, "every": 2}},
    "delay": {"faults": [{"kind": "delay", "lag": 3}, {"kind": "drop", "probability": 0.2}]},
    "members": {"faults": [{"kind": "leave", "agents": [3], "round": 120}]},
    "adaptive": {"algorithm": {"name": "adaptive"}, "requests": {"rate": 5}},
}
SWEEP = BASE | {"rounds": 20, "sweep": {"seeds": 2}}
SEARCH = BASE | {"rounds": 20, "tune": {"trials": 3, "seeds": 1}}
STUDIES = {
    "sweep": (fedftrl.sweep, SWEEP),
    "tune": (fedftrl.tune, SEARCH),
    "tuned-sweep": (fedftrl.sweep, SWEEP | SEARCH),
}


class Impatient(fedftrl.Watcher):
    def advance(self, done, total, on_best_arm):
        if done == STOP:
            raise KeyboardInterrupt

    def ended(self, done, total, failed):
        if done == 1:
            raise KeyboardInterrupt


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, keys in CASES.items():
            with suppress(KeyboardInterrupt):
                fedftrl.run(BASE | keys, f"stored/{name}", watcher=Impatient())
        for name, (call, spec) in STUDIES.items():
            with suppress(KeyboardInterrupt):
                call(spec, f"stored/{name}", jobs=1, watcher=Impatient())
        resumed = fedftrl.resume(shutil.copytree("stored/adaptive", "stored/finished"))
        Path("stored/finished/regret.png").write_bytes(b"")
        Path("stored/hash.json").write_text(json.dumps(resumed.summary["actions_sha256"]))
        for older in Path("stored").glob("*/checkpoints"):
            for path in sorted(older.iterdir())[:-1]:
                path.unlink()
        with tarfile.open(HERE / "stored.tar.xz", "w:xz") as archive:
            archive.add("stored", ".")
