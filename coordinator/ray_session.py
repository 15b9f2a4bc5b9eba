"""The one place where Ray is started or joined."""

import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from fedftrl.base.errors import InputError, RunError
from fedftrl.base.system import allow_open_files, soft_limit
from fedftrl.coordinator import fork_server
from fedftrl.coordinator.reaper import reaping

# Ray reads these when it is imported. Usage statistics would contact outside hosts, and under
# `uv run` Ray would upload and reinstall the working folder.
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
os.environ.update(_QUIET)

import ray as ray  # noqa: E402
from ray._private import node, parameter, ray_constants, worker  # noqa: E402
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]  # noqa: E402

_ON_LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
}
_JOIN_S = 20
_LONGEST_TEMP_DIR = 30  # Ray adds 70 bytes, and a socket's path must fit in 103
_FILES_AN_ACTOR, _FILES_FOR_RAY = 12, 256
_AGENTS_CODE = partial(import_module, "fedftrl.simulation.actor")


@contextmanager
def ray_session(
    address: str | None, actors: int = 0, prepare: Callable[[], object] | None = _AGENTS_CODE
) -> Iterator[bool]:
    """Yields whether this Ray is private: started here, on loopback, and ending with the block.

    A cluster that is joined is only left again, and a Ray that the caller started is left as it is.
    On Linux a private Ray forks its workers from a process that has called `prepare`, if given.
    """
    if ray.is_initialized():
        _refuse_another(address)
        yield False
        return
    allow_open_files(_FILES_FOR_RAY + _FILES_AN_ACTOR * actors, "Ray")
    if address is None and "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:
        address = "auto"  # inside `ray job submit`
    private = address in (None, "local")
    stack = ExitStack()
    try:
        stack.enter_context(patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        stack.enter_context(patch.object(worker, "print_to_stdstream", _print_without_chatter))
        with _keeping_sigterm():
            if private:
                _start(stack, prepare)
            else:
                _join(str(address))
        yield private
    finally:
        with _interrupts_put_off(), stack:
            if private or ray.is_initialized():
                ray.shutdown()


def _start(stack: ExitStack, prepare: Callable[[], object] | None) -> None:
    """What must last as long as this Ray goes on `stack`."""
    temp_dir = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    if len(os.fsencode(temp_dir)) > _LONGEST_TEMP_DIR:
        temp_dir = "/tmp"
    environment = _QUIET | _ON_LOOPBACK | stack.enter_context(reaping())
    # Given no token, Ray would write one into the home folder. It keeps the first that it reads.
    environment |= {"RAY_TMPDIR": temp_dir, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    forget_token = AuthenticationTokenLoader.instance().reset_cache
    forget_token()
    stack.callback(forget_token)
    script = None
    try:
        if prepare and sys.platform == "linux":  # macOS's own libraries do not survive a fork
            Path(temp_dir).mkdir(parents=True, exist_ok=True)
            environment |= stack.enter_context(fork_server.serving(prepare, temp_dir, environment))
            script = fork_server.__file__
        with (
            _environment(environment),
            patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            patch.object(parameter, "RayParams", partial(parameter.RayParams, worker_path=script)),
            # With statistics and the dashboard both off, Ray would still start this server, and it
            # would still ask cloud metadata addresses where it is.
            patch.object(node.Node, "start_api_server", lambda *_, **__: None),
            patch.object(node.Node, "start_monitor", lambda *_, **__: None),  # the autoscaler
        ):
            ray.init(
                address="local",
                include_dashboard=False,
                num_gpus=0,
                # Every process maps the whole store, by default 30% of the machine's memory.
                object_store_memory=(space := soft_limit("RLIMIT_AS")) and space // 8,
                logging_level=logging.ERROR,
            )
    except Exception as error:
        raise RunError(f"Ray did not start: {_one_line(error)}") from None


def _join(address: str) -> None:
    """Ray retries a dead address for minutes, so it is knocked at first, and then given a limit."""
    if address != "auto":
        _knock(address)
    joined: Future[Any] = Future()

    def join() -> None:
        try:
            joined.set_result(ray.init(address=address, logging_level=logging.CRITICAL))
        except BaseException as error:
            joined.set_exception(error)

    threading.Thread(target=join, daemon=True).start()
    try:
        joined.result(_JOIN_S)
    except Exception as error:
        cause = _one_line(error) if joined.done() else f"no Ray answered within {_JOIN_S} s"
        raise InputError(f"engine.address: cannot join {address}: {cause}") from None


def _refuse_another(address: str | None) -> None:
    """A process can be connected to only one Ray, whose head may go by several names."""
    if address is None or address in ("auto", "local") or "://" in address:
        return
    joined, (host, port) = ray.get_runtime_context().gcs_address, _split(address)
    head, head_port = _split(joined)
    with suppress(OSError):
        if port == head_port and socket.gethostbyname(host) in (head, "127.0.0.1"):
            return
    if address != joined:
        raise InputError(
            f"engine.address: this process is already connected to the Ray at {joined}, not "
            f'{address}; use "auto", or call ray.shutdown() first'
        )


def _split(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname and parts.port:
            return parts.hostname, parts.port
    raise InputError(f'engine.address: {address!r} is neither HOST:PORT nor "auto"')


def _knock(address: str) -> None:
    place = _split(address)
    try:
        socket.create_connection(place, timeout=5).close()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"engine.address: {address} does not answer: {cause}") from None


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray installs a handler of its own, which prints a native stack trace."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


@contextmanager
def _interrupts_put_off() -> Iterator[None]:
    """A Ray that is half shut down crashes the process at its exit."""
    came: list[int] = []
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                if callable(handler := signal.getsignal(number)):
                    stack.callback(signal.signal, number, handler)
                    signal.signal(number, lambda which, _: came.append(which))
        yield
    if came:
        signal.raise_signal(came[0])


def _print_without_chatter(batch: dict[str, Any], *_: Any, **__: Any) -> None:
    """Ray prints a paragraph when there are more actors than cores, and when one dies. Both are
    expected here. What the actors themselves print still shows, on standard error."""
    if str(batch.get("pid")).isdigit():
        for line in batch["lines"]:
            if not line.startswith(":"):  # Ray's own markers
                print(f"(actor {batch['pid']}) {line}", file=sys.stderr)


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables.keys() & os.environ.keys()}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _one_line(error: BaseException) -> str:
    """Ray's errors may quote whole logs. Those about a token are short, and end with the cure."""
    line = " ".join(str(error).split()) or type(error).__name__
    return line if isinstance(error, ray.exceptions.AuthenticationError) else line[:300]
