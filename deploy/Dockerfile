# One image for the head, the workers and the driver. From the repository's root:
#   docker build -f deploy/Dockerfile -t fedftrl:local .
FROM python:3.11-slim-bookworm

# KubeRay's health probes call wget. Debian drops old versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 --user-group fedftrl \
    && install --directory --owner fedftrl --group fedftrl /runs

# No virtual environment: KubeRay may start Ray from a login shell, which resets PATH.
WORKDIR /src
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt '.[cluster]'

# With usage statistics off, Ray's head still reports that they are off, and asks cloud metadata
# addresses where it is. The dead URL stops the first, and the empty cluster config the second.
ENV HOME=/home/fedftrl \
    NUMBA_CACHE_DIR=/home/fedftrl/.cache/numba \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1
USER 1000:1000
WORKDIR /runs
RUN echo '{}' >"$HOME/ray_bootstrap_config.yaml"

# Fills numba's disk cache, or every actor would compile its kernels as it starts.
RUN fedftrl run --set engine.kind=local --set engine.measure_traffic=true --set rounds=20 --out /tmp/warm \
    && rm -r /tmp/warm

CMD ["fedftrl", "--help"]
