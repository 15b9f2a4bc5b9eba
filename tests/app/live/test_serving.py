"""The real command, on loopback."""

import json
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

from live_sites import free_ports
from processes import Driver

pytestmark = pytest.mark.slow

TOKEN = "0123456789abcdef"


class Server:
    def __init__(self, driver, port):
        self.driver, self.port = driver, port

    def ask(self, method, path, body=None, **headers):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=100)) as connection:
            connection.request(
                method, path, json.dumps(body) if isinstance(body, dict) else body, headers
            )
            response = connection.getresponse()
            text = response.read().decode()
        return response.status, json.loads(text) if text.startswith("{") else text

    def is_up(self):
        with suppress(ConnectionError):
            return self.ask("GET", "/status")
        return False


@contextmanager
def serving(folder, *options):
    (folder / "site.toml").write_text('name = "paris"\narms = ["a", "say \\"b\\""]')
    (port,) = free_ports(1)
    with Driver("serve", folder / "site.toml", "--listen", f"127.0.0.1:{port}", *options) as driver:
        server = Server(driver, port)
        driver.until(server.is_up, "the server")
        yield server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("site")) as running:
        yield running


def test_a_choice_is_reported_and_shows_in_the_status_and_the_metrics(server):
    before = server.ask("GET", "/status")[1]
    status, choice = server.ask("POST", "/choose")
    assert (status, list(choice)) == (200, ["arm", "name", "probability", "ticket"])
    report = {"ticket": choice["ticket"], "loss": 0.25}
    assert server.ask("POST", "/report", report | {"loss": 2})[0] == 400
    assert server.ask("POST", "/report", report) == (200, {})
    again = server.ask("POST", "/report", report)
    assert again == (409, {"error": "ticket: it has been reported already"})
    assert server.ask("GET", "/status")[1]["reports"] == before["reports"] + 1
    families = {f.name: f for f in text_string_to_metric_families(server.ask("GET", "/metrics")[1])}
    assert families["fedftrl_loss"].samples[0].value == before["total_loss"] + 0.25
    assert [s.labels["arm"] for s in families["fedftrl_probability"].samples] == ["a", 'say "b"']


@pytest.mark.parametrize(
    ("request_", "headers", "status"),
    [
        (("POST", "/report", {"ticket": "00", "loss": 0}), {}, 404),
        (("POST", "/report", {"ticket": [], "loss": 0}), {}, 404),
        (("POST", "/report", {"ticket": "00", "reward": 0}), {}, 400),
        (("POST", "/report", b"\xff{"), {}, 400),
        (("POST", "/report", "[" * 4000), {}, 400),
        (("POST", "/report", " " * 5000), {}, 413),
        (
            ("POST", "/report", b"1388\r\n" + b" " * 5000 + b"\r\n0\r\n\r\n"),
            {"Transfer-Encoding": "chunked"},
            413,
        ),
        (("POST", "/choose", " " * 5000), {}, 413),
        (("GET", "/choose"), {}, 405),
        (("GET", "/"), {}, 404),
        (("POST", "/choose"), {"Origin": "https://page.example"}, 403),
        (("GET", "/status"), {"Host": "page.example"}, 403),
    ],
    ids=range(12),
)
def test_a_bad_request_gets_an_error_in_json(server, request_, headers, status):
    answer = server.ask(*request_, **headers)
    assert (answer[0], list(answer[1])) == (status, ["error"])


def test_tickets_outlive_sigkill_and_count_once_and_a_token_is_checked(tmp_path):
    with serving(tmp_path) as first:
        spent, kept = (
            {"ticket": first.ask("POST", "/choose")[1]["ticket"], "loss": 1} for _ in "ab"
        )
        assert first.ask("POST", "/report", spent)[0] == 200
        first.driver.process.kill()
    (tmp_path / "token").touch(0o600)
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    with serving(tmp_path, "--token-file", tmp_path / "token") as second:
        for wrong in "", "Bearer", f"Bearer {TOKEN}0", "Bearer é":
            assert second.ask("POST", "/report", kept, Authorization=wrong)[0] == 401
        assert second.ask("GET", "/metrics")[0] == 401
        bearer = {"Authorization": f"Bearer {TOKEN}"}
        answers = [second.ask("POST", "/report", one, **bearer)[0] for one in (spent, kept, kept)]
        assert answers == [409, 200, 409]
        second.driver.process.terminate()
        status, _, err = second.driver.end()
    assert (status, len(err.splitlines())) == (0, 1)


def test_it_does_not_start_off_loopback_without_a_good_token(cli, tmp_path, server):
    token = tmp_path / "token"
    token.touch(0o600)
    for options, message in (
        (["--listen", "0.0.0.0:8400"], "is not loopback, so --token-file is needed"),
        (["--token-file", token], "a token is at least 16"),
        (["--listen", f"127.0.0.1:{server.port}"], "address already in use"),
    ):
        status, _, err = cli("serve", tmp_path / "none.toml", *options)
        assert status == 2
        assert message in err
