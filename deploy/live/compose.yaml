# Three live sites, which answer HTTP on 127.0.0.1:8400, 8401 and 8402.
#
#   deploy/live/prepare.sh runs/live --set environment.arms=3
#   docker compose -f deploy/live/compose.yaml --env-file runs/live/secrets/compose.env up --build --wait
name: fedftrl-live

x-site: &site
  image: fedftrl-site:local
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  entrypoint: [fedftrl, serve, --listen, "0.0.0.0:8400", --token-file, /run/secrets/site/token]
  healthcheck:
    test: python -c "import urllib.request as web; web.urlopen('http://127.0.0.1:8400/ready', timeout=2)"
    interval: 5s
    start_period: 120s

# The folder is mounted, and not a file, so that a site sees its neighbours change.
x-files: &files
  type: bind
  source: ${FEDFTRL_SITES:?run prepare.sh, and give its compose.env to --env-file}
  target: /sites
  read_only: true

x-key: &key {target: /run/secrets/site/key, uid: "1000", gid: "1000", mode: 0400}
x-token: &token {<<: *key, source: token, target: /run/secrets/site/token}

services:
  site-0:
    <<: *site
    build:
      context: ../..
      dockerfile: deploy/live/Dockerfile
    pull_policy: build
    command: [/sites/site-0.toml]
    ports: ["127.0.0.1:8400:8400"]
    volumes: [*files, "state-0:/state"]
    secrets: [*token, {<<: *key, source: key-0}]

  site-1:
    <<: *site
    command: [/sites/site-1.toml]
    ports: ["127.0.0.1:8401:8400"]
    volumes: [*files, "state-1:/state"]
    secrets: [*token, {<<: *key, source: key-1}]

  site-2:
    <<: *site
    command: [/sites/site-2.toml]
    ports: ["127.0.0.1:8402:8400"]
    volumes: [*files, "state-2:/state"]
    secrets: [*token, {<<: *key, source: key-2}]

# Compose sets the owner and mode of a secret from the environment. One from a file would keep
# those that it has on the host, and the image's user could not read it.
secrets:
  token: {environment: FEDFTRL_TOKEN}
  key-0: {environment: FEDFTRL_KEY_0}
  key-1: {environment: FEDFTRL_KEY_1}
  key-2: {environment: FEDFTRL_KEY_2}

volumes:
  state-0:
  state-1:
  state-2:
