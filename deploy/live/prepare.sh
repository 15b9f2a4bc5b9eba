#!/usr/bin/env bash
# Writes what compose.yaml and kubernetes.yaml need for three live sites, into a new folder:
#
#   deploy/live/prepare.sh DIR [SPEC] [--set KEY=VALUE]...
#
# DIR/sites has the site files, which hold no secret. DIR/secrets has a key for each site and the
# token of their HTTP service, and DIR/secrets/compose.env has the same for Compose.
set -euo pipefail

out=${1:?name a new folder}
shift
sites=(site-0 site-1 site-2)
addresses=()
for site in "${sites[@]}"; do addresses+=(--address "$site=$site"); done

if [[ -e $out ]]; then
    echo "$out exists, and running sites may be using it; name a new folder" >&2
    exit 2
fi
fedftrl sites "$@" --set topology.agents=3 --set topology.kind=complete "${addresses[@]}" \
    --out "$out/secrets" >/dev/null
cd "$out"
chmod 700 secrets
mkdir -m 755 sites

umask 077
od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >secrets/token
echo "FEDFTRL_SITES='$PWD/sites'
FEDFTRL_TOKEN=$(<secrets/token)" >secrets/compose.env
for site in "${sites[@]}"; do
    sed 's|^key_file = .*|key_file = "/run/secrets/site/key"\nstate = "/state/site"|' \
        "secrets/$site.toml" >"sites/$site.toml"
    chmod 644 "sites/$site.toml"
    rm "secrets/$site.toml"
    echo "FEDFTRL_KEY_${site#site-}=$(<"secrets/$site.key")" >>secrets/compose.env
done
