"""Signature Version 4, for a server that checks a request and then passes on a changed one."""

import hashlib
import hmac
import re
from urllib.parse import parse_qsl, quote

from .environment import ACCESS_KEY, REGION, SECRET_KEY


def signed_names(headers: dict[str, str]) -> list[str]:
    match = re.search(r"SignedHeaders=([^, ]+)", headers.get("authorization", ""))
    return match[1].split(";") if match else []


def authorization(method: str, target: str, headers: dict[str, str], names: list[str],
                  pair: tuple[str, str] = (ACCESS_KEY, SECRET_KEY), service: str = "s3") -> str:
    """The Authorization header that covers these names, by default with the tests' own key."""
    path, _, query = target.partition("?")
    pairs = sorted((quote(name, safe=""), quote(value, safe=""))
                   for name, value in parse_qsl(query, keep_blank_values=True))
    canonical = "\n".join([
        method, path, "&".join(map("=".join, pairs)),
        *(f"{name}:{' '.join(headers.get(name, '').split())}" for name in names), "",
        ";".join(names), headers.get("x-amz-content-sha256", "")])
    date = headers.get("x-amz-date", "")
    scope = f"{date[:8]}/{REGION}/{service}/aws4_request"
    digest = hashlib.sha256(canonical.encode("latin-1")).hexdigest()
    key = f"AWS4{pair[1]}".encode()
    for text in *scope.split("/"), f"AWS4-HMAC-SHA256\n{date}\n{scope}\n{digest}":
        key = hmac.digest(key, text.encode(), "sha256")
    return (f"AWS4-HMAC-SHA256 Credential={pair[0]}/{scope}, "
            f"SignedHeaders={';'.join(names)}, Signature={key.hex()}")


def is_authentic(method: str, target: str, headers: dict[str, str],
                 pair: tuple[str, str] = (ACCESS_KEY, SECRET_KEY), service: str = "s3",
                 body: bytes = b"") -> bool:
    """S3 is told the hash of the body. Other services take it themselves."""
    if service != "s3":
        headers = {**headers, "x-amz-content-sha256": hashlib.sha256(body).hexdigest()}
    expected = authorization(method, target, headers, signed_names(headers), pair, service)
    return headers.get("authorization", "").replace(" ", "") == expected.replace(" ", "")
