"""Stores what `specs.toml` lists in `stored.tar.xz`. Run it with the release of format 2."""

import json
import shutil
import tarfile
import tempfile
import tomllib
from contextlib import chdir, suppress
from pathlib import Path

import fedftrl

HERE = Path(__file__).resolve().parent


class Impatient(fedftrl.Watcher):
    def advance(self, done, total, on_best_arm):
        if done == 40:
            raise KeyboardInterrupt

    def ended(self, done, total, failed):
        if done == 1:
            raise KeyboardInterrupt


def specs(*groups):
    listed = tomllib.loads((HERE / "specs.toml").read_text())
    base = listed["base"]
    return {
        name: base | own | {key: base[key] | own[key] for key in base.keys() & own.keys()}
        for group in groups
        for name, own in listed[group].items()
    }


def make():
    hashes, every = {}, specs("same", "changed", "mended")
    for name, spec in every.items():
        with suppress(KeyboardInterrupt):
            fedftrl.run(spec, f"stored/{name}", watcher=Impatient())
        resumed = fedftrl.resume(shutil.copytree(f"stored/{name}", name))
        hashes[name] = resumed.summary["actions_sha256"]
    fedftrl.report(shutil.copytree("drop", "stored/finished"))
    for picture in Path("stored/finished/figures").iterdir():
        picture.write_bytes(b"")
    page = Path("stored/finished/report.html")
    page.write_text("".join(line for line in page.open() if "base64" not in line))
    swept = {"seeds": 2, "algorithm.name": ["fedftrl", "adaptive"]}
    sweep = every["idle-fault"] | {"environment": every["unread-file"]["environment"]}
    results = fedftrl.sweep(sweep | {"sweep": swept}, "stored/sweep", jobs=1)
    hashes["sweep"] = results["actions_sha256"].to_list()
    with suppress(KeyboardInterrupt):
        fedftrl.sweep(sweep | {"sweep": swept}, "stored/begun-sweep", jobs=1, watcher=Impatient())
    (HERE / "hashes.json").write_text(json.dumps(hashes, indent=1) + "\n")
    with tarfile.open(HERE / "stored.tar.xz", "w:xz") as archive:
        archive.add("stored", ".")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make()
