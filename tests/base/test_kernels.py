import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

SCRIPT = """
from fedftrl.base.kernels import {compiler}
@{compiler}
def double(x):
    return 2 * x
print(double(21), sum(double.stats.cache_hits.values()))
"""


@pytest.mark.parametrize(("writable", "hits"), [(True, "1"), (False, "0")])
@pytest.mark.parametrize("compiler", ["kernel", "threaded"])
def test_a_kernel_is_kept_on_disk_where_it_can_be_and_runs_anyway(
    tmp_path, compiler, writable, hits
):
    (tmp_path / "my.py").write_text(SCRIPT.format(compiler=compiler))
    if not writable:
        (tmp_path / "__pycache__").touch()
    homeless = os.environ | {
        "HOME": os.devnull,
        "XDG_CACHE_HOME": os.devnull,
        "NUMBA_CACHE_DIR": "",
    }
    for _ in range(1 + writable):
        said = subprocess.check_output(
            [sys.executable, tmp_path / "my.py"], env=homeless, text=True
        )
    assert said.split() == ["42", hits]


def test_an_upgrade_never_indexes_a_file_that_holds_older_code(tmp_path):
    script = SCRIPT.format(compiler="kernel")
    (tmp_path / "my.py").write_text(script)
    upgrades = f"""
import importlib, pathlib, numba, my
numba.__version__ += "1"
importlib.reload(my)
pathlib.Path("my.py").write_text({script.replace("2 * x", "30 * x")!r})
importlib.reload(my)
"""
    env = os.environ | {"NUMBA_CACHE_DIR": ""}
    said = subprocess.check_output([sys.executable, "-Bc", upgrades], cwd=tmp_path, env=env)
    assert said.split()[::2] == [b"42", b"42", b"630"]
    assert len(list(tmp_path.glob("__pycache__/*.nbc"))) == 3
