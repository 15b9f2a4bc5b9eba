import tomllib

import pytest

from fedftrl import Agent, InputError, ManualClock
from fedftrl.agents.host import Noise
from fedftrl.live.site_reader import read_site
from live_sites import Network, share
from support import ROOT

KEY = "ab" * 32
ROME = {"name": "rome", "address": "127.0.0.1:2"}
SITE = {"name": "paris", "arms": 3, "listen": "127.0.0.1:1", "neighbours": [ROME]}
KEYED = {"key_file": "paris.key", "neighbours": [ROME | {"key": KEY}]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": None}, "name: this key is missing"),
        ({"name": "a\nb"}, "name: must be 1 to 100 printable"),
        ({"arms": ["a"]}, "arms: must be"),
        ({"arms": ["a", "b", "A"]}, "arms.2: it has the same name as arms.0"),
        ({"arms": ["a", " "]}, "arms.1: this name is empty"),
        ({"tickms": 5}, "tickms: unknown key; did you mean tick_ms?"),
        ({"epsilon": 1}, "did you mean privacy.epsilon?"),
        ({"neighbours": [ROME | {"tick_ms": 5}]}, "neighbours.0.tick_ms: .* above the first"),
        ({"topology": {}}, "topology: this belongs in an experiment's spec"),
        ({"listen": None}, "listen: this key is missing"),
        ({"listen": "7400"}, "listen: write HOST:PORT"),
        ({"listen": "paris.example:1"}, "is no IP address"),
        ({"listen": "0.0.0.0:1"}, "key_file: 0.0.0.0:1 is not loopback"),
        ({"neighbours": [ROME | {"address": "rome.example:1"}]}, "key_file: rome.example:1 is not"),
        ({"neighbours": [ROME | {"address": "0.0.0.0:2"}]}, "nobody can connect"),
        ({"neighbours": [ROME | {"name": "Paris"}]}, "the site's own name or address"),
        ({"neighbours": ROME}, "with two brackets"),
        ({"neighbours": [ROME] * 201}, "the limit is 200"),
        ({"key_file": "paris.key"}, "neighbours.0.key: this key is missing"),
        ({"neighbours": KEYED["neighbours"]}, "rome has a key, so this site needs one too"),
        (KEYED | {"neighbours": [ROME | {"key": "abc"}]}, "64 hex digits"),
        (KEYED | {"neighbours": [ROME | {"key": f"secret-{KEY}"}]}, "this is a secret key"),
        (
            {"neighbours": [ROME | {"key": KEY}, {"name": "b", "address": "[::1]:3", "key": KEY}]},
            "neighbours.1: it has the same key as neighbours.0",
        ),
        (
            {"algorithm": {"name": "drrb"}},
            "^algorithm.name: .* one pull a round cannot .* live sites: ",
        ),
        ({"algorithm": {"mixing": "exact"}}, '"exact" mixing cannot be combined with live sites'),
        ({"privacy": {"masks": True}}, "privacy.masks: masks cannot be combined"),
        ({"privacy": {"noise": "shared", "epsilon": 1}}, "privacy.noise: .* live sites"),
        ({"privacy": {"epsilon": 0}}, "privacy.epsilon: must be more than 0"),
        ({"privacy": {"epsilon": 0.0}}, "privacy.epsilon: must be more than 0"),
        ({"privacy": {"epsilon": True}}, "privacy.epsilon: must be"),
        ({"privacy": {"aim": "agents"}}, "privacy.aim: write this key above"),
        ({"aim": "sites"}, "aim: must be"),
        ({"messages": {"bits": 3}}, "messages.bits: must be"),
    ],
)
def test_a_bad_site_is_refused_with_its_key(changes, message):
    with pytest.raises(InputError, match=message):
        read_site(SITE | changes)


def test_paths_are_relative_to_the_file_and_messages_name_it(tmp_path):
    path = tmp_path / "paris.toml"
    path.write_bytes(b'\xef\xbb\xbfname = "paris"\r\narms = 2\r\nlog = "logs/a.csv"\r\n')
    settings = read_site(path).settings
    assert (settings.state, settings.log) == (tmp_path / "paris.state", tmp_path / "logs/a.csv")
    path.write_text('name = "paris"\narms = 2\nstate = false')
    assert read_site(path).settings.state is None
    path.write_text('name = "paris"\narms = 2\nlog = "~no-such-user.csv"')
    assert read_site(path).settings.log == tmp_path / "~no-such-user.csv"
    path.write_text("arms = 2")
    with pytest.raises(InputError, match=r"paris\.toml: name: this key is missing"):
        read_site(path)


def test_a_site_makes_its_own_key_and_keeps_it(cli, tmp_path):
    path = tmp_path / "paris.key"
    status, public, _ = cli("key", path)
    assert (status, len(public), path.stat().st_mode & 0o777) == (0, 65, 0o600)
    assert cli("key", path) == (0, public, "")
    assert public.strip() not in path.read_text()
    path.chmod(0o644)
    with pytest.raises(InputError, match="run chmod 600"):
        Agent({"name": "paris", "arms": 2, "key_file": path}, clock=ManualClock())
    path.chmod(0o600)
    path.write_text(public)
    assert "this is not a secret key" in cli("key", path)[2]


