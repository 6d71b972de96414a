"""What a request with a cuObject token must be like, so that every known server takes it."""

import re
from collections.abc import Iterator

from .nic import Token
from .proxy import Request
from .signing import signed_names

_HEADERS = ("x-amz-rdma-token", "x-rdma-info")
_FOR_A_BODY = ("content-md5", "transfer-encoding", "x-amz-decoded-content-length", "x-amz-trailer")
_CRC64NVME_OF_NOTHING = "AAAAAAAAAAA="


def token_of(request: Request) -> Token | None:
    """Its cuObject token, in whichever header, if it has one that parses."""
    texts = [request.headers[name] for name in _HEADERS if name in request.headers]
    return Token.parse(texts[0]) if texts else None


def broken_rules(request: Request) -> Iterator[str]:
    headers = request.headers
    if not (names := [name for name in _HEADERS if name in headers]):
        return
    if not (token := token_of(request)):
        yield f"{headers[names[0]]!r} is not a token of 81 characters"
        return
    first_last = re.fullmatch(r"bytes=(\d+)-(\d+)", headers.get("range", ""))
    rules = {
        "there is one token": len(names) == 1,
        "only GET, PUT and UploadPart take a token": request.op in ("get", "put", "part"),
        "no token is for zero bytes": token.size > 0,
        "the token is signed": names[0] in signed_names(headers),
        "the payload is unsigned": headers.get("x-amz-content-sha256") == "UNSIGNED-PAYLOAD",
        "there is no body": request.size == 0,
        "an upload has Content-Length: 0":
            request.method != "PUT" or headers.get("content-length") == "0",
        "no header describes a body": not headers.keys() & _FOR_A_BODY
            and "aws-chunked" not in headers.get("content-encoding", ""),
        "the checksum is not that of an empty body":
            headers.get("x-amz-checksum-crc64nvme") != _CRC64NVME_OF_NOTHING,
        "the agent is cuobj": headers.get("x-amz-rdma-agent", "cuobj") == "cuobj",
        "a range has both ends": "range" not in headers or bool(first_last),
        "a range fits in the window":
            not first_last or int(first_last[2]) - int(first_last[1]) < token.size,
    }
    yield from (f"broke the rule that {rule}" for rule, kept in rules.items() if not kept)
