"""How each cuObject server treats a token, from its public source code or manual.

None of this was checked against a running server. Where nothing is published, a comment says so,
and the guess is the one that is hardest on a client.
"""

from .data import GiB, MiB
from .proxy import Request, Response

REPLY = "x-amz-rdma-reply"
COUNT = "x-amz-rdma-bytes-transferred"

# How a server declines a token: with a Response, or by serving the request as if it had no token
# and adding these headers.
Refusal = Response | dict[str, str]


def error(status: int, code: str, reply: int | None = None) -> Response:
    headers = {"content-type": "application/xml", **({REPLY: str(reply)} if reply else {})}
    return Response(status, headers, (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f"<Error><Code>{code}</Code><Message>{code}</Message></Error>").encode())


class Standard:
    """The draft specification."""

    header = "x-amz-rdma-token"
    ops: tuple[str, ...] = ("get", "put", "part")  # those for which a token is honoured
    limit = 4 * GiB - 1
    verifies_checksums = True
    strict_multipart = False  # a declared checksum must be in every token part and at completion
    writes_in_order = True

    def takes(self, request: Request) -> bool:
        return request.op in self.ops

    def decline(self, request: Request) -> Refusal:
        return {REPLY: "501"} if request.op == "get" else error(200, "RDMANotSupported", 501)

    def too_large(self, request: Request) -> Refusal:
        return self.decline(request)

    def failed(self, request: Request) -> Refusal:
        return error(500, "RDMATransferFailed")

    def received(self, data: bytes) -> bytes:
        """The bytes that the server stores, given those in an upload's buffer."""
        return data

    def done(self, request: Request, response: Response, count: int) -> None:
        """Make the store's answer into that of a transfer by token."""
        response.headers[REPLY] = str(response.status)
        if request.op == "get":
            response.headers[COUNT] = str(count)

    def store_error(self, response: Response) -> None:
        """Change the store's own refusal of a request that had a token."""


class Versitygw(Standard):
    ops = ("get", "put")
    limit = GiB

    def decline(self, request: Request) -> Refusal:
        return error(501, "NotImplemented")

    def too_large(self, request: Request) -> Refusal:
        return self.failed(request)

    def failed(self, request: Request) -> Refusal:
        return error(500, "InternalError")

    def done(self, request: Request, response: Response, count: int) -> None:
        if count:
            super().done(request, response, count)
            response.headers[REPLY] = "200"


class VersitygwWithoutRdmaIp(Standard):
    ops = ()

    def decline(self, request: Request) -> Refusal:
        return {}


class Oblivious(VersitygwWithoutRdmaIp):
    """Knows neither tokens nor checksums, so a token PUT stores an empty object."""

    verifies_checksums = False


class Aistor(Standard):
    strict_multipart = True

    def decline(self, request: Request) -> Refusal:
        return error(501, "NotImplemented", 501)

    def failed(self, request: Request) -> Refusal:
        return error(500, "InternalError", 501)

    def done(self, request: Request, response: Response, count: int) -> None:
        super().done(request, response, count)
        if request.op == "part":
            response.headers[REPLY] = "206"


class AistorStandardBuild(Aistor):
    ops = ()


class CephStaged(Standard):
    limit = 8 * MiB

    def decline(self, request: Request) -> Refusal:
        return self.failed(request)

    def too_large(self, request: Request) -> Refusal:
        return error(503, "ServiceUnavailable")

    def failed(self, request: Request) -> Refusal:
        return error(500, "UnknownError")

    def done(self, request: Request, response: Response, count: int) -> None:
        response.headers.update({REPLY: str(response.status), COUNT: str(count)})


class CephStagedOff(CephStaged):
    ops = ()


class CephOsdDirect(Standard):
    """Its ETags are no MD5s; nor are the gateway's, which every personality passes on."""

    limit = 64 * MiB
    writes_in_order = False

    def decline(self, request: Request) -> Refusal:
        return {REPLY: "501"} if request.op == "get" else error(501, "NotImplemented", 501)


class CephOsdDirectDeclining(CephOsdDirect):
    ops = ()


class Noobaa(Standard):
    def decline(self, request: Request) -> Refusal:
        return error(501, "S3RdmaNotSupported")

    def failed(self, request: Request) -> Refusal:
        return error(500, "S3RdmaIoError")

    def done(self, request: Request, response: Response, count: int) -> None:
        response.headers.update({REPLY: str(response.status), COUNT: str(count)})


class NoobaaOff(Noobaa):
    ops = ()


class NoobaaEndingShort(Noobaa):
    """Stores half of each upload and verifies no checksum, so only the byte count in its reply
    shows the loss."""

    verifies_checksums = False

    def received(self, data: bytes) -> bytes:
        return data[:len(data) // 2]


class FlashBlade(Standard):
    ops: tuple[str, ...] = ("get", "put")  # whether it takes parts is not published

    def done(self, request: Request, response: Response, count: int) -> None:
        super().done(request, response, count)
        response.headers = {name: value for name, value in response.headers.items()
                            if not name.startswith("x-amz-checksum-")}


class FlashBladeRefusing(FlashBlade):
    """A FlashBlade that declines all tokens, as a real one does over HTTPS or IPv6."""

    ops = ()


class Dell(Standard):
    """Neither its reply nor its way of declining is published. This one ignores the token."""

    header = "x-rdma-info"
    ops = ("get", "put")

    def takes(self, request: Request) -> bool:
        return super().takes(request) and (request.op != "get" or "range" in request.headers)

    def decline(self, request: Request) -> Refusal:
        return {}


class DellWithoutReply(Dell):
    """Never confirms a transfer, so the client cannot tell a part whose token was ignored from one
    whose token was honoured."""

    verifies_checksums = False

    def done(self, request: Request, response: Response, count: int) -> None:
        pass


class Cloudian(Standard):
    pass


class Ddn(Standard):
    ops = ("get", "put")

    def decline(self, request: Request) -> Refusal:
        return error(400, "InvalidRequest")  # the form is not published


class Elbencho(Standard):
    def decline(self, request: Request) -> Refusal:
        return error(501, "NotImplemented", 501)

    def failed(self, request: Request) -> Refusal:
        return error(500, "InternalError", 500)

    def done(self, request: Request, response: Response, count: int) -> None:
        super().done(request, response, count)
        if response.status == 206:
            response.status = 200
            response.headers["transfer-encoding"] = "chunked"

    def store_error(self, response: Response) -> None:
        response.headers[REPLY] = str(response.status)


class ElbenchoWithoutContentRange(Elbencho):
    def done(self, request: Request, response: Response, count: int) -> None:
        super().done(request, response, count)
        response.headers.pop("content-range", None)
