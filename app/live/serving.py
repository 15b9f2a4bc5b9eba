"""`fedftrl serve`: an agent over HTTP."""

import asyncio
import hmac
import json
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from prometheus_client import CollectorRegistry, Counter
from prometheus_client.exposition import choose_encoder

from fedftrl.base.errors import InputError, RunError
from fedftrl.live.addresses import Address, is_loopback
from fedftrl.live.agent import Agent
from fedftrl.live.keys import read_secret
from fedftrl.live.metrics import AgentMetrics
from fedftrl.live.tickets import TicketError

MAX_BODY = 4096
_SHORTEST_TOKEN = 16
_STATUSES = {"unknown": 404, "repeated": 409, "expired": 410}


def serve(site: Path, listen: str, token_file: Path | None, say: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM."""
    address = Address.read("--listen", listen, listening=True)
    token = None if token_file is None else _read_token(token_file)
    if token is None and not address.is_loopback:
        raise InputError(f"--listen: {address} is not loopback, so --token-file is needed")
    with _listener(address) as listener, Agent(site) as agent, ThreadPoolExecutor(1) as writer:
        web.run_app(
            application(agent, token, writer),
            sock=listener,
            access_log=None,
            shutdown_timeout=2,
            print=lambda _: say(f"{agent.name} is serving on http://{address}"),
        )


def _read_token(path: Path) -> str:
    token = read_secret(path)
    if len(token) < _SHORTEST_TOKEN or not all("!" <= letter <= "~" for letter in token):
        raise InputError(
            f"{path}: a token is at least {_SHORTEST_TOKEN} ASCII characters, without spaces; "
            "`openssl rand -hex 32` prints one"
        )
    return token


@contextmanager
def _listener(address: Address) -> Iterator[socket.socket]:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise InputError(f"--listen: cannot listen on {address}: {cause}") from None
    with listener:
        yield listener


def application(agent: Agent, token: str | None, writer: ThreadPoolExecutor) -> web.Application:
    """Reports go through `writer`, so that a slow disk holds up no choice."""
    registry = CollectorRegistry()
    registry.register(AgentMetrics(agent))
    refused = Counter("fedftrl_refused_requests", "By status.", ["status"], registry=registry)

    async def choose(_: web.Request) -> web.Response:
        return web.json_response(agent.choose()._asdict())

    async def report(request: web.Request) -> web.Response:
        ticket, loss = _report_in(await request.read())
        await asyncio.get_running_loop().run_in_executor(writer, agent.report, ticket, loss)
        return web.json_response({})

    async def status(_: web.Request) -> web.Response:
        return web.json_response(agent.status())

    async def metrics(request: web.Request) -> web.Response:
        encode, kind = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(registry), headers={"Content-Type": kind})

    app = web.Application(
        middlewares=[_gate(token, refused)],
        client_max_size=MAX_BODY,
        handler_args={"auto_decompress": False},
    )
    app.add_routes(
        [
            web.post("/choose", choose),
            web.post("/report", report),
            web.get("/status", status),
            web.get("/metrics", metrics),
        ]
    )
    return app


def _report_in(body: bytes) -> tuple[str, Any]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or fields.keys() != {"ticket", "loss"}:
        raise InputError('the body must be JSON like {"ticket": "...", "loss": 0.3}')
    return fields["ticket"], fields["loss"]


def _gate(token: str | None, refused: Counter) -> Middleware:
    """Admits requests, and answers every failure in JSON."""

    def refusal(status: int, error: object, headers: dict[str, str] | None = None) -> web.Response:
        refused.labels(status).inc()
        return web.json_response({"error": str(error)}, status=status, headers=headers)

    @web.middleware
    async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
        if token is None:
            if _may_be_a_web_page(request):
                return refusal(403, "without a token, only programs on this machine are served")
        elif not _bears(request, token):
            return refusal(401, "send Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})
        try:
            if (request.content_length or 0) > MAX_BODY:
                raise web.HTTPRequestEntityTooLarge(MAX_BODY, request.content_length or 0)
            return await handler(request)
        except TicketError as error:
            return refusal(_STATUSES[error.reason], error)
        except InputError as error:
            return refusal(400, error)
        except RunError as error:
            return refusal(503, error)
        except web.HTTPException as error:
            allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else None
            return refusal(error.status, error.text, allowed)

    return gate


def _bears(request: web.Request, token: str) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and given.isascii() and hmac.compare_digest(given, token)


def _may_be_a_web_page(request: web.Request) -> bool:
    """A browser on this machine can be made to reach loopback, also under another host's name."""
    host = request.headers.get("Host", "localhost").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return "Origin" in request.headers or not is_loopback(name)
