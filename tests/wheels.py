"""`make wheels`: resolves the dependencies from wheels alone, for each platform.

That needs a package index, which tests may not reach. So a success is written to `wheels.json`, and
a test fails when the dependencies are no longer the ones recorded there.
"""

import hashlib
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
RECORD = ROOT / "tests/wheels.json"
OLDEST_MACOS = "12.0"
PYTHONS = ["3.11", "3.12", "3.13"]
PLATFORMS = [
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
]


def question():
    """All that the project puts into a resolution."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return {
        "platforms": PLATFORMS,
        "oldest macOS": OLDEST_MACOS,
        "pythons": PYTHONS,
        "dependencies": project["dependencies"],
        "extras": project["optional-dependencies"],
        "constraints": hashlib.sha256((ROOT / "constraints.txt").read_text().encode()).hexdigest(),
    }


def resolves(platform, python):
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--all-extras"]
    command += ["--quiet", "--constraint=constraints.txt", "--only-binary=:all:"]
    command += [f"--python={sys.executable}", f"--python-version={python}"]
    done = subprocess.run(
        [*command, f"--python-platform={platform}"],
        cwd=ROOT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS},
        stdout=subprocess.DEVNULL,
    )
    print(f"{platform}, Python {python}: {'FAILED' if done.returncode else 'ok'}", flush=True)
    return done.returncode == 0


if __name__ == "__main__":
    results = [resolves(platform, python) for platform in PLATFORMS for python in PYTHONS]
    if not all(results):
        sys.exit(1)
    RECORD.write_text(json.dumps(question(), indent=2) + "\n")
