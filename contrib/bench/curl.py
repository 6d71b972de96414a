"""Signed S3 requests by curl, which serves as a baseline and as a quick way to fill a store."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness import run
from stores import Store, credentials, region

TIMEOUT = 600


@dataclass(frozen=True)
class Transfer:
    key: str
    file: Path
    upload: bool
    headers: Mapping[str, str] = field(default_factory=dict)

    def settings(self, store: Store) -> Iterator[tuple[str, object]]:
        key, secret, token = credentials()
        server = store.bucket.server
        yield "url", f"{server.endpoint}/{store.bucket.name}/{store.prefix}{self.key}"
        yield "upload-file" if self.upload else "output", self.file
        yield "aws-sigv4", f"aws:amz:{region()}:s3"
        yield "user", f"{key}:{secret}"
        for name, value in {"x-amz-content-sha256": "UNSIGNED-PAYLOAD", **self.headers}.items():
            yield "header", f"{name}: {value}"
        if token:
            yield "header", f"x-amz-security-token: {token}"
        if server.ca_bundle:
            yield "cacert", server.ca_bundle


def curl(store: Store, transfers: Iterable[Transfer]) -> None:
    """Run the transfers. The keys go in a private file, since anyone can read a command line."""
    sections = ["fail\n" + "".join(f"{name} = {json.dumps(str(value), ensure_ascii=False)}\n"
                                   for name, value in transfer.settings(store))
                for transfer in transfers]
    parallel = ["--parallel", "--parallel-immediate", "--parallel-max", 8] * (len(sections) > 1)
    with tempfile.NamedTemporaryFile("w") as settings:
        settings.write("next\n".join(sections))
        settings.flush()
        run("curl", "--disable", "--no-progress-meter", "--fail-early", *parallel,
            "--config", settings.name, timeout=TIMEOUT)
