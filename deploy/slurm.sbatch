#!/bin/bash
# One run on a Ray cluster that lasts as long as the job. With fedftrl's environment active:
#
#   sbatch [--nodes=N] deploy/slurm.sbatch [SPEC] [--set KEY=VALUE]... --out DIR
#
# The job takes whole nodes, because Ray listens on fixed ports and sizes itself to the machine.
#SBATCH --job-name=fedftrl
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=01:00:00
#SBATCH --output=fedftrl-%j.log
set -euo pipefail

for program in fedftrl ray; do
    if ! command -v "$program" >/dev/null; then
        echo "cannot find $program; activate fedftrl's environment before sbatch" >&2
        exit 2
    fi
done

# The token reaches the nodes in srun's environment, never in a command line or a file.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token SLURM_EXPORT_ENV=ALL
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1
# Otherwise each node holds the finished job for 30 s.
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0
# Ray's sockets need a local disk, and a path too short to hold a node's name.
temp_dir=/tmp/fedftrl-$UID-$SLURM_JOB_ID

# The driver must be on a node of the cluster, so this script's node is the head.
head=$SLURMD_NODENAME
head_ip=${FEDFTRL_HEAD_IP:-$(hostname -I | cut -d ' ' -f 1)}
export RAY_ADDRESS=$head_ip:${FEDFTRL_PORT:-6379}

# Slurm ends these steps with the job. `ray stop` would end every Ray of yours on the node.
started=0
start_node() {
    srun --nodes=1 --ntasks=1 --nodelist="$1" \
        ray start --block --disable-usage-stats --temp-dir="$temp_dir/$started" "${@:2}" \
        2>&1 | sed -u "s/^/$1: /" >&2 &
    started=$((started + 1))
}

start_node "$head" --head --include-dashboard=false \
    --node-ip-address="$head_ip" --port="${RAY_ADDRESS##*:}"
for node in $(scontrol show hostnames "$SLURM_JOB_NODELIST"); do
    # A worker retries until the head answers.
    if [[ $node != "$head" ]]; then start_node "$node" --address="$RAY_ADDRESS"; fi
done

# Agents spread over the nodes that have joined when the run starts, so wait for all of them.
timeout 120 python - <<'PYTHON' &
import os
import time

import ray

ray.init(logging_level="ERROR", log_to_driver=False)
while sum(node["Alive"] for node in ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(0.5)
PYTHON
# The first to end is that wait, or a node whose Ray has failed.
if ! wait -n; then
    echo "not all of $SLURM_JOB_NODELIST joined $RAY_ADDRESS; see above, and $temp_dir on each" >&2
    exit 1
fi

fedftrl run "$@" --set "engine.address=$RAY_ADDRESS"
