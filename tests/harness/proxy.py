"""An HTTP proxy on loopback that records a client's S3 requests and injects faults into them."""

import contextlib
import http.client
import http.server
import math
import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from . import signing
from .servers import Server, free_port

TOKEN_HEADERS = ("rdma-token", "x-rdma-info")  # how their names end
TRIAL_MARK = ".s3rdmafs-probe-if-"
LEASE_MARK = ".s3rdmafs-lease-"
_FRESH = 0.5  # seconds for which no store closes an idle connection


@dataclass
class Response:
    status: int
    headers: dict[str, str]  # names in lower case
    body: bytes = b""


@dataclass
class Request:
    """What the proxy saw of one request."""

    # get, head, put, copy, delete, delete_many, list, create, part, complete, abort; a subresource,
    # such as tagging or acl; or other
    op: str
    method: str
    key: str
    query: dict[str, str]
    headers: dict[str, str]  # names in lower case
    size: int  # of the body on the wire
    faulted: bool = False
    status: int | None = None  # of the reply to the client, once there is one

    @property
    def has_token(self) -> bool:
        return any(name.endswith(TOKEN_HEADERS) for name in self.headers)

    @property
    def is_trial(self) -> bool:
        """Whether the mount is trying a condition, as it does before the first write with one."""
        return TRIAL_MARK in self.key

    @property
    def is_lease(self) -> bool:
        return LEASE_MARK in (self.key or self.query.get("prefix", ""))


def _operation(method: str, key: str, query: dict[str, str], headers: dict[str, str]) -> str:
    for subresource in "tagging", "acl", "ownershipControls":
        if subresource in query:
            return subresource
    if method == "POST" and "delete" in query:
        return "delete_many"
    if not key:
        return "list" if method == "GET" and "list-type" in query else "other"
    if "renameObject" in query:
        return "rename"
    if "x-amz-copy-source" in headers:
        return "copy"
    if "uploadId" in query:
        return {"PUT": "part", "POST": "complete", "DELETE": "abort"}.get(method, "other")
    return "create" if method == "POST" else method.lower()


class _Upstream(http.client.HTTPConnection):
    """A connection to a store. Each costs the gateway a thread, which sanitizers make slow."""

    def __init__(self, store: Server) -> None:
        super().__init__(store.host, store.port)
        self.store, self.used = store, time.monotonic()

    def is_fit_for(self, store: Server) -> bool:
        if store is not self.store or not self.sock or time.monotonic() > self.used + _FRESH:
            return False
        (hangup := select.poll()).register(self.sock, select.POLLIN)
        return not hangup.poll(0)

    def ask(self, method: str, target: str, headers: Iterable[tuple[str, str]],
            body: bytes) -> Response:
        if not self.sock:  # or endheaders() would connect, where a reset is suppressed
            self.connect()
        self.putrequest(method, target, skip_host=True, skip_accept_encoding=True)
        for name, value in headers:
            self.putheader(name, value)
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            self.endheaders(body)  # the store may refuse a body early
        reply = self.getresponse()
        response = Response(reply.status, {name.lower(): value
                                           for name, value in reply.getheaders()}, reply.read())
        if body and reply.status >= 300:  # and then the rest of it may be unread
            self.close()
        self.used = time.monotonic()
        return response


