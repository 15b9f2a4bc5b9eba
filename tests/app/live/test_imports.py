"""A live site loads little, and nothing that its image lacks."""

import re
import subprocess
import sys
from importlib.metadata import packages_distributions, requires

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support import ROOT

pytestmark = pytest.mark.slow

SIMULATED = {"coordinator", "environments", "runs", "simulation", "topology"}
HEAVY = {"aiohttp", "jinja2", "matplotlib", "networkx", "optuna", "polars", "ray", "rich", "typer"}
HIDE = """
import sys
class Hider:
    def find_spec(name, *_):
        if name in {}:
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Hider)
"""
SITE = """
import fedftrl
with fedftrl.Agent({"name": "a", "arms": ["old", "new"]}) as agent:
    agent.report(agent.choose().ticket, loss=0.3)
    agent.status()
"""
BUSY_SITE = """
import gc, fedftrl
from numba.core.dispatcher import Dispatcher
def count_kernels():
    print(sum(len(one.signatures) for one in gc.get_objects() if isinstance(one, Dispatcher)))
site = {"name": "a", "arms": 2, "features": features, "privacy": {"epsilon": 1}}
agent = fedftrl.Agent(site, clock=(clock := fedftrl.ManualClock()))
count_kernels()
for number in range(2000):
    agent.report(agent.choose(context={"age": 30} if features else None).ticket, number % 2)
    clock.advance(0.01)
count_kernels()
print(agent._worker.host.outcomes)
"""


def python(script, *arguments, without=()):
    command = [sys.executable, "-c", HIDE.format(sorted(without)) + script, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def absent_from_the_image():
    """The modules here that deploy/live/requirements.txt would not install."""
    text = (ROOT / "deploy/live/requirements.txt").read_text()
    wanted, installed = re.findall(r"^[\w-]+", text, re.MULTILINE), {"fedftrl"}
    while wanted:
        installed.add(name := canonicalize_name(wanted.pop()))
        needs = map(Requirement, requires(name) or ())
        wanted += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return {
        module
        for module, homes in packages_distributions().items()
        if installed.isdisjoint(map(canonicalize_name, homes))
    }


def test_an_agent_loads_no_simulation_and_no_heavy_library():
    done = python(SITE + "print(*sys.modules)")
    assert done.returncode == 0, done.stderr
    loaded = set(done.stdout.split())
    assert not loaded & HEAVY
    assert not loaded & {f"fedftrl.{folder}" for folder in SIMULATED}
    # Numba itself loads scipy.linalg, where SciPy is installed.
    assert not loaded & {"scipy.optimize", "scipy.sparse", "scipy.special", "scipy.stats"}
    assert sum(name.startswith("fedftrl") for name in loaded) <= 135


@pytest.mark.parametrize("features", [{}, {"age": [0, 99]}])
def test_no_kernel_loads_once_a_site_has_started(features):
    """Loading one would hold up every request."""
    done = python(f"features = {features}" + BUSY_SITE)
    assert done.returncode == 0, done.stderr
    at_the_start, at_the_end, outcomes = map(int, done.stdout.split())
    assert at_the_start == at_the_end > 0
    assert outcomes > 1000


def test_a_site_and_its_service_need_only_the_libraries_of_the_image():
    absent = absent_from_the_image()
    assert {"matplotlib", "networkx", "optuna", "polars", "ray", "scipy"} <= absent
    done = python("import fedftrl.cli, fedftrl.live.serving" + SITE, without=absent)
    assert done.returncode == 0, done.stderr


def test_a_warm_start_without_polars_names_what_is_missing(tmp_path):
    (tmp_path / "past.csv").write_text("arm,loss\nold,1\nnew,0\n")
    site = tmp_path / "site.toml"
    site.write_text('name = "a"\narms = ["old", "new"]\nwarm_start = ["past.csv"]\n')
    done = python("from fedftrl.cli import main; main()", "serve", site, without={"polars"})
    assert done.returncode == 1
    assert done.stderr.endswith("error: this needs polars, which is not installed\n")
