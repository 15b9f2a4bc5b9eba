"""Lets a private Ray fork its workers from one process that has loaded everything already.

A fresh worker spends over a second of CPU on importing Ray, NumPy and numba and on loading kernels.
So Ray is given this file as its worker's script. Run that way, it hands its arguments, environment
and standard streams to the server, whose child goes on as Ray's own worker. The server is a new
process, not a copy of the driver, so it holds nothing of a run's seed or data.
"""

import gc
import os
import pickle
import runpy
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SOCKET = "FEDFTRL_FORK_SERVER"
_WORKER = "ray._private.workers.default_worker"
_STREAMS = [0, 1, 2]


@contextmanager
def serving(
    prepare: Callable[[], object], temp_dir: str, environment: dict[str, str]
) -> Iterator[dict[str, str]]:
    """Yields the variables that Ray must be started with. Workers wait until `prepare` has run."""
    import subprocess  # here, since every worker starts by running this file
    import tempfile

    # Whoever can connect can run code, and only this user can enter the folder.
    with tempfile.TemporaryDirectory(prefix="fedftrl-", dir=temp_dir) as folder:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(path := f"{folder}/fork")
            listener.listen()
            server = subprocess.Popen(
                [sys.executable, "-P", __file__, "serve", pickle.dumps(prepare).hex()],
                stdin=listener.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | environment,
                start_new_session=True,
            )
        try:
            yield {_SOCKET: path}
        finally:
            server.kill()
            server.wait()


def _serve(pickled: str) -> None:
    """Returns only in a child, which then stands where the worker that asked did."""
    gc.disable()
    runpy.run_module(_WORKER)  # only its imports
    pickle.loads(bytes.fromhex(pickled))()
    gc.freeze()  # or each child's collector would touch, and so copy, every page
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as listener:
        while True:
            with listener.accept()[0] as asker:
                if os.fork() == 0:
                    return _take_over(asker)


def _take_over(asker: socket.socket) -> None:
    os.setsid()  # Ray ends a worker's whole process group
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for own, theirs in zip(_STREAMS, socket.recv_fds(asker, 1, len(_STREAMS))[1], strict=True):
        os.dup2(theirs, own)
        os.close(theirs)
    with asker.makefile("rb") as request:
        sys.argv, environment = pickle.load(request)
    os.environ.update(environment)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()  # or all children would draw alike
    asker.sendall(b"!")


def _hand_over() -> bool:
    """False if the server has died, and this process must be the worker itself."""
    try:
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(os.environ[_SOCKET])
            socket.send_fds(server, [b"?"], _STREAMS)
            server.sendall(pickle.dumps((sys.argv, dict(os.environ))))
            return bool(server.recv(1))
    except OSError:
        return False


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        _serve(sys.argv[2])
    elif _hand_over():
        sys.exit()
    runpy.run_module(_WORKER, run_name="__main__", alter_sys=True)