class Exchange(http.server.BaseHTTPRequestHandler):
    """A client's connection and its current request. A fault takes one, and answers it or not."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, connection: socket.socket, proxy: "Proxy") -> None:
        self.proxy = proxy
        super().__init__(connection, ("", 0), None)  # type: ignore[arg-type]

    def _serve(self) -> None:
        path, _, raw_query = self.path.partition("?")
        in_host = ".s3.localhost:" in self.headers.get("Host", "")  # and so not in the path
        key = unquote(path[1:] if in_host else path[1:].partition("/")[2])
        query = dict(parse_qsl(raw_query, keep_blank_values=True))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.body = self._read_body()
        self.seen = Request(_operation(self.command, key, query, headers), self.command, key,
                            query, headers, len(self.body))
        self.proxy.admit(self.seen)(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _read(self, size: int) -> bytes:
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionResetError
        return data

    def _read_line(self) -> bytes:
        if not (data := self.rfile.readline()).endswith(b"\n"):
            raise ConnectionResetError
        return data

    def _read_body(self) -> bytes:
        if "Transfer-Encoding" not in self.headers:
            return self._read(int(self.headers.get("Content-Length", 0)))
        chunks = [self._read_line()]  # kept in their framing, since the header is forwarded too
        while size := int(chunks[-1].split(b";")[0], 16):
            chunks += [self._read(size + 2), self._read_line()]
        return b"".join([*chunks, *iter(self._read_line, b"\r\n"), b"\r\n"])

    def forward(self) -> Response:
        """Pass the request on unchanged, Host included, so that its signature holds."""
        return self.proxy.ask(self.command, self.path, self.headers.items(), self.body)

    def reply(self, response: Response, cut: bool = False) -> None:
        """Send a response, or with cut only half of it."""
        self.seen.status = response.status
        self.close_connection |= cut
        # A reply to a token has no body, so cut its status line instead.
        if cut and not response.body:
            self.wfile.write(b"HTTP/1.1 2")
            return
        headers = {name: value for name, value in response.headers.items()
                   if name not in ("connection", "transfer-encoding")}
        if self.command != "HEAD":
            headers["content-length"] = str(len(response.body))
        self.send_response_only(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body[:len(response.body) // 2] if cut else response.body)

    def rewrite(self, **changes: str | None) -> None:
        """Change or drop headers of the request, and sign it again. "_" stands for "-"."""
        for name, value in changes.items():
            del self.headers[name := name.replace("_", "-")]
            if value is not None:
                self.headers[name] = value
        headers = {name.lower(): value for name, value in self.headers.items()}
        names = [name for name in signing.signed_names(headers) if name in headers]
        self.headers.replace_header(
            "authorization", signing.authorization(self.command, self.path, headers, names))

    def relay(self) -> None:
        self.reply(self.forward())

    def reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True


Fault = Callable[[Exchange], None]


@dataclass
class Rule:
    fault: Fault
    ops: tuple[str, ...]
    when: Callable[[Request], object]
    times: float
    trials: bool
    leases: bool
    fired: int = 0

    def matches(self, request: Request) -> bool:
        wanted = not self.ops or request.op in self.ops
        wanted &= self.trials or not request.is_trial
        wanted &= self.leases or not request.is_lease
        return wanted and self.fired < self.times and bool(self.when(request))


class Proxy:
    """Stands at `endpoint`, in front of a store that speaks plain HTTP."""

    def __init__(self, store: Server, host: str = "127.0.0.1") -> None:
        self.store = store
        # Unless this is set before mounting, the gateway seems to lack renames, as other stores do.
        self.shows_renames = False
        self.requests: list[Request] = []
        self.trials: list[Request] = []  # the mount's probes of preconditions, kept apart
        self.leases: list[Request] = []  # and so are its requests on leases
        self.closed = threading.Event()
        self._rules: list[Rule] = []
        self._lock = threading.Lock()
        self._idle: list[_Upstream] = []
        self._down = False
        self._trouble: Exception | None = None
        port = free_port(host)  # bound by number, so that it stays ours during an outage
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, port), family=family)
        self.endpoint = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def inject(self, fault: Fault, *ops: str, times: float = math.inf,
               when: Callable[[Request], object] = lambda request: True,
               trials: bool = False, leases: bool = False) -> Rule:
        """Apply a fault to requests of these kinds, or to all. The first matching rule wins.

        The mount's trials of conditions are spared, unless `trials` is set, and likewise its
        requests on `leases`.
        """
        self._rules.append(rule := Rule(fault, ops, when, times, trials, leases))
        return rule

    def go_down(self) -> None:
        """Refuse new connections, and reset old ones when they are used, until heal()."""
        self._down = True
        self._listener.shutdown(socket.SHUT_RDWR)

    def heal(self) -> None:
        """Drop every rule, and end an outage."""
        self._rules, self._down = [], False
        self._listener.listen()

    def seen(self, *ops: str) -> list[Request]:
        return [request for request in self.requests if request.op in ops]

    def close(self) -> None:
        """Stop, and raise if the proxy itself or a fault has failed."""
        self.closed.set()
        if not self._down:
            self.go_down()
        with self._lock:
            while self._idle:
                self._idle.pop().close()
        if self._trouble:
            raise self._trouble

    def admit(self, request: Request) -> Fault:
        """Record a request, and choose what becomes of it."""
        with self._lock:
            (self.trials if request.is_trial else
             self.leases if request.is_lease else self.requests).append(request)
            if self._down:
                request.faulted = True
                return Exchange.reset
            for rule in self._rules:
                if rule.matches(request):
                    rule.fired += 1
                    request.faulted = True
                    return rule.fault
        return self.answer

    def answer(self, exchange: Exchange) -> None:
        """What becomes of a request that no rule takes."""
        exchange.relay()

    def ask(self, method: str, target: str, headers: Iterable[tuple[str, str]],
            body: bytes) -> Response:
        """Send the store exactly this request, once."""
        upstream = self._take_upstream()
        try:
            response = upstream.ask(method, target, headers, body)
        except BaseException:
            upstream.close()
            raise
        if not self.shows_renames:
            response.headers.pop("x-s3rdma-renames", None)
        with self._lock:
            if self.closed.is_set() or not upstream.store.is_shared:
                upstream.close()
            else:
                self._idle.append(upstream)
        return response

    def _take_upstream(self) -> _Upstream:
        with self._lock:
            while self._idle:
                if (upstream := self._idle.pop()).is_fit_for(self.store):
                    return upstream
                upstream.close()
        return _Upstream(self.store)

    def _accept(self) -> None:
        with self._listener:
            while not self.closed.is_set():
                try:
                    connection, _ = self._listener.accept()
                except OSError:  # not listening just now
                    self.closed.wait(0.02)
                else:
                    threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        try:
            # The client or the store may vanish at any point; the other end then sees that.
            with connection, contextlib.suppress(ConnectionError, http.client.IncompleteRead):
                Exchange(connection, self)
        except Exception as problem:
            self._trouble = self._trouble or problem
