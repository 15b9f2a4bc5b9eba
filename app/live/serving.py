"""`fedftrl serve`: an agent over HTTP."""

import asyncio
import hmac
import json
import logging
import signal
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, Counter
from prometheus_client.exposition import choose_encoder
from pydantic import BaseModel, ValidationError

from fedftrl.base.errors import InputError, RunError, suggestion
from fedftrl.live.addresses import Address, is_loopback
from fedftrl.live.agent import Agent
from fedftrl.live.connections import Connections, affordable
from fedftrl.live.keys import read_token
from fedftrl.live.metrics import AgentMetrics
from fedftrl.live.tickets import TicketError

MAX_BATCH = 1000
MAX_BODY = 2**20
READY_ALONE_S = 10.0
_PROBES = "/health", "/ready"
_STATUSES = {"unknown": 404, "repeated": 409, "expired": 410}
_CLIENTS_FAULTS = HttpProcessingError, web.RequestPayloadError, ConnectionError

_log = logging.getLogger("fedftrl.live.http")
_log.addFilter(lambda record: not isinstance((record.exc_info or [0, 0])[1], _CLIENTS_FAULTS))


class Choose(BaseModel, extra="forbid", strict=True):
    arms: list[Any] | None = None
    user: Any = None
    context: Any = None


class Report(BaseModel, extra="forbid", strict=True):
    ticket: str
    loss: Any = None
    reward: Any = None
    event: Any = None


async def _read(
    kind: type[BaseModel], request: web.Request
) -> dict[str, Any] | list[dict[str, Any]]:
    """The arguments of one call, or of each call in a batch. The agent checks their values."""
    if request.query:
        raise InputError("send fields in a JSON body, not in the URL")
    body = await request.read()
    try:
        given = json.loads(body.strip() or "{}")
    except (ValueError, RecursionError):
        raise InputError("the body is not JSON") from None
    if not isinstance(given, list):
        return _arguments(kind, {} if given is None else given, "")
    if len(given) > MAX_BATCH:
        raise InputError(f"the batch has {len(given):,} items; the limit is {MAX_BATCH:,}")
    return [_arguments(kind, item, f"item {number}: ") for number, item in enumerate(given)]


def _arguments(kind: type[BaseModel], given: Any, place: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InputError(f"{place}send a JSON object, or a list of objects")
    try:
        kind.model_validate(given)
    except ValidationError as error:
        first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        field, cause = "".join(map(str, first["loc"]))[:60] or "body", first["msg"].lower()
        if first["type"] == "extra_forbidden":
            cause = f"unknown field; {suggestion(field, kind.model_fields)}"
        raise InputError(f"{place}{field}: {cause}") from None
    return given


def serve(site: Path, listen: str, token_file: Path | None, say: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM."""
    address = Address.read("--listen", listen, listening=True)
    token = None if token_file is None else read_token(token_file)
    if token is None and not address.is_loopback:
        raise InputError(f"--listen: {address} is not loopback, so --token-file is needed")

    async def until_stopped(service: Service) -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        say(f"{agent.name} is serving on http://{address}")
        await service.run(listener, stop)

    with address.listen("--listen") as listener, Agent(site) as agent:
        asyncio.run(until_stopped(Service(agent, token)))


class Service:
    def __init__(self, agent: Agent, token: str | None) -> None:
        self._agent, self._token = agent, token
        self._writer = ThreadPoolExecutor(1)
        """Reports go through it, so that a slow disk holds up no choice."""
        self._connections = Connections(affordable(len(agent.status()["neighbours"])))
        self._ready_at = time.monotonic() + READY_ALONE_S
        self._registry = registry = CollectorRegistry()
        registry.register(AgentMetrics(agent))
        self._refused = Counter(
            "fedftrl_refused_requests", "By status.", ["status"], registry=registry
        )

    async def run(self, listener: socket.socket, stop: asyncio.Event) -> None:
        @web.middleware
        async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
            response = await self._admit(request, handler)
            if self._connections.full:  # so that those who wait get their turn
                response.force_close()
            return response

        app = web.Application(middlewares=[gate], client_max_size=MAX_BODY)
        app.add_routes(
            [
                web.post("/choose", self._choose),
                web.post("/report", self._report),
                web.get("/status", self._status),
                web.get("/metrics", self._metrics),
                web.get("/health", self._health),
                web.get("/ready", self._ready),
            ]
        )
        runner = web.AppRunner(
            app, access_log=None, logger=_log, auto_decompress=False, shutdown_timeout=2
        )
        await runner.setup()
        assert runner.server is not None
        with self._writer:
            async with asyncio.TaskGroup() as tasks:
                accepting = tasks.create_task(self._connections.accept(listener, runner.server))
                watching = tasks.create_task(self._connections.watch())
                await stop.wait()
                accepting.cancel()
                watching.cancel()
            await runner.cleanup()

    async def _choose(self, request: web.Request) -> web.Response:
        def choose(**arguments: Any) -> dict[str, Any]:
            return self._agent.choose(**arguments)._asdict()

        return self._answer(choose, await _read(Choose, request))

    async def _report(self, request: web.Request) -> web.Response:
        arguments = await _read(Report, request)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._writer, self._answer, self._agent.report, arguments)

    def _answer(
        self, call: Callable[..., Any], arguments: dict[str, Any] | list[dict[str, Any]]
    ) -> web.Response:
        """Each call of a batch stands or fails by itself."""
        if isinstance(arguments, dict):
            return web.json_response(call(**arguments) or {})
        answers, status = [], 200
        for own in arguments:
            try:
                answers.append(call(**own) or {})
            except (InputError, RunError) as error:
                self._refused.labels(_status_of(error)).inc()
                answers.append({"error": str(error), "status": _status_of(error)})
                status = 207
        return web.json_response(answers, status=status)

    async def _status(self, _: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(self._agent.status))

    async def _metrics(self, request: web.Request) -> web.Response:
        encode, kind = choose_encoder(request.headers.get("Accept", ""))
        body = await asyncio.to_thread(encode, self._registry)
        return web.Response(body=body, headers={"Content-Type": kind})

    async def _health(self, _: web.Request) -> web.Response:
        return web.json_response({})

    async def _ready(self, _: web.Request) -> web.Response:
        """A site that has just started should first hear what the network knows. One that has
        lost its neighbours or its disk can still choose, so it stays ready."""
        if time.monotonic() < self._ready_at:
            states = [neighbour["state"] for neighbour in self._agent.status()["neighbours"]]
            if states and "linked" not in states:
                return web.json_response({"error": "no neighbour has linked yet"}, status=503)
            self._ready_at = 0
        return web.json_response({})

    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Answers every failure in JSON."""
        if request.path in _PROBES:
            pass
        elif self._token is None and _may_be_a_web_page(request):
            return self._refusal(403, "without a token, only programs on this machine are served")
        elif self._token is not None and not _bears(request, self._token):
            challenge = {"WWW-Authenticate": "Bearer"}
            return self._refusal(401, "send Authorization: Bearer TOKEN", challenge)
        elif request.transport is not None:
            self._connections.used(request.transport)
        try:
            if (request.content_length or 0) > MAX_BODY:
                raise web.HTTPRequestEntityTooLarge(MAX_BODY, request.content_length or 0)
            return await handler(request)
        except (InputError, RunError) as error:
            return self._refusal(_status_of(error), error)
        except _CLIENTS_FAULTS:
            return self._refusal(400, "the body is broken or cut short")
        except web.HTTPException as error:
            allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else None
            return self._refusal(error.status, error.text, allowed)

    def _refusal(
        self, status: int, error: object, headers: dict[str, str] | None = None
    ) -> web.Response:
        self._refused.labels(status).inc()
        return web.json_response({"error": str(error)}, status=status, headers=headers)


def _status_of(error: InputError | RunError) -> int:
    if isinstance(error, TicketError):
        return _STATUSES[error.reason]
    return 400 if isinstance(error, InputError) else 503


def _bears(request: web.Request, token: str) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and given.isascii() and hmac.compare_digest(given, token)


def _may_be_a_web_page(request: web.Request) -> bool:
    """A browser on this machine can be made to reach loopback, also under another host's name."""
    host = request.headers.get("Host", "localhost").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return "Origin" in request.headers or not is_loopback(name)
