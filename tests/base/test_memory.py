import subprocess

import pytest

from fedftrl.base import system
from support import FEDFTRL


@pytest.mark.parametrize(
    ("line", "top", "limit", "use", "unlimited"),
    [
        ("0::/jobs/7", "", "memory.max", "anon", "max"),
        ("4:memory:/jobs/7", "memory", "memory.limit_in_bytes", "total_rss", str(2**63 - 4096)),
    ],
    ids=["v2", "v1"],
)
def test_a_group_above_ours_limits_us(tmp_path, monkeypatch, line, top, limit, use, unlimited):
    (tmp_path / "own").write_text(f"3:cpu:/\n{line}\n")
    for group, most in ("jobs", "5000"), ("jobs/7", unlimited):
        (folder := tmp_path / top / group).mkdir(parents=True)
        (folder / limit).write_text(f"{most}\n")
        (folder / "memory.stat").write_text(f"cache 900\n{use} 1000\n")
    monkeypatch.setattr(system, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(system, "_GROUPS", tmp_path)
    assert system.free_memory() == 4000
    assert system.shortage(4000) is None
    assert "of memory" in system.shortage(4001)


@pytest.mark.slow
def test_a_run_that_would_pass_ulimit_v_is_refused(tmp_path):
    keys = "topology.agents=25 environment.arms=5000 rounds=900 output.trace=true engine.kind=local"
    sets = [f"--set={key}" for key in keys.split()]
    limited = ["sh", "-c", 'ulimit -v 4000000 && exec "$@"', "sh", *FEDFTRL, "run", *sets]
    ended = subprocess.run(limited, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ended.returncode == 2
    assert "output.trace: the run needs about 3.7 GB of" in ended.stderr
