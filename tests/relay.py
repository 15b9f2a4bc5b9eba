"""A TCP relay on loopback that loses bytes and breaks connections."""

import socket
import threading
from contextlib import suppress
from dataclasses import replace


class Relay:
    """Stands before a `Sockets` address. Each connection in turn carries as many bytes towards it
    as `budgets` says; what comes next is lost, and the connection is cut. Later ones are whole."""

    def __init__(self, target, budgets):
        self._target = "127.0.0.1", int(target.endpoint.rpartition(":")[2])
        self._budgets, self.cuts, self.carried = iter(budgets), 0, 0
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = replace(target, endpoint=f"tcp://127.0.0.1:{self._server.getsockname()[1]}")
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._server.accept()[0], socket.create_connection(self._target)
                for end in near, far:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for way in (near, far, next(self._budgets, 2**60)), (far, near, 2**60):
                    threading.Thread(target=self._pump, args=way, daemon=True).start()

    def _pump(self, source, target, budget):
        with source, suppress(OSError):
            while data := source.recv(65536):
                self.carried += len(data[:budget])
                target.sendall(data[:budget])
                if (budget := budget - len(data)) < 0:
                    self.cuts += 1
                    break
            target.shutdown(socket.SHUT_RDWR)

    def close(self):
        with self._server, suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
