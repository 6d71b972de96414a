"""A cuObject server: it moves the bytes that a token names through the fake NIC.

The objects are in the store behind it, which gets each request as plain S3 and verifies checksums.
"""

import re
from dataclasses import dataclass

from .data import KiB
from .nic import DEFAULT_DC_KEY, FakeNic, Token, WireError
from .personalities import Refusal, Standard, error
from .proxy import TOKEN_HEADERS, Exchange, Fault, Proxy, Request, Response
from .servers import Server
from .signing import authorization, is_authentic
from .token_rules import broken_rules, token_of

_STRIPE = 512 * KiB


@dataclass
class Call:
    """All of a request, so that it can be served after its connection has gone."""

    request: Request
    target: str
    body: bytes

    @staticmethod
    def of(exchange: Exchange) -> "Call":
        return Call(exchange.seen, exchange.path, exchange.body)


class Vendor(Proxy):
    """A Proxy, so faults can be injected. The personality can be replaced at any time.

    A request that breaks a rule of the dialect fails the test, when the server is closed.
    """

    def __init__(self, store: Server, personality: Standard, nic: FakeNic,
                 host: str = "127.0.0.1", dc_key: int | None = None) -> None:
        self.personality, self.nic = personality, nic
        self.dc_key = DEFAULT_DC_KEY if dc_key is None else dc_key
        self.moved: list[tuple[Request, Token]] = []  # the transfers that the wire carried
        self.wire_errors: list[str] = []
        self._violations: list[str] = []
        self._declared: dict[str, str] = {}  # the checksum algorithm, by upload
        super().__init__(store, host)

    def admit(self, request: Request) -> Fault:
        for problem in broken_rules(request):
            self._complain(request, problem)
        return super().admit(request)

    def answer(self, exchange: Exchange) -> None:
        response = self.serve(Call.of(exchange))
        if response.headers.get("transfer-encoding") == "chunked":
            _reply_with_no_chunks(exchange, response)
        else:
            exchange.reply(response)

    def serve(self, call: Call) -> Response:
        request, personality = call.request, self.personality
        if not is_authentic(request.method, call.target, request.headers):
            return error(403, "SignatureDoesNotMatch")
        if personality.header not in request.headers:
            return self._plain(call, personality)
        if not (token := token_of(request)):
            return error(400, "InvalidRDMAToken")
        outcome = self._by_token(call, token, personality)
        if isinstance(outcome, Response):
            return outcome
        response = self._plain(call, personality)
        response.headers.update(outcome)
        return response

    def close(self) -> None:
        super().close()
        assert not self._violations, "\n".join(self._violations[:20])

    def _complain(self, request: Request, problem: str) -> None:
        self._violations.append(f"{request.op} {request.key}: {problem}")

    def _plain(self, call: Call, personality: Standard) -> Response:
        request = call.request
        if request.op == "complete" and (algorithm := self._required_checksum(call, personality)):
            if call.body.count(b"<Part>") != call.body.count(f"<Checksum{algorithm}>".encode()):
                return error(400, "InvalidPart")
        response = self._ask_store(call, call.body, personality)
        if request.op == "create" and (upload := re.search(b"<UploadId>(.*?)<", response.body)):
            self._declared[upload[1].decode()] = request.headers.get("x-amz-checksum-algorithm", "")
        return response

    def _required_checksum(self, call: Call, personality: Standard) -> str:
        upload = call.request.query.get("uploadId", "")
        return self._declared.get(upload, "").upper() if personality.strict_multipart else ""

    def _by_token(self, call: Call, token: Token, personality: Standard) -> Refusal:
        request, algorithm = call.request, self._required_checksum(call, personality)
        unsummed = algorithm and f"x-amz-checksum-{algorithm.lower()}" not in request.headers
        if unsummed or not personality.takes(request):
            return personality.decline(request)
        if token.size > personality.limit:
            return personality.too_large(request)
        move = self._get if request.op == "get" else self._put
        try:
            response, count = move(call, token, personality)
        except WireError as problem:
            self.wire_errors.append(str(problem))
            return personality.failed(request)
        if response.status < 300:
            self.moved.append((request, token))
            personality.done(request, response, count)
        else:
            personality.store_error(response)
        return response

    def _get(self, call: Call, token: Token, personality: Standard) -> tuple[Response, int]:
        response = self._ask_store(call, b"", personality)
        if response.status >= 300:
            return response, 0
        if len(response.body) > token.size:
            self._complain(call.request, "asked for more than the window holds")
        data, response.body = response.body[:token.size], b""
        stripe = token.size if personality.writes_in_order else _STRIPE
        for offset in reversed(range(0, len(data), stripe)):
            self.nic.write(token, data[offset:offset + stripe], offset, self.dc_key)
        return response, len(data)

    def _put(self, call: Call, token: Token, personality: Standard) -> tuple[Response, int]:
        data = personality.received(self.nic.read(token, token.size, self.dc_key))
        return self._ask_store(call, data, personality), len(data)

    def _ask_store(self, call: Call, body: bytes, personality: Standard) -> Response:
        """Without the tokens of any fabric: the store would honour some that no vendor knows."""
        method = call.request.method
        headers = {name: value for name, value in call.request.headers.items()
                   if not name.endswith(TOKEN_HEADERS) and name != "expect"}
        if not personality.verifies_checksums:
            headers = {name: value for name, value in headers.items() if "checksum" not in name}
            if call.request.op == "complete":
                body = re.sub(rb"<(Checksum\w+)>.*?</\1>", b"", body)
                headers["x-amz-content-sha256"] = "UNSIGNED-PAYLOAD"
        headers["content-length"] = str(len(body))
        names = sorted(name for name in headers if name == "host" or name.startswith("x-amz-"))
        headers["authorization"] = authorization(method, call.target, headers, names)
        response = self.ask(method, call.target, headers.items(), body)
        response.headers.pop("transfer-encoding", None)
        return response


def _reply_with_no_chunks(exchange: Exchange, response: Response) -> None:
    exchange.seen.status = response.status
    exchange.send_response_only(response.status)
    for name, value in response.headers.items():
        if name not in ("connection", "content-length"):
            exchange.send_header(name, value)
    exchange.end_headers()
    exchange.wfile.write(b"0\r\n\r\n")