def test_sites_are_written_from_a_spec_with_its_names_and_keys(cli, tmp_path):
    sets = [
        "--set",
        "privacy.epsilon=2",
        "--set",
        "messages.bits=8",
        "--set",
        "algorithm.floor=0.1",
    ]
    assert cli("sites", ROOT / "examples/own-data/spec.toml", "--out", tmp_path, *sets)[0] == 0
    sites = {path.stem: read_site(path) for path in tmp_path.glob("*.toml")}
    assert sorted(sites) == ["east", "north", "south", "west"]
    for site in sites.values():
        assert site.terms == sites["east"].terms
        for neighbour in site.neighbours:
            assert neighbour.address == sites[neighbour.name].listen
            assert site.name in [n.name for n in sites[neighbour.name].neighbours]
            assert (
                cli("key", sites[neighbour.name].settings.key_file)[1] == f"{neighbour.key.hex()}\n"
            )
    east = sites["east"]
    assert east.arms == ("harbour", "hills", "central")
    assert (east.recipe.name, east.recipe.values["floor"]) == ("thompson", 0.1)
    assert (east.noise, east.mixing.bits) == (Noise("local", 2), 8)
    secret = (tmp_path / "east.key").read_text()
    status, _, err = cli("sites", ROOT / "examples/own-data/spec.toml", "--out", tmp_path)
    assert (status, (tmp_path / "east.key").read_text()) == (2, secret)
    assert "this file exists" in err


@pytest.mark.parametrize(
    ("sets", "noise", "aim"),
    [
        ([], Noise("batch", 1), "requests"),
        (["privacy.epsilon=false", "aim=agents"], None, "agents"),
        (["privacy.epsilon=3", "privacy.noise=batch"], Noise("batch", 3), "requests"),
    ],
)
def test_written_sites_are_private_unless_the_spec_says_otherwise(cli, tmp_path, sets, noise, aim):
    sets = [f"--set={one}" for one in ("topology.agents=2", *sets)]
    assert cli("sites", "--out", tmp_path, *sets)[0] == 0
    site = read_site(tmp_path / "site-0.toml")
    assert (site.algorithm, site.noise, site.options.aim) == ("thompson", noise, aim)


def test_sites_take_what_a_spec_says_of_silence(cli, tmp_path):
    (spec := tmp_path / "spec.toml").write_text(
        "topology.agents = 2\n[feedback]\nmissing = 0.8\nwait = 600"
    )
    assert cli("sites", spec, "--out", tmp_path)[0] == 0
    tickets = read_site(tmp_path / "site-0.toml").tickets
    assert (tickets.silence, tickets.wait_s) == ("unknown", 60)


@pytest.mark.parametrize("seeds", [1, pytest.param(10, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", ["thompson", "adaptive"])
@pytest.mark.slow
def test_the_manuals_two_sites_end_on_the_arm_that_neither_would_take_alone(
    cli, tmp_path, name, seeds
):
    """The manual of release 0.1 named `adaptive`. A choice every 20 ms is five a tick."""
    spec = tmp_path / "pair.toml"
    spec.write_text(f'topology.agents = 2\nenvironment.arms = 3\nalgorithm.name = "{name}"')
    assert cli("sites", spec, "--out", tmp_path)[0] == 0
    for seed in range(seeds):
        network = Network(seed)
        for n in 0, 1:
            keys = tomllib.loads((tmp_path / f"site-{n}.toml").read_text())
            del keys["key_file"], keys["neighbours"][0]["key"]
            network.start_from(n, keys | {"seed": 2 * seed + n})
        chosen = network.play(600, [[0.1, 0.3, 0.9], [0.9, 0.3, 0.1]], [5, 5], noise=0)
        assert min(share(arms[-200:], 1) for arms in chosen.values()) > 0.9


def test_a_site_with_its_own_key_gets_no_secret(cli, tmp_path):
    status, out, _ = cli(
        *("sites", "--set", "topology.agents=2", "--out", tmp_path, "--key", f"site-1={KEY}"),
        *("--address", "site-0=a.example", "--address", "Site-1=b.example:9000"),
    )
    written = tomllib.loads((tmp_path / "site-0.toml").read_text())
    assert (status, written["listen"]) == (0, "[::]:7400")
    assert written["neighbours"] == [{"name": "site-1", "address": "b.example:9000", "key": KEY}]
    assert [path.name for path in tmp_path.glob("*.key")] == ["site-0.key"]
    assert "needs its own key" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--address site-0=a.example", "site-1 has none"),
        ("--address site-9=a.example", "there is no site site-9"),
        ("--address site-0=127.0.0.1:7401", "two sites have 127.0.0.1:7401"),
        ("--key site-0=abc", "--key site-0: a public key is"),
        ("--set algorithm.name=drrb", "cannot be combined with live sites"),
        ("--set topology.kind=ring --set topology.directed=true", "a directed graph cannot"),
    ],
)
def test_sites_that_could_not_work_are_not_written(cli, tmp_path, arguments, message):
    status, _, err = cli(
        "sites", "--set", "topology.agents=4", "--out", tmp_path, *arguments.split()
    )
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert message in err


def test_a_site_says_which_keys_it_does_not_read():
    site = read_site(SITE | {"messages": {"timeout": 9}, "privacy": {"allow_replay": True}})
    assert [note.key for note in site.notes] == ["messages.timeout", "privacy.allow_replay"]
    assert read_site(SITE).notes == []
