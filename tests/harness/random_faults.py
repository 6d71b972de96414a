"""Random faults of every kind, for Proxy.inject."""

import contextlib
import http.client
import random
import re
import threading
from collections import Counter, deque
from collections.abc import Iterator

from . import faults
from .proxy import Exchange, Fault, Request, Response

_TOKEN_REPLY = "x-amz-ucx-rdma-reply"
_LOOKUPS = "head", "list"
# HEADs and listings are most of the requests, so they fail at only this share of the usual rates.
_LOOKUP_SHARE = 0.15
_WRITES = "put", "copy", "rename", "complete", "delete"
_DENY = faults.error(403, "AccessDenied")


def _miscount(exchange: Exchange) -> None:
    response = exchange.forward()
    if _TOKEN_REPLY in response.headers:
        response.headers[_TOKEN_REPLY] = f"200:{0:016x}"
    exchange.reply(response)


def _do_and_deny(exchange: Exchange) -> None:
    exchange.forward()
    _DENY(exchange)


def _subject(request: Request) -> str:
    return request.key or request.query.get("prefix", "")


def _identity(exchange: Exchange) -> object:
    """A key that is the same for a request and its retries, and for no other request."""
    return (exchange.command, exchange.path,
            *map(exchange.seen.headers.get, ("x-amz-meta-s3rdmafs-write", "x-amz-client-token")))


def _land(exchange: Exchange) -> None:
    with contextlib.suppress(ConnectionError, http.client.HTTPException):  # the store is down
        exchange.forward()


class RandomFaults:
    """A fault for every request of one mount.

    With the chance `passing`, a request meets a fault that a retry gets over. With the chance
    `lasting`, it and the next few for its key are refused, which makes an operation fail. The kinds
    take turns. A stall ends in a reset after `stall` seconds.
    """

    def __init__(self, seed: object, passing: float, lasting: float, stall: float) -> None:
        self.fired: Counter[str] = Counter()  # by kind
        self.uploads_told: set[str] = set()  # ids that were sent to the mount
        self.uploads_used: set[str] = set()  # and that came back from it
        self._rates, self._stall, self._paused = (passing, lasting), stall, False
        self._outage, self._refusing = False, 0.0
        self._random, self._lock = random.Random(str(seed)), threading.Lock()
        self._refusals: Counter[str] = Counter()  # still to come, by key
        self._recent: deque[tuple[Request, str]] = deque(maxlen=30)
        self._harmed: set[str] = set()
        self._written: set[str] = set()
        self._late_writes: dict[object, Exchange] = {}
        self._late_transfers: list[Exchange] = []

    def kinds(self, tokens: bool) -> set[str]:
        """Those that a long enough run will meet."""
        passing, lasting = self._rates
        requests = [Request(op, "", "", {}, {"rdma-token": ""} if tokens else {}, 0)
                    for op in ("get", "copy")]
        return {kind for request in requests
                for kind in [*(self._passing(request) if passing else ()),
                             *(self._lasting(request) if lasting else ())]}

    def take_harmed(self) -> set[str]:
        """The keys whose operations have been given cause to fail, since the last call."""
        with self._lock:
            keys, self._harmed = self._harmed, set()
        return keys

    def take_written(self) -> set[str]:
        """The keys that the mount has tried to change, since the last call."""
        with self._lock:
            keys, self._written = self._written, set()
        return keys

    def recent(self) -> list[str]:
        """The last requests, each with its status and its fault."""
        with self._lock:
            return [f"{request.op} {_subject(request)} {request.status} {kind}"
                    for request, kind in self._recent]

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self._paused = True
            self._refusals.clear()
            self._late_writes.clear()
        try:
            yield
        finally:
            self._paused = False

    @contextlib.contextmanager
    def outage(self) -> Iterator[None]:
        """Every write fails meanwhile, in a way that a mount expects to pass."""
        self._outage = True
        try:
            yield
        finally:
            self._outage = False

    @contextlib.contextmanager
    def refusing(self, chance: float) -> Iterator[None]:
        """Meanwhile, each write has this further chance of being refused."""
        self._refusing = chance
        try:
            yield
        finally:
            self._refusing = 0.0

    def __call__(self, exchange: Exchange) -> None:
        request = exchange.seen
        with self._lock:
            if request.op in _WRITES:
                self._written.add(request.key)
            if "uploadId" in request.query:
                self.uploads_used.add(request.query["uploadId"])
            if self._late_transfers and self._random.random() < 0.05:
                self._release(self._late_transfers.pop(0))
            original = self._late_writes.pop(_identity(exchange), None)
            overtaken = original is not None and self._random.random() < 0.5
            kind, fault = self._choose(request) if not overtaken else ("", self._relay)
            self._recent.append((request, kind))
        if original and overtaken:
            response = exchange.forward()
            _land(original)
            self._pass_on(exchange, response)
            return
        if original:
            _land(original)
        fault(exchange)

    def _choose(self, request: Request) -> tuple[str, Fault]:
        if self._outage and request.op in (*_WRITES, "create", "part", "copy_part"):
            return "outage", faults.error(500, "InternalError")
        if self._paused:
            return "", self._relay
        key = _subject(request)
        passing, lasting = self._rates
        chance = self._random.random() / (_LOOKUP_SHARE if request.op in _LOOKUPS else 1)
        if request.op != "abort" and (self._refusals[key] or chance < lasting):
            self._refusals[key] = (self._refusals[key] or self._random.randint(1, 3)) - 1
            if not self._refusals[key]:
                del self._refusals[key]
            self._harmed.add(key)
            choices = self._lasting(request)
        elif self._refusing and request.op in _WRITES and self._random.random() < self._refusing:
            choices = self._lasting(request)
        elif chance < lasting + passing:
            choices = self._passing(request)
        else:
            return "", self._relay
        kind = min(choices, key=lambda kind: self.fired[kind] + 2 * self._random.random())
        self.fired[kind] += 1
        return kind, choices[kind]

    def _passing(self, request: Request) -> dict[str, Fault]:
        choices = {
            "throttled": faults.error(503, "SlowDown"),
            "5xx": faults.error(500, "InternalError"),
            "reset": faults.reset,
            "short body": faults.short_body,
            "stalled body": self._stall_body,
            "lost reply": faults.lose_reply,
        }
        # A batch of deletes has no retry that it could arrive with; see _hold_back().
        if request.op not in (*_LOOKUPS, "delete_many"):
            choices["late request"] = self._hold_back
        if request.op in ("copy", "complete"):
            choices["error in a 200"] = faults.error(200, "InternalError")
        if request.has_token:
            choices["token failed"] = faults.error(502, "RdmaTransferFailed")
        if request.has_token and request.op == "get":
            choices["token cut short"] = _miscount
        return choices

    @staticmethod
    def _lasting(request: Request) -> dict[str, Fault]:
        return {"refused": _DENY,
                **({"done but refused": _do_and_deny} if request.op in _WRITES else {})}

    def _relay(self, exchange: Exchange) -> None:
        self._pass_on(exchange, exchange.forward())

    def _pass_on(self, exchange: Exchange, response: Response) -> None:
        if exchange.seen.op == "create":
            self.uploads_told.update(re.findall("<UploadId>(.*?)<", response.body.decode()))
        exchange.reply(response)

    def _stall_body(self, exchange: Exchange) -> None:
        faults.short_body(exchange)
        exchange.proxy.closed.wait(self._stall)
        exchange.reset()

    def _hold_back(self, exchange: Exchange) -> None:
        """Delay a request until after the mount has given up on it. A read or a part may then
        arrive at any time. A write arrives just before or just after its retry: no client could
        stop a still later one from hitting a key that is back in its former state."""
        with self._lock:
            if exchange.seen.op in _WRITES:
                self._late_writes[_identity(exchange)] = exchange
            else:
                self._late_transfers.append(exchange)
        exchange.reset()

    def _release(self, exchange: Exchange) -> None:
        # A late part may replace a newer one, and the store then refuses to complete the upload.
        if exchange.seen.op == "part":
            self._harmed.add(exchange.seen.key)
        if exchange.seen.op != "create":  # a late upload could begin after the bucket's clean-up
            threading.Thread(target=_land, args=[exchange], daemon=True).start()
