import os
import random
import signal
from functools import partial
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

# Tests run side by side, and BLAS's idle threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

_SEEDED = {
    "derandomize": True,
    "deadline": None,
    "database": None,
    "suppress_health_check": [HealthCheck.too_slow],
}
settings.register_profile("quick", max_examples=60, **_SEEDED)
settings.register_profile("long", max_examples=1000, **_SEEDED)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="1,000 cases a property, and slow tests")


def pytest_configure(config):
    settings.load_profile("long" if config.getoption("--long") else "quick")


def pytest_collection_modifyitems(config, items):
    slow_files = {item.path for item in items if item.get_closest_marker("ray")}
    items.sort(key=lambda item: item.path not in slow_files)  # so that the workers end together
    if not config.getoption("--long"):
        for item in items:
            if item.get_closest_marker("long"):
                item.add_marker(pytest.mark.skip(reason="slow; `make test-long` runs it"))


@pytest.fixture(scope="session")
def shared_ray():
    """One real Ray on loopback. Runs in this process use it instead of starting their own."""
    from fedftrl.coordinator.ray_session import ray_session
    from fedftrl.simulation.warm_up import warm_up
    from strategies import plan_of

    with ray_session(None, 32, partial(warm_up, None, plan_of({}).mixing)):
        yield


@pytest.fixture
def seeded_secrets(monkeypatch):
    """Batch noise that is the same in every run of a test, in this process only."""
    secrets = SimpleNamespace(urandom=random.Random(0).randbytes)
    monkeypatch.setattr("fedftrl.agents.privacy.batches.os", secrets)


@pytest.fixture
def cli(monkeypatch, capsys):
    """The command, in this process: `status, out, err = cli("run", …)`."""
    from fedftrl.cli import main

    def call(*arguments):
        monkeypatch.setattr("sys.argv", ["fedftrl", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield call
    for number, handler in handlers.items():
        signal.signal(number, handler)
