"""The S3 stores, each on a free loopback port with a directory of its own."""

import contextlib
import errno
import fcntl
import functools
import os
import secrets
import shutil
import socket
import ssl
import tempfile
import urllib.request
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import boto3
import botocore.session
from botocore.config import Config
from botocore.utils import parse_timestamp

from .bucket import Bucket
from .daemon import Daemon, Environment, run
from .environment import ACCESS_KEY, REGION, SECRET_KEY, find_tool, program

_claims: set[int] = set()
_ServerType = TypeVar("_ServerType", bound="Server")


@functools.cache
def _claims_file() -> int:
    path = Path(tempfile.gettempdir(), f"s3rdmafs-test-ports-{os.getuid()}")
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def free_port(host: str = "127.0.0.1") -> int:
    """A port that stays free until we use it, and while its server is down.

    It lies below those that the kernel gives out. Other test processes keep off it because we lock
    the byte at that offset in a shared file. All claims share one descriptor, since the close rule
    searches only so many of a process's descriptors.
    """
    first_ephemeral = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    ports = range(10_000, max(first_ephemeral, 20_000))
    while True:
        if (port := secrets.choice(ports)) in _claims:
            continue
        try:
            with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
                probe.bind((host, port))
                fcntl.lockf(_claims_file(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            _claims.add(port)
            return port
        except OSError as problem:
            if problem.errno not in (errno.EADDRINUSE, errno.EAGAIN):
                raise


def certify(directory: Path) -> Path:
    """Make a throw-away authority, and from it public.crt and private.key for 127.0.0.1 alone."""
    directory.mkdir(parents=True, exist_ok=True)
    ca, ca_key = directory / "ca.pem", directory / "ca.key"
    request = ("openssl req -x509 -nodes -days 2 -newkey ec "
               "-pkeyopt ec_paramgen_curve:prime256v1").split()
    run(*request, "-subj", "/CN=test authority", "-out", ca, "-keyout", ca_key,
        "-addext", "keyUsage=critical,keyCertSign")
    run(*request, "-subj", "/CN=test store", "-CA", ca, "-CAkey", ca_key,
        "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE",
        "-out", directory / "public.crt", "-keyout", directory / "private.key")
    return ca


def _parse_time(text: str) -> Any:
    """boto3's own parser guesses at the form, which is most of the cost of a listing."""
    try:
        return datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        return parse_timestamp(text)


@functools.cache
def _session() -> Any:
    core = botocore.session.get_session()
    core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parse_time)
    return boto3.Session(botocore_session=core)


class Server(Daemon):
    """A store. It keeps its port and its data over a restart."""

    transport = "http"  # what carries a mount's bytes to it, unless a test says otherwise
    guards_completion = True  # it enforces preconditions on CompleteMultipartUpload
    keeps_checksums = True
    is_shared = False  # many tests use it, so none may count its connections or threads

    def __init__(self, directory: Path, host: str = "127.0.0.1", ca_bundle: Path | None = None,
                 env: Environment | None = None, port: int | None = None) -> None:
        super().__init__(directory / "server.log", env)
        self.root = directory / "root"
        self.root.mkdir(parents=True, exist_ok=True)
        self.host, self.port, self.ca_bundle = host, port or free_port(host), ca_bundle
        self.address = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self.endpoint = f"{'https' if ca_bundle else 'http'}://{self.address}"
        self.s3 = self.client()

    def client(self, **arguments: Any) -> Any:
        """A new boto3 client that never retries. The arguments override boto3.client's."""
        return _session().client("s3", **{
            "endpoint_url": self.endpoint,
            "region_name": REGION,
            "aws_access_key_id": ACCESS_KEY,
            "aws_secret_access_key": SECRET_KEY,
            "verify": str(self.ca_bundle) if self.ca_bundle else None,
            "config": Config(signature_version="s3v4", s3={"addressing_style": "path"},
                             retries={"total_max_attempts": 1}),
            **arguments,
        })

    def ready(self) -> bool:
        try:
            self._probe()
        except OSError:
            return False
        return True

    def close(self) -> None:
        """End all its processes, for good."""
        self.kill()

    def make_bucket(self, name: str | None = None) -> Bucket:
        bucket = Bucket(self, name or f"bucket-{secrets.token_hex(4)}")
        self.s3.create_bucket(Bucket=bucket.name)
        return bucket

    def remove_bucket(self, bucket: Bucket) -> None:
        raise NotImplementedError

    def holds_upload(self, bucket: Bucket, upload: Any) -> bool:
        """Whether an entry in the bucket's list of uploads is to be believed."""
        return True

    def _probe(self) -> None:
        socket.create_connection((self.host, self.port), timeout=5).close()


class Gateway(Server):
    """Our s3rdma-gateway. A bucket's objects are the files under root / bucket.name."""

    transport = "ucx"

    def __init__(self, directory: Path, host: str = "127.0.0.1", release: bool = False,
                 env: Environment | None = None, arguments: Sequence[object] = (),
                 tls: bool = False, port: int | None = None) -> None:
        super().__init__(directory, host, certify(directory) if tls else None, env, port)
        if tls:
            arguments = ["--tls-cert", directory / "public.crt",
                         "--tls-key", directory / "private.key", *arguments]
        self.program, self.arguments = program("s3rdma-gateway", release), arguments

    def command(self) -> Sequence[object]:
        return [self.program, "--listen", self.address, "--root", self.root, *self.arguments]

    def remove_bucket(self, bucket: Bucket) -> None:
        shutil.rmtree(self.root / bucket.name)  # with anything put there that is not an object


class Minio(Server):
    """MinIO, which knows nothing of tokens. With tls, clients must trust ca_bundle."""

    def __init__(self, directory: Path, tls: bool = False) -> None:
        self._certificates = directory / "certificates"
        self._certificates.mkdir(parents=True)
        super().__init__(directory, ca_bundle=certify(self._certificates) if tls else None, env={
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        })

    def command(self) -> Sequence[object]:
        return [find_tool("minio") or "minio", "server", "--quiet", "--address", self.address,
                "--certs-dir", self._certificates, self.root]

    def remove_bucket(self, bucket: Bucket) -> None:
        def force(request: Any, **_: Any) -> None:
            request.headers["x-minio-force-delete"] = "true"  # with all that it holds

        self.s3.meta.events.register("before-sign.s3.DeleteBucket", force)
        try:
            self.s3.delete_bucket(Bucket=bucket.name)
        finally:
            self.s3.meta.events.unregister("before-sign.s3.DeleteBucket", force)

    def holds_upload(self, bucket: Bucket, upload: Any) -> bool:
        """MinIO lists the uploads of every bucket."""
        try:
            self.s3.list_parts(Bucket=bucket.name, Key=upload["Key"], UploadId=upload["UploadId"])
        except self.s3.exceptions.NoSuchUpload:
            return False
        return True

    def _probe(self) -> None:
        """MinIO listens some time before it can serve."""
        context = ssl.create_default_context(cafile=self.ca_bundle) if self.ca_bundle else None
        urllib.request.urlopen(f"{self.endpoint}/minio/health/cluster", timeout=5,
                               context=context).close()


@contextlib.contextmanager
def serving(server: _ServerType) -> Iterator[_ServerType]:
    """Runs a server for the length of a with statement, and then removes its files."""
    try:
        server.start()
        yield server
        server.stop()
    finally:
        server.close()
        shutil.rmtree(server.root)
