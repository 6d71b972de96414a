"""Keys that expire: who gives them out, and a store's side of them."""

import json
import math
import re
import secrets
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from . import faults, signing
from .environment import ACCESS_KEY, SECRET_KEY
from .proxy import Exchange, Proxy, Response
from .servers import Server

ROLES = "/latest/meta-data/iam/security-credentials/"


@dataclass
class Keys:
    expire_at: float = math.inf
    id: str = field(default_factory=lambda: f"ASIA{secrets.token_hex(8)}")
    secret: str = field(default_factory=lambda: secrets.token_hex(20))
    token: str = field(default_factory=lambda: f"{secrets.token_urlsafe(60)}+/==")

    def as_profile(self, name: str = "default") -> str:
        return (f"[{name}]\naws_access_key_id = {self.id}\naws_secret_access_key = {self.secret}\n"
                f"aws_session_token = {self.token}\n")

    def fields(self, token_name: str) -> dict[str, str]:
        expiration = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.expire_at))
        return {"AccessKeyId": self.id, "SecretAccessKey": self.secret, token_name: self.token,
                "Expiration": expiration}


class Sts(Proxy):
    """STS at /sts, a container's agent at /agent, instance metadata, and the store behind them.

    The store takes only keys that were issued here, until they expire.
    """

    def __init__(self, store: Server) -> None:
        self.lifetime = 3600
        self.pass_word = secrets.token_hex(16)  # the web identity, and the agent's authorization
        self.issued: dict[str, Keys] = {}
        self.forms: list[dict[str, str]] = []  # that STS has granted, each with its "signer"
        self.used: Counter[str] = Counter()  # requests that the store has let in, by key
        self.refused = 0
        self._session = secrets.token_hex(16)
        self._counting = threading.Lock()
        super().__init__(store)

    def issue(self) -> Keys:
        keys = Keys(math.ceil(time.time()) + self.lifetime)
        self.issued[keys.id] = keys
        return keys

    def revoke_all(self) -> None:
        for keys in list(self.issued.values()):
            keys.expire_at = 0

    def answer(self, exchange: Exchange) -> None:
        if exchange.path == "/sts":
            self._assume_role(exchange)
        elif exchange.path == "/agent":
            self._give_json(exchange, exchange.seen.headers.get("authorization") == self.pass_word)
        elif exchange.path.startswith("/latest/"):
            self._give_metadata(exchange)
        else:
            self._guard_store(exchange)

    def _check(self, exchange: Exchange, service: str) -> tuple[str, str | None]:
        """The key that has signed, and the code of its refusal if there is one."""
        headers = exchange.seen.headers
        match = re.search("Credential=([^/]+)", headers.get("authorization", ""))
        signer = match[1] if match else ""
        own = Keys(id=ACCESS_KEY, secret=SECRET_KEY, token="") if service == "sts" else None
        if not (keys := own if signer == ACCESS_KEY else self.issued.get(signer)):
            return signer, "InvalidAccessKeyId"
        if not signing.is_authentic(exchange.command, exchange.path, headers,
                                    (keys.id, keys.secret), service, exchange.body):
            return signer, "SignatureDoesNotMatch"
        if headers.get("x-amz-security-token", "") != keys.token:
            return signer, "InvalidToken"
        return signer, "ExpiredToken" if time.time() >= keys.expire_at else None

    def _guard_store(self, exchange: Exchange) -> None:
        signer, code = self._check(exchange, "s3")
        with self._counting:
            self.refused += bool(code)
            self.used.update([] if code else [signer])
        if code:
            faults.error(400 if "Token" in code else 403, code)(exchange)
        else:
            exchange.rewrite(x_amz_security_token=None)
            exchange.relay()

    def _assume_role(self, exchange: Exchange) -> None:
        form = dict(parse_qsl(exchange.body.decode()))
        signer, code = self._check(exchange, "sts")
        if (action := form["Action"]) == "AssumeRoleWithWebIdentity":
            code = None if form["WebIdentityToken"] == self.pass_word else "InvalidIdentityToken"
        if code:
            body = (f"<ErrorResponse><Error><Code>{code}</Code><Message>{form}</Message></Error>"
                    "</ErrorResponse>").replace("&", "")
        else:
            self.forms.append({**form, "signer": signer})
            inside = "".join(f"<{name}>{value}</{name}>"
                             for name, value in self.issue().fields("SessionToken").items())
            body = (f'<{action}Response xmlns="https://sts.amazonaws.com/doc/2011-06-15/">'
                    f"<{action}Result><Credentials>{inside}</Credentials></{action}Result>"
                    f"</{action}Response>")
        exchange.reply(Response(403 if code else 200, {}, body.encode()))

    def _give_json(self, exchange: Exchange, allowed: bool) -> None:
        exchange.reply(Response(200, {}, json.dumps(self.issue().fields("Token")).encode())
                       if allowed else Response(401, {}))

    def _give_metadata(self, exchange: Exchange) -> None:
        headers = exchange.seen.headers
        allowed = headers.get("x-aws-ec2-metadata-token") == self._session
        if exchange.command == "PUT" and "x-aws-ec2-metadata-token-ttl-seconds" in headers:
            exchange.reply(Response(200, {}, self._session.encode()))
        elif allowed and exchange.path == ROLES:
            exchange.reply(Response(200, {}, b"node-role\n"))
        else:
            self._give_json(exchange, allowed and exchange.path == f"{ROLES}node-role")
