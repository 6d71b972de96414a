"""A bucket, as an ordinary S3 client sees it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from .data import digest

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
        if body:  # an empty one goes with "Expect", and MinIO's answer then confuses boto3
            arguments["Body"] = body
        return self.s3.put_object(Bucket=self.name, Key=key, **arguments)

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

    def uploads(self, prefix: str = "") -> list[Any]:
        """The unfinished multipart uploads, each with its Key and UploadId."""
        return [upload for upload in self._list("list_multipart_uploads", "Uploads", prefix)
                if self.server.holds_upload(self, upload)]

    def remove(self) -> None:
        """Remove the bucket and all that it holds."""
        for upload in self.uploads():
            self.s3.abort_multipart_upload(Bucket=self.name, Key=upload["Key"],
                                           UploadId=upload["UploadId"])
        self.server.remove_bucket(self)

    def _list(self, operation: str, field: str, prefix: str) -> list[Any]:
        pages = self.s3.get_paginator(operation).paginate(Bucket=self.name, Prefix=prefix)
        return [entry for page in pages for entry in page.get(field, [])]
