"""The filesystems that the benchmark compares."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import FuseMount, Mount, RivalMount, find_tool, program, run
from stores import Store, credentials, region

Mounter = Callable[[Path, Store], FuseMount]

READ_AHEAD_KIB = 4096
RCLONE_TUNED = ("--use-server-modtime --no-checksum --s3-disable-checksum "
                "--s3-use-unsigned-payload true --s3-chunk-size 16M --max-read-ahead 4M "
                "--vfs-read-chunk-size off")
RIVALS = "s3fs", "rclone", "rclone-tuned", "mountpoint", "geesefs"


@dataclass(frozen=True)
class Contender:
    """One way to reach the objects: a filesystem with particular options, or plain curl."""

    key: str
    name: str
    store: str | None  # None if it stores no data, so that there is nothing to verify
    mount: Mounter | None  # None for curl
    tool: str | None = None  # the third-party program that it needs
    through_gateway: bool = False  # it reaches the store through a gateway with --upstream

    @property
    def tools(self) -> list[str]:
        return [tool for tool in ("minio" if self.store == "minio" else None, self.tool) if tool]

    def missing(self) -> list[str]:
        return [tool for tool in self.tools if not find_tool(tool)]


def version(tool: str) -> str:
    result = run(find_tool(tool), "--version", check=False)
    match = re.search(r"RELEASE\S+|\d+(\.\d+)+", result.stdout + result.stderr)
    return match[0] if match else "of an unknown version"


@dataclass(frozen=True)
class Ours:
    """Mounts s3rdmafs itself."""

    options: str  # as given to -o; if an option is repeated, the last value wins

    def __call__(self, path: Path, store: Store) -> Mount:
        pairs = (option.partition("=") for option in self.options.split(",") if option)
        settings: dict[str, Any] = {name: value or True for name, _, value in pairs}
        settings["endpoint"] = store.endpoint
        return Mount(path, store.bucket, store.prefix.rstrip("/"), release=True, **settings)


class Ceiling(FuseMount):
    """A mount of fuse-ceiling.c, which does no work and so shows the speed limit of FUSE."""

    def start(self) -> None:
        """s3rdmafs raises its own kernel read-ahead, so raise the ceiling's too, to be fair."""
        super().start()
        device = self.path.stat().st_dev
        setting = Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}/read_ahead_kb")
        try:
            setting.write_text(str(READ_AHEAD_KIB))
        except OSError as problem:
            print(f"the ceiling keeps the default read-ahead: {problem}", file=sys.stderr)


def ceiling(*arguments: str) -> Mounter:
    return lambda path, _: Ceiling(path, [program("fuse-ceiling", release=True), path, *arguments])


def _with_prefix(store: Store, separator: str) -> str:
    return store.bucket.name + (separator + store.prefix.rstrip("/") if store.prefix else "")


def _ca_bundle_env(variable: str, store: Store) -> dict[str, str]:
    bundle = store.bucket.server.ca_bundle
    return {variable: str(bundle)} if bundle else {}


def s3fs(path: Path, store: Store) -> FuseMount:
    # s3fs keeps a copy of every open file in tmpdir, so put that on the scratch tmpfs too.
    options = (f"url={store.endpoint},endpoint={region()},use_path_request_style,"
               f"tmpdir={path.parent}")
    if store.prefix:
        # Without this, s3fs 1.97 cannot mount a prefix, even one that has a directory marker.
        options += ",compat_dir"
    command = [find_tool("s3fs"), _with_prefix(store, ":/"), path, "-f", "-o", options]
    keys = zip(("AWSACCESSKEYID", "AWSSECRETACCESSKEY"), credentials())  # as s3fs 1.90 names them
    return RivalMount(path, command, env={**dict(keys), **_ca_bundle_env("CURL_CA_BUNDLE", store)})


def rclone(flags: str = "") -> Mounter:
    def mount(path: Path, store: Store) -> FuseMount:
        names = "RCLONE_S3_ACCESS_KEY_ID", "RCLONE_S3_SECRET_ACCESS_KEY", "RCLONE_S3_SESSION_TOKEN"
        # Without this flag, rclone would try to create the user's bucket.
        no_create = ["--s3-no-check-bucket"] if store.prefix else []
        return RivalMount(
            path,
            [find_tool("rclone"), "mount", f":s3:{_with_prefix(store, '/')}", path,
             "--s3-provider", "Minio", "--s3-endpoint", store.endpoint, "--s3-region", region(),
             "--cache-dir", path.parent, *no_create, *flags.split()],
            env={**dict(zip(names, credentials())), **_ca_bundle_env("RCLONE_CA_CERT", store),
                 "AWS_CA_BUNDLE": None, "RCLONE_CONFIG": os.devnull})
    return mount


def mountpoint(path: Path, store: Store) -> FuseMount:
    prefix = ["--prefix", store.prefix] if store.prefix else []
    return RivalMount(path, [find_tool("mount-s3"), "--foreground", "--force-path-style",
                             "--endpoint-url", store.endpoint, "--region", region(), *prefix,
                             store.bucket.name, path])


def geesefs(path: Path, store: Store) -> FuseMount:
    return RivalMount(path, [find_tool("geesefs"), "-f", "--endpoint", store.endpoint,
                             "--region", region(), _with_prefix(store, ":"), path])


def _others(store: str) -> list[Contender]:
    return [
        Contender("s3fs", "s3fs", store, s3fs, "s3fs"),
        Contender("rclone", "rclone", store, rclone(), "rclone"),
        Contender("rclone-tuned", "rclone, tuned", store, rclone(RCLONE_TUNED), "rclone"),
        Contender("mountpoint", "Mountpoint", store, mountpoint, "mount-s3"),
        Contender("geesefs", "GeeseFS", store, geesefs, "geesefs"),
        Contender("curl", "one `curl`", store, None, "curl"),
        Contender("ceiling", "FUSE ceiling", None, ceiling()),
        Contender("ceiling-direct", "FUSE ceiling, `direct_io`", None, ceiling("-o", "direct_io")),
    ]


def local_contenders(options: str) -> list[Contender]:
    return [
        Contender("rdma", "s3rdmafs, `ucx` to the gateway", "gateway", Ours(options)),
        Contender("rdma-off", "s3rdmafs, HTTP to the gateway", "gateway",
                  Ours(f"{options},rdma=off")),
        Contender("http", "s3rdmafs, HTTP to MinIO", "minio", Ours(options)),
        Contender("upstream", "s3rdmafs, `ucx` through the gateway to MinIO", "minio",
                  Ours(f"{options},rdma=ucx"), through_gateway=True),
        *_others("minio"),
    ]


def remote_contenders(options: str) -> list[Contender]:
    return [
        Contender("rdma", "s3rdmafs, RDMA", "remote", Ours(options)),
        Contender("http", "s3rdmafs, HTTP", "remote", Ours(f"{options},rdma=off")),
        *_others("remote"),
    ]
