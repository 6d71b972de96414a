"""The S3 store of a run: a server that we start, or a new prefix in the user's own bucket."""

import contextlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from delay_relay import FETCHED, REQUESTS
from harness import REGION, Bucket, Daemon, Gateway, Minio, Server, free_port
from harness.upstream import UpstreamGateway


def credentials() -> tuple[str, str, str]:
    """The access key, the secret, and the session token, which may be empty."""
    return (os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"],
            os.environ.get("AWS_SESSION_TOKEN", ""))


def region() -> str:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or REGION


class Relay(Daemon):
    """Runs delay_relay.py."""

    def __init__(self, server: Server, delay: float, directory: Path) -> None:
        super().__init__(directory / "relay.log")
        self._counter, port = directory / "relay.count", free_port()
        self._counter.write_bytes(bytes(16))
        self._arguments = port, server.port, delay, self._counter
        self.endpoint = f"http://127.0.0.1:{port}"

    def command(self) -> Sequence[object]:
        return [sys.executable, Path(__file__).with_name("delay_relay.py"), *self._arguments]

    def ready(self) -> bool:
        return "listening" in self.log()

    def fetched(self) -> int:
        """The bytes that the store has sent."""
        return self._count(FETCHED)

    def requests(self) -> int:
        return self._count(REQUESTS)

    def _count(self, index: int) -> int:
        return memoryview(self._counter.read_bytes()).cast("Q")[index]


class Remote(Server):
    """A store that somebody else runs."""

    def __init__(self, endpoint: str) -> None:
        Daemon.__init__(self, Path(os.devnull))
        trusted = os.environ.get("AWS_CA_BUNDLE")
        self.endpoint, self.ca_bundle = endpoint.rstrip("/"), Path(trusted) if trusted else None
        key, secret, token = credentials()
        self.s3 = self.client(region_name=region(), aws_access_key_id=key,
                              aws_secret_access_key=secret, aws_session_token=token or None)


@dataclass(frozen=True)
class Store:
    bucket: Bucket
    prefix: str = ""  # put before every key; unless empty, it ends in a slash
    relay: Relay | None = None
    gateway: UpstreamGateway | None = None

    @property
    def endpoint(self) -> str:
        """The endpoint for the contender. The benchmark's own requests go straight to the store."""
        return (self.relay or self.gateway or self.bucket.server).endpoint

    @property
    def undelayed(self) -> "Store":
        return replace(self, relay=None)

    def sizes(self, directory: str) -> list[int]:
        """The sizes of the objects in a directory, leaving out directory markers."""
        pages = self.bucket.s3.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket.name, Prefix=f"{self.prefix}{directory}/")
        return [entry["Size"] for page in pages for entry in page.get("Contents", [])
                if not entry["Key"].endswith("/")]

    def remove(self, directory: str = "") -> None:
        """Remove the objects and unfinished uploads whose keys start with prefix + directory."""
        bucket, start = self.bucket, self.prefix + directory
        assert start, "that would be the whole bucket"
        for upload in bucket.uploads(start):
            bucket.s3.abort_multipart_upload(Bucket=bucket.name, Key=upload["Key"],
                                             UploadId=upload["UploadId"])
        keys = [{"Key": key} for key in bucket.keys(start)]
        for first in range(0, len(keys), 1000):
            bucket.s3.delete_objects(Bucket=bucket.name,
                                     Delete={"Objects": keys[first:first + 1000], "Quiet": True})
        # A bulk delete does not raise when it refuses a key, so delete what is left one by one.
        for key in bucket.keys(start):
            bucket.delete(key)
        # MinIO keeps deleted data for minutes, in which the writes would fill the RAM.
        if isinstance(bucket.server, Minio):
            for deleted in bucket.server.root.glob(".minio.sys/tmp/.trash/*"):
                shutil.rmtree(deleted, ignore_errors=True)

    @contextlib.contextmanager
    def behind_relay(self, delay: float, directory: Path) -> Iterator["Store"]:
        relay = Relay(self.bucket.server, delay, directory)
        try:
            relay.start()
            yield replace(self, relay=relay)
        finally:
            relay.kill()

    @contextlib.contextmanager
    def behind_gateway(self, directory: Path) -> Iterator["Store"]:
        gateway = UpstreamGateway(directory, [self.bucket.server], release=True)
        try:
            gateway.start()
            yield replace(self, gateway=gateway)
        finally:
            gateway.close()


@contextlib.contextmanager
def local_store(name: str, directory: Path) -> Iterator[Store]:
    server = Minio(directory) if name == "minio" else Gateway(directory, release=True)
    try:
        server.start()
        yield Store(server.make_bucket())
    finally:
        server.close()


@contextlib.contextmanager
def remote_store(endpoint: str, bucket: str) -> Iterator[Store]:
    store = Store(Bucket(Remote(endpoint), bucket), f"s3rdmafs-bench-{secrets.token_hex(8)}/")
    store.bucket.put(store.prefix, ContentType="application/x-directory")  # s3fs needs a marker
    print(f"working under s3://{bucket}/{store.prefix}", file=sys.stderr)
    try:
        yield store
    finally:
        store.remove()
