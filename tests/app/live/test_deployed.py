"""The files of deploy/live, mounted as the kubelet and Compose would mount them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from fedftrl import Agent, InputError, ManualClock
from fedftrl.live import keys
from fedftrl.live.site_reader import read_site
from live_sites import Network
from support import ROOT

LIVE = ROOT / "deploy/live"
*SERVICES, STATEFUL_SET = yaml.safe_load_all((LIVE / "kubernetes.yaml").read_text())
POD = STATEFUL_SET["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
MOUNTS = {mount["name"]: Path(mount["mountPath"]) for mount in CONTAINER["volumeMounts"]}
(SECRET,) = (volume["secret"] for volume in POD["volumes"] if "secret" in volume)
COMPOSE = yaml.safe_load((LIVE / "compose.yaml").read_text())


def project(folder, files, mode, version=1):
    """Each name is a link through `..data`, and an update swaps that one link."""
    (dated := folder / f"..version-{version}").mkdir(parents=True)
    for name, text in files.items():
        (dated / name).write_text(text)
        (dated / name).chmod(mode)
        if version == 1:
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..new").symlink_to(dated.name)
    (folder / "..new").replace(folder / "..data")


@pytest.mark.parametrize(
    "mode", [SECRET["defaultMode"], COMPOSE["x-key"]["mode"], 0o640, 0o644, 0o444], ids=oct
)
def test_a_mounted_secret_is_accepted_unless_every_user_can_read_it(tmp_path, mode):
    key = keys.new_key()
    project(tmp_path, {"key": f"secret-{key.hex()}", "token": "t" * 64}, mode)
    if mode in (0o644, 0o444):
        with pytest.raises(InputError, match="mount its Secret with defaultMode: 0440"):
            keys.read_key(tmp_path / "key")
    else:
        assert keys.read_key(tmp_path / "key") == key
        assert keys.read_token(tmp_path / "token") == "t" * 64


def test_a_site_follows_its_config_map(tmp_path):
    text = f'name = "a"\narms = 2\nlisten = "127.0.0.1:1"\nstate = "{tmp_path / "state"}"\n'
    project(tmp_path / "sites", {"site.toml": text}, 0o644)
    clock = ManualClock()
    with Agent(tmp_path / "sites/site.toml", clock=clock, sockets=Network().sockets) as agent:
        clock.advance(2)
        text += '[[neighbours]]\nname = "b"\naddress = "127.0.0.1:2"\n'
        project(tmp_path / "sites", {"site.toml": text}, 0o644, version=2)
        clock.advance(2)
        assert [n["name"] for n in agent.status()["neighbours"]] == ["b"]


def test_the_pod_can_read_its_secret_and_meets_the_restricted_security_standard():
    assert SECRET["defaultMode"] & 0o040
    assert f"USER 1000:{POD['securityContext']['fsGroup']}" in (LIVE / "Dockerfile").read_text()
    assert POD["securityContext"]["runAsNonRoot"]
    assert CONTAINER["securityContext"]["capabilities"] == {"drop": ["ALL"]}


@pytest.mark.long
def test_the_prepared_files_name_what_the_recipes_mount(tmp_path):
    made = tmp_path / "made"
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run([LIVE / "prepare.sh", made], env=os.environ | path, check=True)
    environment = dict(
        line.split("=") for line in (made / "secrets/compose.env").read_text().split()
    )
    for name, service in COMPOSE["services"].items():
        site = read_site(made / "sites" / Path(*service["command"]).name)
        mounted = {
            Path(one["target"]): environment[COMPOSE["secrets"][one["source"]]["environment"]]
            for one in service["secrets"]
        }
        assert site.name == name
        assert mounted[site.settings.key_file] == keys.read_secret(made / f"secrets/{name}.key")
        assert mounted[Path(service["entrypoint"][-1])] == keys.read_token(made / "secrets/token")
        assert site.settings.key_file == MOUNTS["secrets"] / "key"
        assert site.settings.state.parent == MOUNTS["state"]
        port = SERVICES[0]["spec"]["ports"][0]["port"]
        assert {n.address for n in site.neighbours} == {
            (other, port) for other in COMPOSE["services"] if other != name
        }
