# A live site and no more: it cannot run experiments. From the repository's root:
#   docker build -f deploy/live/Dockerfile -t fedftrl-site:local .
FROM python:3.11-slim-bookworm

RUN useradd --create-home --uid 1000 --user-group fedftrl \
    && install --directory --owner fedftrl --group fedftrl /state

# Further libraries. A warm start reads tables, and needs `--build-arg EXTRA=polars`.
ARG EXTRA=""
WORKDIR /src
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt --requirement deploy/live/requirements.txt $EXTRA \
    && pip install --no-cache-dir --no-deps .

ENV HOME=/home/fedftrl \
    NUMBA_CACHE_DIR=/home/fedftrl/.cache/numba
USER 1000:1000
WORKDIR /state

# Fills numba's disk cache, or every site would compile its kernels as it starts.
RUN python -c "import fedftrl; fedftrl.Agent({'name': 'warm', 'arms': 2, 'listen': '127.0.0.1:7400'}).close()"

CMD ["fedftrl", "serve", "--help"]
