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


def test_bare_client_agrees_with_boto3(gateway_bucket):
    etag = call(gateway_bucket, "PUT", "a%20b%2B", body=b"data").headers["ETag"]
    assert gateway_bucket.get("a b+", IfMatch=etag) == b"data"
