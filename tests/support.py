"""What tests in several folders share."""

import subprocess
import sys
from pathlib import Path

import pytest

import fedftrl
from fedftrl.environments.traffic import Arrivals

ROOT = Path(__file__).resolve().parent.parent
FEDFTRL = [sys.executable, "-m", "fedftrl"]


def shared(relative):
    """A reference or public data file from beside the checkout. Skips the test without it."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs {relative}, which is not distributed with the project")
    return path


def on(kind, spec, **engine):
    """The spec, for another engine or with other engine keys."""
    return spec | {"engine": spec.get("engine", {}) | {"kind": kind} | engine}


def local(spec, out=None, **engine):
    return fedftrl.run(on("local", spec, **engine), out)


def command(*arguments, **options):
    """The real command, in a process of its own."""
    words = [*FEDFTRL, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)


def pulled(stream, t, arms):
    """The losses of one pull by each of a stream's agents."""
    return stream.observe(t, arms, Arrivals.one_each(t, len(arms)))
