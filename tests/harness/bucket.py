"""A bucket, as an ordinary S3 client sees it."""

import contextlib
import http.client
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from botocore.exceptions import ClientError

from .data import digest
from .signing import authorization

if TYPE_CHECKING:
    from .servers import Server


class Bucket:
    def __init__(self, server: "Server", name: str) -> None:
        self.server, self.name, self.s3 = server, name, server.s3

    def put(self, key: str, body: bytes | Path = b"", **arguments: Any) -> Any:
        """Store bytes or a file in one request. The arguments and the reply are boto3's."""
        if isinstance(body, Path):
            with body.open("rb") as file:
                return self.s3.put_object(Bucket=self.name, Key=key, Body=file, **arguments)
        if body:  # boto3 sends an empty body with "Expect", and then misreads MinIO's answer.
            arguments["Body"] = body
        return self.s3.put_object(Bucket=self.name, Key=key, **arguments)

    def fill(self, objects: Mapping[str, bytes]) -> None:
        """Store many small objects by plain HTTP. boto3 would take longer than the store."""
        def put_each(keys: list[str]) -> None:
            server = self.server
            with contextlib.closing(http.client.HTTPConnection(server.host, server.port)) as store:
                for key in keys:
                    target = quote(f"/{self.name}/{key}")
                    headers = {"host": server.address, "x-amz-content-sha256": "UNSIGNED-PAYLOAD",
                               "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())}
                    headers["authorization"] = authorization("PUT", target, headers, list(headers))
                    store.request("PUT", target, objects[key], headers)
                    complaint = (reply := store.getresponse()).read()
                    assert reply.status == 200, complaint

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(put_each, [list(objects)[start::4] for start in range(4)]))

    def get(self, key: str, **arguments: Any) -> bytes:
        return bytes(self.s3.get_object(Bucket=self.name, Key=key, **arguments)["Body"].read())

    def digest(self, key: str) -> str:
        """For a large object: compare it with harness.digest(path)."""
        return digest(self.s3.get_object(Bucket=self.name, Key=key)["Body"])

    def head(self, key: str) -> Any:
        """boto3's reply, or None if there is no such object."""
        try:
            return self.s3.head_object(Bucket=self.name, Key=key)
        except ClientError as problem:
            if problem.response["Error"]["Code"] != "404":
                raise
            return None

    def delete(self, key: str) -> None:
        self.s3.delete_object(Bucket=self.name, Key=key)

    def keys(self, prefix: str = "") -> list[str]:
        return [entry["Key"] for entry in self._list("list_objects_v2", "Contents", prefix)]

    def sizes(self) -> dict[str, int]:
        return {entry["Key"]: entry["Size"]
                for entry in self._list("list_objects_v2", "Contents", "")}

    def uploads(self, prefix: str = "") -> list[Any]:
        """The unfinished multipart uploads, each with its Key and UploadId."""
        return [upload for upload in self._list("list_multipart_uploads", "Uploads", prefix)
                if self.server.holds_upload(self, upload)]

    def remove(self) -> None:
        """Free the room that the bucket takes. It is of no use afterwards."""
        for upload in self.uploads():
            self.s3.abort_multipart_upload(Bucket=self.name, Key=upload["Key"],
                                           UploadId=upload["UploadId"])
        self.server.remove_bucket(self)

    def _list(self, operation: str, field: str, prefix: str) -> list[Any]:
        pages = self.s3.get_paginator(operation).paginate(Bucket=self.name, Prefix=prefix)
        return [entry for page in pages for entry in page.get(field, [])]
