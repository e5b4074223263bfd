"""Proxies on loopback that break a connection, or refuse a request, at a chosen point."""

import http.client
import select
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from enum import Enum
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

from terminal import LAB

Address = tuple[str, int]

# An address of their own, so that none takes the port of a server that is restarting.
ADDRESS = "127.0.4.1"


class Listener:
    """Attends to each connection in a thread."""

    def __init__(self, port: int = 0) -> None:
        self.socket = socket.create_server((ADDRESS, port), backlog=512)
        # The sizes of a real network, on which a stalled sender soon finds its own buffer full.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        self.port: int = self.socket.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        def handle(client: socket.socket) -> None:
            with client, suppress(OSError):
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                self.handle(client)

        with suppress(OSError):
            while True:
                threading.Thread(target=handle, args=[self.socket.accept()[0]], daemon=True).start()

    def handle(self, client: socket.socket) -> None:
        raise NotImplementedError

    def close(self) -> None:
        # Closing alone would leave it listening, for as long as a thread waits in `accept`.
        with self.socket, suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


class Fault(Enum):
    DROP = "drops"
    STALL = "stalls"
    SILENCE = "never-greets"


class Relay(Listener):
    """Passes bytes on until `should_trigger`, which is asked before each piece, with the count that clients have sent.

    From then until `restore`, all connections have the fault.
    """

    def __init__(self, server: Address, fault: Fault, should_trigger: Callable[[int], bool], port: int = 0) -> None:
        self.server, self.fault, self.should_trigger = server, fault, should_trigger
        self.sent = 0
        self.triggered, self.restored = threading.Event(), threading.Event()
        super().__init__(port)

    def trigger_if_due(self) -> bool:
        if self.restored.is_set() or not (
            self.fault is Fault.SILENCE or self.triggered.is_set() or self.should_trigger(self.sent)
        ):
            return False
        self.triggered.set()
        if self.fault is not Fault.DROP:
            self.restored.wait()
        return True

    def handle(self, client: socket.socket) -> None:
        if self.trigger_if_due():
            return
        with socket.create_connection(self.server) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            waiting = select.poll()
            routes = {client.fileno(): (client, server), server.fileno(): (server, client)}
            for number in routes:
                waiting.register(number, select.POLLIN)
            while True:
                for number, _ in waiting.poll():
                    source, sink = routes[number]
                    piece = source.recv(1 << 16)
                    self.sent += len(piece) if source is client else 0
                    if self.trigger_if_due() or not piece:
                        return
                    sink.sendall(piece)

    def restore(self) -> None:
        """Ends the connections that were held, and lets new ones through."""
        self.restored.set()

    def close(self) -> None:
        self.restore()
        super().close()


class Request(NamedTuple):
    method: str
    path: str
    body: str

    @property
    def is_write(self) -> bool:
        return self.method != "GET" and "dryRun" not in self.path


class Throttle(NamedTuple):
    retry_after: int


Injection = Throttle | Fault | None


def api_connection(port: int) -> http.client.HTTPSConnection:
    return http.client.HTTPSConnection(
        "127.0.0.1", port, context=ssl.create_default_context(cafile=LAB / "pki/api.crt")
    )


class ApiProxy(Listener):
    """Plain HTTP in front of an API server. `choose_fault` may throttle a request, or drop the answer to it."""

    def __init__(self, server_port: int, choose_fault: Callable[[Request], Injection]) -> None:
        self.server_port, self.choose_fault, self.lock = server_port, choose_fault, threading.Lock()
        super().__init__()

    def handle(self, client: socket.socket) -> None:
        with closing(api_connection(self.server_port)) as server:
            Exchange(client, self, server)


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, client: socket.socket, proxy: ApiProxy, upstream: http.client.HTTPSConnection) -> None:
        self.proxy, self.upstream = proxy, upstream
        super().__init__(client, client.getpeername(), None)  # type: ignore[arg-type]

    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.proxy.lock:
            injection = self.proxy.choose_fault(Request(self.command, self.path, body.decode()))
        if isinstance(injection, Throttle):
            text = b"Too many requests, please try again later.\n"
            self.begin(429, {"Retry-After": str(injection.retry_after), "Content-Length": str(len(text))})
            self.wfile.write(text)
            return
        self.upstream.request(self.command, self.path, body, dict(self.headers))
        reply = self.upstream.getresponse()
        if injection is Fault.DROP:
            self.close_connection = True
            return
        headers = {name: value for name, value in reply.getheaders() if name.startswith("Content-")}
        # Without a length, as of a watch, the end of the connection is the end of the body.
        self.begin(reply.status, headers | ({"Connection": "close"} if reply.length is None else {}))
        while piece := reply.read1():
            self.wfile.write(piece)
        reply.close()

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward
