import gc
import os
import random
import signal
from contextlib import ExitStack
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

_ray_files, _ray = set(), ExitStack()


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="1,000 cases a property, and slow tests")


def pytest_configure(config):
    settings.load_profile("long" if config.getoption("--long") else "quick")


def pytest_collection_modifyitems(config, items):
    _ray_files.update(item.path for item in items if item.get_closest_marker("ray"))
    items.sort(key=lambda item: item.path not in _ray_files)  # so that the workers end together
    # In a fresh clone, the first file compiles the common kernels. Meanwhile the other worker
    # takes tests that need none, or it would compile them too.
    first = items and items[0].path
    items.sort(key=lambda item: (item.path != first, item.path.parent.name != "base"))
    if not config.getoption("--long"):
        for item in items:
            if item.get_closest_marker("long"):
                item.add_marker(pytest.mark.skip(reason="slow; `make test-long` runs it"))


def pytest_collection_finish():
    """The collector would otherwise go through every library and test again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_runtest_setup(item):
    if item.path not in _ray_files:
        _ray.close()  # even an idle Ray takes a tenth of a core


def pytest_sessionfinish():
    _ray.close()


@pytest.fixture(scope="module")
def shared_ray():
    """One real Ray on loopback. Runs in this process use it instead of starting their own."""
    import ray

    from fedftrl.coordinator.ray_session import ray_session
    from fedftrl.simulation.warm_up import warm_up
    from strategies import plan_of

    if not ray.is_initialized():
        _ray.enter_context(ray_session(None, 32, partial(warm_up, None, plan_of({}).mixing)))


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
