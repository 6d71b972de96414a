"""Signed S3 requests by curl, which serves as a baseline and as a quick way to fill a store."""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness import MiB, run
from stores import Store, credentials, region

TIMEOUT = 600


@dataclass(frozen=True)
class Transfer:
    method: str
    key: str
    file: Path | None = None  # the body of a PUT, or where that of a GET goes
    headers: Mapping[str, str] = field(default_factory=dict)

    def settings(self, store: Store) -> Iterator[tuple[str, object]]:
        key, secret, token = credentials()
        server = store.bucket.server
        endpoint = (store.relay or server).endpoint
        yield "url", f"{endpoint}/{store.bucket.name}/{store.prefix}{self.key}"
        yield "request", self.method
        if self.method != "PUT":
            yield "output", self.file or os.devnull
        elif self.file and self.file.stat().st_size > MiB:
            yield "upload-file", self.file
        else:
            # With upload-file, curl would spend a round trip on "Expect: 100-continue".
            yield "data-binary", f"@{self.file or os.devnull}"
            yield "header", "Content-Type: application/octet-stream"
        yield "aws-sigv4", f"aws:amz:{region()}:s3"
        yield "user", f"{key}:{secret}"
        for name, value in {"x-amz-content-sha256": "UNSIGNED-PAYLOAD", **self.headers}.items():
            yield "header", f"{name}: {value}"
        if token:
            yield "header", f"x-amz-security-token: {token}"
        if server.ca_bundle:
            yield "cacert", server.ca_bundle


@contextlib.contextmanager
def prepared(store: Store, transfers: Iterable[Transfer],
             at_once: int) -> Iterator[Callable[[], object]]:
    """Yield a function that runs the transfers.

    The keys go in a private file, since anyone can read a command line.
    """
    sections = ["fail\n" + "".join(f"{name} = {json.dumps(str(value), ensure_ascii=False)}\n"
                                   for name, value in transfer.settings(store))
                for transfer in transfers]
    parallel = ["--parallel", "--parallel-immediate", "--parallel-max", at_once]
    with tempfile.NamedTemporaryFile("w") as settings:
        settings.write("next\n".join(sections))
        settings.flush()
        yield lambda: run("curl", "--disable", "--no-progress-meter", "--fail-early",
                          *parallel * (len(sections) > 1), "--config", settings.name,
                          timeout=TIMEOUT)


def curl(store: Store, transfers: Iterable[Transfer]) -> None:
    with prepared(store, transfers, 8) as start:
        start()
