"""The bare S3 client with which the gateway's tests send what no SDK would."""

import base64
import contextlib
import hashlib
import http.client
import ssl
import zlib
from dataclasses import dataclass
from xml.etree import ElementTree

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import ACCESS_KEY, SECRET_KEY, wait_until
from harness.daemon import PATIENCE

UNSIGNED = "UNSIGNED-PAYLOAD"
TOO_LARGE = 400, "EntityTooLarge"


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def text(self, element):
        return ElementTree.fromstring(self.body).findtext(f".//{{*}}{element}")

    @property
    def error(self):
        return self.status, self.text("Code")


class Signer(SigV4Auth):
    """Signs the path just as it is."""

    def _normalize_url_path(self, path):
        return path


def sign(server, method, target, headers=None, keys=(ACCESS_KEY, SECRET_KEY)):
    request = AWSRequest(method, server.endpoint + target,
                         {"x-amz-content-sha256": UNSIGNED, **(headers or {})})
    request.headers["Host"] = server.address
    Signer(Credentials(*keys), "s3", "any-region").add_auth(request)
    return dict(request.headers.items())


def trust(server):
    return ssl.create_default_context(cafile=server.ca_bundle)


def connect(server):
    if server.ca_bundle:
        return contextlib.closing(http.client.HTTPSConnection(
            server.host, server.port, timeout=PATIENCE, context=trust(server)))
    return contextlib.closing(http.client.HTTPConnection(server.host, server.port, PATIENCE))


def send(server, method, target, headers, body=None):
    with connect(server) as connection:
        connection.request(method, target, body, headers)
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())


def call(bucket, method, rest="", headers=None, body=None):
    """A signed request. What follows the bucket and its slash is given in encoded form."""
    target = f"/{bucket.name}/{rest}"
    return send(bucket.server, method, target, sign(bucket.server, method, target, headers), body)


@contextlib.contextmanager
def half_sent(bucket, key, body):
    """A connection on which a PUT has been taken up, and lacks the last byte of its body."""
    target = f"/{bucket.name}/{key}"
    headers = sign(bucket.server, "PUT", target, {"Content-Length": str(len(body))})
    with connect(bucket.server) as connection:
        connection.request("PUT", target, body[:-1], headers)
        wait_until(lambda: private(bucket.server, "tmp"), "the gateway to start writing")
        yield connection


def directory(bucket):
    return bucket.server.root / bucket.name


def private(server, area):
    return list((server.root / ".s3rdma/v1" / area).iterdir())


def b64(data):
    return base64.b64encode(data).decode()


def crc32(data):
    return zlib.crc32(data).to_bytes(4, "big")


def sha256(data):
    return hashlib.sha256(data).digest()


class Upload:
    def __init__(self, bucket, key="d/k", headers=None):
        self.bucket, self.etags = bucket, {}
        self.id = call(bucket, "POST", f"{key}?uploads", headers).text("UploadId")
        self.target = f"{key}?uploadId={self.id}"

    def send(self, number, data, headers=None):
        reply = call(self.bucket, "PUT", f"{self.target}&partNumber={number}", headers, data)
        if reply.status == 200:
            self.etags[number] = reply.headers["ETag"]
        return reply

    def copy(self, number, source, **headers):
        """The keywords are what follows x-amz-copy-source- in a header's name."""
        headers = {f"x-amz-copy-source-{name.replace('_', '-')}": value
                   for name, value in headers.items()}
        reply = call(self.bucket, "PUT", f"{self.target}&partNumber={number}",
                     {"x-amz-copy-source": source, **headers})
        if reply.status == 200:
            self.etags[number] = reply.text("ETag")
        return reply

    def complete(self, numbers=None, headers=None, extra=""):
        parts = "".join(f"<Part><ETag>{self.etags[number]}</ETag>{extra}"
                        f"<PartNumber>{number}</PartNumber></Part>"
                        for number in numbers or sorted(self.etags))
        return call(self.bucket, "POST", self.target, headers,
                    f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>".encode())


def head(bucket, method, rest, headers=None):
    """A signed request, up to its body."""
    target = f"/{bucket.name}/{rest}"
    lines = [f"{name}: {value}"
             for name, value in sign(bucket.server, method, target, headers).items()]
    return "\r\n".join([f"{method} {target} HTTP/1.1", *lines, "", ""]).encode()


def reply_on(client):
    reply = http.client.HTTPResponse(client)
    reply.begin()
    return Reply(reply.status, reply.headers, reply.read())


def was_closed(client):
    with contextlib.suppress(ConnectionError):
        return client.recv(1) == b""
    return True
