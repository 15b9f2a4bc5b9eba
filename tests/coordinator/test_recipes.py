"""What can be checked of `deploy/` without Slurm or Kubernetes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support import ROOT, local

NODES = ["compute-a-16-160.cluster.example.org", "compute-a-16-161.cluster.example.org"]
ISOLATED = (
    "mount -t tmpfs none /dev/shm && ip link set lo up && ip address add 10.99.0.2/24 dev lo && "
    '"$@"'
)


@pytest.fixture
def sbatch(tmp_path):
    """Runs the job with both nodes on this machine, in namespaces whose end is the job's end."""
    alone = [
        "unshare",
        "--net",
        "--pid",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-c",
        ISOLATED,
        "sh",
    ]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"], check=False).returncode:
        pytest.skip("namespaces need Linux, root and iproute2")
    job = 10_000_000 + os.getpid()

    def submit(*arguments, **programs):
        slurm = {
            "scontrol": f"echo {' '.join(NODES)}",
            "srun": 'while [ "$1" != ray ]; do shift; done; exec "$@" --num-cpus=1',
        }
        for name, text in (slurm | programs).items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / name).chmod(0o755)
        environment = {
            "PATH": f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(tmp_path),
            "FEDFTRL_HEAD_IP": "10.99.0.2",
            "SLURMD_NODENAME": NODES[0],
            "SLURM_JOB_ID": str(job),
            "SLURM_JOB_NODELIST": "compute-a-16-[160-161]",
            "SLURM_JOB_NUM_NODES": "2",
        }
        words = [*alone, "bash", ROOT / "deploy/slurm.sbatch", *arguments]
        return subprocess.run(words, env=environment, capture_output=True, text=True, check=False)

    yield submit
    shutil.rmtree(f"/tmp/fedftrl-{os.getuid()}-{job}", ignore_errors=True)


@pytest.mark.ray
@pytest.mark.long
def test_a_slurm_job_runs_on_nodes_with_long_names(sbatch, tmp_path):
    ended = sbatch("--set=rounds=20", "--set=topology.agents=2", "--out", tmp_path / "run")
    assert ended.returncode == 0, ended.stderr
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    expected = local({"rounds": 20, "topology": {"agents": 2}}).summary
    assert (summary["hosts"], summary["actions_sha256"]) == (2, expected["actions_sha256"])


def test_a_slurm_job_ends_with_the_error_of_a_node_whose_ray_fails(sbatch):
    ended = sbatch(ray='case "$*" in *--head*) echo "port in use"; exit 1;; esac; sleep 600')
    assert ended.returncode == 1
    assert f"{NODES[0]}: port in use\n" in ended.stderr
    assert "not all of compute-a-16-[160-161] joined 10.99.0.2:6379" in ended.stderr


def test_every_pod_of_the_ray_job_meets_the_restricted_security_standard():
    *_, job = yaml.safe_load_all((ROOT / "deploy/rayjob.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    for template in [job["spec"]["submitterPodTemplate"], *(group["template"] for group in groups)]:
        pod = template["spec"]
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        for container in pod["containers"]:
            assert container["securityContext"]["allowPrivilegeEscalation"] is False
            assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
