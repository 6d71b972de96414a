"""The filesystems that the benchmark compares."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import (ACCESS_KEY, SECRET_KEY, Bucket, FuseMount, Gateway, Minio, Mount, Server,
                     find_tool, program)

Mounter = Callable[[Path, Bucket], FuseMount]

STORES: dict[str, Callable[[Path], Server]] = {
    "gateway": lambda directory: Gateway(directory, release=True),
    "minio": Minio,
}


@dataclass(frozen=True)
class Contender:
    name: str
    store: str  # a key of STORES; the first contender on a store is compared with the others
    mount: Mounter
    tools: tuple[str, ...] = ()  # third-party programs that it cannot run without
    keeps_data: bool = True

    def missing(self) -> list[str]:
        return [tool for tool in self.tools if not find_tool(tool)]


def ours(path: Path, bucket: Bucket) -> FuseMount:
    return Mount(path, bucket, release=True)


def ceiling(path: Path, bucket: Bucket) -> FuseMount:
    return FuseMount(path, [program("fuse-ceiling", release=True), path])


def s3fs(path: Path, bucket: Bucket) -> FuseMount:
    # It stages every file in tmpdir, so that is on tmpfs too.
    options = f"url={bucket.server.endpoint},use_path_request_style,tmpdir={path.parent}"
    return FuseMount(path, [find_tool("s3fs"), bucket.name, path, "-f", "-o", options])


def rclone(flags: str = "") -> Mounter:
    return lambda path, bucket: FuseMount(
        path,
        [find_tool("rclone"), "mount", f":s3:{bucket.name}", path, "--s3-provider", "Minio",
         "--s3-endpoint", bucket.server.endpoint, "--cache-dir", path.parent, *flags.split()],
        env={"RCLONE_S3_ACCESS_KEY_ID": ACCESS_KEY, "RCLONE_S3_SECRET_ACCESS_KEY": SECRET_KEY})


RCLONE_TUNED = ("--use-server-modtime --no-checksum --s3-disable-checksum "
                "--s3-use-unsigned-payload true --s3-chunk-size 16M --max-read-ahead 4M "
                "--vfs-read-chunk-size off")

CONTENDERS = [
    Contender("s3rdmafs, `ucx` to the gateway", "gateway", ours),
    Contender("FUSE ceiling", "gateway", ceiling, keeps_data=False),
    Contender("s3rdmafs, HTTP to MinIO", "minio", ours, ("minio",)),
    Contender("s3fs", "minio", s3fs, ("minio", "s3fs")),
    Contender("rclone", "minio", rclone(), ("minio", "rclone")),
    Contender("rclone, tuned", "minio", rclone(RCLONE_TUNED), ("minio", "rclone")),
]
