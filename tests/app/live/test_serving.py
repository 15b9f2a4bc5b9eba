"""The service on loopback: in this process, and as the real command."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fedftrl import Agent, ManualClock
from fedftrl.live import connections
from fedftrl.live import serving as service
from fedftrl.live.addresses import Address
from live_sites import Network, free_ports
from processes import Driver, wait_for

pytestmark = pytest.mark.slow

TOKEN = "0123456789abcdef"


class Server:
    def __init__(self, driver, port):
        self.driver, self.port = driver, port

    def ask(self, method, path, body=None, **headers):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=100)) as connection:
            body = json.dumps(body) if isinstance(body, dict | list) else body
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            text = response.read().decode()
        return response.status, json.loads(text) if text.startswith(("{", "[")) else text

    def connect(self, sent=b""):
        client = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        client.sendall(sent)
        return client

    def is_up(self):
        with suppress(ConnectionError):
            return self.ask("GET", "/status")
        return False


@contextmanager
def serving(folder, *options, prefix=()):
    (folder / "site.toml").write_text('name = "paris"\narms = ["a", "b"]\nsave_every_s = 0.2')
    (port,) = free_ports(1)
    listen = "--listen", f"127.0.0.1:{port}"
    with Driver("serve", folder / "site.toml", *listen, *options, prefix=prefix) as driver:
        server = Server(driver, port)
        driver.until(server.is_up, "the server")
        yield server


@contextmanager
def in_process(agent, token=None):
    (port,) = free_ports(1)
    stop = asyncio.Event()
    with (
        Address("127.0.0.1", port).listen("") as listener,
        closing(asyncio.new_event_loop()) as loop,
    ):
        run = service.Service(agent, token).run(listener, stop)
        (thread := threading.Thread(target=loop.run_until_complete, args=[run])).start()
        try:
            yield Server(None, port)
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def agent(clock):
    site = {"name": "paris", "arms": ["a", 'say "b"', "[red]c"], "seed": 1}
    with Agent(site, clock=clock) as running:
        yield running


@pytest.fixture
def server(agent):
    with in_process(agent) as running:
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
    assert [s.labels["arm"] for s in families["fedftrl_probability"].samples][:2] == [
        "a",
        'say "b"',
    ]


def test_a_choice_takes_arms_and_a_user_and_a_report_takes_a_reward(server, agent):
    assert {server.ask("POST", "/choose", {"arms": ["a", 2]})[1]["arm"] for _ in range(30)} == {
        0,
        2,
    }
    users = [f"user {n}" for n in range(30)]
    choices = [server.ask("POST", "/choose", {"user": user})[1] for user in users]
    assert [c["arm"] for c in choices] == [agent.choose(user=user).arm for user in users]
    assert server.ask("POST", "/report", {"ticket": choices[0]["ticket"], "reward": 0.25})[0] == 200
    assert agent.status()["total_loss"] == 0.75


def test_a_choice_takes_a_context(clock):
    site = {"name": "paris", "arms": 2, "features": {"age": [18, 80]}}
    with Agent(site, clock=clock) as agent, in_process(agent) as server:
        status, answer = server.ask("POST", "/choose", {"context": {"age": float("inf")}})
        assert (status, answer["error"]) == (400, "context.age: must be a finite number, not inf")
        ticket = server.ask("POST", "/choose", {"context": {"age": 31}})[1]["ticket"]
        assert server.ask("POST", "/report", {"ticket": ticket, "loss": 1}) == (200, {})
        assert agent.status()["choices"] == 1


def test_each_item_of_a_batch_stands_or_fails_by_itself(server, agent):
    status, choices = server.ask("POST", "/choose", [{"arms": ["a"]}] + [{}] * 999)
    assert (status, len({c["ticket"] for c in choices}), choices[0]["name"]) == (200, 1000, "a")
    reports = [{"ticket": choice["ticket"], "loss": 0.5} for choice in choices]
    assert server.ask("POST", "/report", reports[2:]) == (200, [{}] * 998)
    status, answers = server.ask(
        "POST", "/report", [reports[2], reports[1] | {"loss": 7}, reports[0]]
    )
    assert (status, [answer.get("status") for answer in answers]) == (207, [409, 400, None])
    assert agent.status()["reports"] == 999


@pytest.mark.parametrize(
    ("path", "body", "error"),
    [
        ("/choose", {"exclude": [0]}, "exclude: unknown field; choose from arms"),
        ("/choose", [{}, {"arm": [0]}], "item 1: arm: unknown field; did you mean arms?"),
        ("/choose?arms=a", None, "send fields in a JSON body, not in the URL"),
        ("/choose", {"arms": "a"}, "arms: input should be a valid list"),
        ("/choose", {"arms": []}, "arms"),
        ("/choose", {"arms": [[0], {}]}, "arms"),
        ("/choose", {"user": {}}, "user"),
        ("/choose", [{}] * 1001, "the batch has 1,001 items; the limit is 1,000"),
        ("/choose", [3], "item 0: send a JSON object"),
        ("/choose", {"\ud800": 1}, ""),
        ("/report", {"tiket": "00", "loss": 0}, "tiket: unknown field; did you mean ticket?"),
        ("/report", {"loss": 0}, "ticket: field required"),
        ("/report", {"ticket": "00"}, "loss"),
        ("/report", {"ticket": "00", "loss": 0, "reward": 1}, "reward"),
        ("/report", {"ticket": "00", "loss": "0.5"}, "loss"),
        ("/report", {"ticket": "00", "loss": 10**400}, "loss"),
        ("/report", '{"ticket": "00", "loss": NaN}', "loss"),
    ],
    ids=range(17),
)
def test_a_field_that_is_unknown_or_wrong_is_named_and_nothing_is_done(
    server, agent, path, body, error
):
    status, answer = server.ask("POST", path, body)
    assert (status, agent.status()["choices"]) == (400, 0)
    assert error in answer["error"]


def test_the_metrics_and_the_status_command_show_why_an_arm_is_chosen(server, agent, clock, cli):
    assert cli("status", f"127.0.0.1:{server.port}")[0] == 0  # before any report
    for number in range(90):
        choice = agent.choose(arms=[number % 3])
        agent.report(choice.ticket, [0.2, 0.5, 0.8][choice.arm] + 0.1 * (number % 2))
        clock.advance(0.1)
    arms = agent.status()["arms"]
    families = {f.name: f for f in text_string_to_metric_families(server.ask("GET", "/metrics")[1])}
    names = "estimate", "estimate_low", "estimate_high", "arm_reports", "chance_best"
    status, out, _ = cli("status", f"http://localhost:{server.port}/status")
    assert (status, out.splitlines()[0].partition(":")[0]) == (0, "paris")
    for number, arm in enumerate(arms):
        values = [families[f"fedftrl_{name}"].samples[number].value for name in names]
        assert values == [arm["estimate"], *arm["interval"], 30, arm["chance_best"]]
        row = out.splitlines()[3 + number]
        assert row.startswith(arm["name"])
        estimate, low, high = (f"{value:.4f}" for value in values[:3])
        assert row.split()[-6:] == [estimate, low, "to", high, "30", f"{values[4]:.1%}"]


def test_the_status_command_takes_a_token_and_fails_in_one_line(agent, cli, tmp_path):
    for name, token in ("right", TOKEN), ("wrong", TOKEN[::-1]):
        (tmp_path / name).touch(0o600)
        (tmp_path / name).write_text(token)
    with in_process(agent, TOKEN) as server:
        url = f"127.0.0.1:{server.port}"
        assert cli("status", url, "--token-file", tmp_path / "right")[0] == 0
        for arguments, status, message in (
            ([url], 2, "it needs its token"),
            ([url, "--token-file", tmp_path / "wrong"], 2, "this is not its token"),
            ([f"{url}/else", "--token-file", tmp_path / "right"], 1, "it answered 404"),
            ([f"127.0.0.1:{free_ports(1)[0]}"], 1, "no answer: connection refused"),
            ([f"ftp://{url}"], 2, "write a URL"),
            (["127.0.0.1:port"], 2, "write a URL"),
        ):
            answer = cli("status", *arguments)
            assert (answer[0], answer[2].count("\n")) == (status, 1)
            assert message in answer[2]


def test_a_site_is_ready_once_it_has_linked_or_waited_and_probes_need_no_token(monkeypatch):
    network = Network()
    with network.start(0, [1]) as first, in_process(first, TOKEN) as server:
        paths = "/health", "/ready", "/status"
        assert [server.ask("GET", path)[0] for path in paths] == [200, 503, 401]
        monkeypatch.setattr(service, "READY_ALONE_S", 0)
        with in_process(first) as patient:
            assert patient.ask("GET", "/ready", Host="10.0.0.7:8400")[0] == 200
        with network.start(1, [0]):
            for _ in range(10):
                network.tick()
            assert server.ask("GET", "/ready")[0] == 200


HEAD = b"POST /report HTTP/1.1\r\nHost: localhost\r\n"
HALF_A_BODY = HEAD + b"Content-Length: 100\r\n\r\n{"
BAD_CHUNK = HEAD + b"Transfer-Encoding: chunked\r\n\r\nxyz\r\n"


def test_connections_that_stall_at_any_point_are_cut_without_a_word(server, monkeypatch, caplog):
    monkeypatch.setattr(connections, "TIMEOUT_S", 0.1)
    server.connect(HALF_A_BODY).close()
    stalls = b"", HEAD, HALF_A_BODY, BAD_CHUNK, b"GET /\0 x\r\n\r\n", HEAD + b"\r\n"
    for client in [server.connect(sent) for sent in stalls]:
        with client, suppress(ConnectionResetError):
            while client.recv(1000):  # times out unless it is cut
                pass
    assert caplog.text == ""


def test_more_busy_clients_than_the_cap_are_all_answered(agent, monkeypatch):
    monkeypatch.setattr(connections, "MOST", 2)
    monkeypatch.setattr(connections, "CROWDED_TIMEOUT_S", 1000)

    def client(_):
        link = stack.enter_context(closing(HTTPConnection("127.0.0.1", server.port, timeout=60)))
        for _ in range(10):
            link.request("POST", "/choose")
            link.getresponse().read()

    with in_process(agent) as server, ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        list(pool.map(client, range(8)))
    assert agent.status()["choices"] == 80


@pytest.mark.long
def test_idle_connections_past_the_limit_on_files_stop_neither_answers_nor_saves(tmp_path):
    limited = "bash", "-c", 'ulimit -n 128 && exec "$@"', "-"
    with serving(tmp_path, prefix=limited) as server, ExitStack() as stack:
        for _ in range(130):
            stack.enter_context(server.connect())
        server.connect(HALF_A_BODY).close()
        assert server.ask("POST", "/choose")[0] == 200
        for _ in range(130):
            stack.enter_context(server.connect())
        saved = tmp_path / "site.state/saved"
        before = saved.stat().st_mtime_ns
        wait_for(lambda: saved.stat().st_mtime_ns != before, "a save")
        assert server.ask("GET", "/status")[1]["troubles"] == []
        server.driver.process.terminate()
        status, _, err = server.driver.end()
    assert (status, len(err.splitlines())) == (0, 1)


@pytest.mark.parametrize(
    ("request_", "headers", "status"),
    [
        (("POST", "/report", {"ticket": "00", "loss": 0}), {}, 404),
        (("POST", "/report", {"ticket": [], "loss": 0}), {}, 400),
        (("POST", "/report", {"ticket": "00", "reward": 0}), {}, 404),
        (("POST", "/report", b"\xff{"), {}, 400),
        (("POST", "/report", "[" * 4000), {}, 400),
        (("POST", "/report"), {"Content-Length": 2**20 + 1}, 413),
        (
            ("POST", "/report", b"100001\r\n" + b" " * 0x100001 + b"\r\n0\r\n\r\n"),
            {"Transfer-Encoding": "chunked"},
            413,
        ),
        (("POST", "/choose", " " * 2**21), {}, 413),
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


@pytest.mark.long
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
