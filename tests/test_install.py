"""The package installs from wheels everywhere, and starts where it can write nothing."""

import json
import os
import subprocess
import sys
import tomllib

import pytest

import wheels
from support import ROOT

AGENT = """
import fedftrl
with fedftrl.Agent({"name": "a", "arms": 2}) as agent:
    agent.report(agent.choose().ticket, loss=0.3)
"""
RUN = "-m fedftrl run --set engine.kind=local --set rounds=20 --out run"


def test_the_dependencies_are_those_that_were_found_to_have_wheels():
    assert json.loads(wheels.RECORD.read_text()) == wheels.question(), "run `make wheels`"


def test_the_images_are_given_every_folder_of_the_package():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    let_in = {line.removeprefix("!") for line in lines if line.startswith("!")}
    assert {*folders["package-dir"].values(), "deploy/live/requirements.txt"} <= let_in


def read_only(*command, cwd):
    """Runs a command in a mount namespace where the package, and a home in it, are read-only."""
    mount = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    unset = ("XDG_", "NUMBA_CACHE_DIR", "MPLCONFIGDIR")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    return subprocess.run(
        ["env", "unshare", "--map-root-user", "--mount", "sh", "-c", mount, ROOT, *command],
        cwd=cwd,
        env=kept | {"HOME": str(ROOT / "tests")},
        capture_output=True,
        text=True,
    )


@pytest.mark.long
@pytest.mark.parametrize("arguments", [["-c", AGENT], RUN.split()], ids=["site", "run"])
def test_it_starts_when_installed_read_only_with_no_writable_home(tmp_path, arguments):
    if read_only("test", "!", "-w", ROOT, cwd=tmp_path).returncode:
        pytest.skip("needs a mount namespace")
    done = read_only(sys.executable, *arguments, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
