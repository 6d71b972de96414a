"""The filesystems that the benchmark compares."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from curl import TIMEOUT
from harness import FuseMount, Mount, RivalMount, find_tool, program, run
from stores import Store, credentials, region

Mounter = Callable[[Path, Store], FuseMount]

READ_AHEAD_KIB = 4096
RCLONE_TUNED = ("--use-server-modtime --no-checksum --s3-disable-checksum "
                "--s3-use-unsigned-payload true --s3-chunk-size 16M --max-read-ahead 4M "
                "--vfs-read-chunk-size off")
MOUNTPOINT_TUNED = "--metadata-ttl indefinite --upload-checksums off --max-threads 64"
GEESEFS_TUNED = "--no-checksum --memory-limit 4000 --max-parallel-parts 32 --part-sizes 25"
BARE_REQUESTS = 64  # at once

GENERAL_RIVALS = "s3fs", "rclone", "rclone-tuned"
FAST_RIVALS = "mountpoint", "geesefs"
RIVALS = *GENERAL_RIVALS, *FAST_RIVALS


@dataclass(frozen=True)
class Contender:
    """One way to reach the objects: a filesystem with particular options, or a baseline."""

    key: str
    name: str
    store: str | None  # None if it stores no data, so that there is nothing to verify
    mount: Mounter | None  # None for curl and for a local file
    tool: str | None = None  # the third-party program that it needs
    through_gateway: bool = False  # it reaches the store through a gateway with --upstream
    needs_fsync: bool = False  # its close() does not wait for the store, so writers call fsync()
    flush: Callable[[Path], object] | None = None  # makes a mount store all that it has queued
    needs_cache_dir: bool = False
    keeps_attributes: bool = False  # it stores and shows modes, owners and times
    by_default: bool = True  # if False, it is measured only when --contenders names it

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
    build: Path | None = None  # a build directory other than this tree's

    def __call__(self, path: Path, store: Store) -> Mount:
        pairs = (option.partition("=") for option in self.options.split(",") if option)
        settings: dict[str, Any] = {name: value or True for name, _, value in pairs}
        settings["endpoint"] = store.endpoint
        return Mount(path, store.bucket, store.prefix.rstrip("/"), release=True,
                     executable=self.build / "fs/s3rdmafs" if self.build else None, **settings)


def our_sync(path: Path) -> None:
    run(program("s3rdmafs", release=True), "sync", path, timeout=TIMEOUT)


def fsync_directory(path: Path) -> None:
    """GeeseFS then stores every change below the directory."""
    run("sync", path, timeout=TIMEOUT)


class WideMount(RivalMount):
    """A mount whose read-ahead in the kernel we raise, since s3rdmafs raises its own."""

    def start(self) -> None:
        super().start()
        device = self.path.stat().st_dev
        setting = Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}/read_ahead_kb")
        try:
            setting.write_text(str(READ_AHEAD_KIB))
        except OSError as problem:
            print(f"{self.command()[0]} keeps the default read-ahead: {problem}", file=sys.stderr)


def ceiling(*arguments: str) -> Mounter:
    """fuse-ceiling.c does no work, and so shows the speed limit of FUSE."""
    return lambda path, _: WideMount(
        path, [program("fuse-ceiling", release=True), path, *arguments])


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


def mountpoint(flags: str) -> Mounter:
    """It keeps the kernel's default read-ahead, as a larger one slows it down."""
    def mount(path: Path, store: Store) -> FuseMount:
        prefix = ["--prefix", store.prefix] if store.prefix else []
        return RivalMount(
            path,
            [find_tool("mount-s3"), "--foreground", "--force-path-style", "--endpoint-url",
             store.endpoint, "--region", region(), *prefix, *flags.split(), store.bucket.name,
             path],
            env={"AWS_EC2_METADATA_DISABLED": "true"})  # or it asks EC2 for the instance's type
    return mount


def geesefs(flags: str) -> Mounter:
    """--fsync-on-close acts when the kernel releases the file, which close() does not wait for.

    Without --no-expire-multipart, GeeseFS would abort old uploads anywhere in the user's bucket.
    """
    return lambda path, store: WideMount(
        path, [find_tool("geesefs"), "-f", "--endpoint", store.endpoint, "--region", region(),
               "--no-detect", "--no-expire-multipart", "--list-type", 2, *flags.split(),
               _with_prefix(store, ":"), path])


def _others(store: str, options: str, previous: Path | None) -> list[Contender]:
    return [
        Contender("background", "s3rdmafs, `commit=background`", store,
                  Ours(f"{options},rdma=off,commit=background"), flush=our_sync,
                  needs_cache_dir=True, keeps_attributes=True),
        Contender("previous", "s3rdmafs, the previous build", store,
                  Ours(f"{options},rdma=off", previous), keeps_attributes=True,
                  by_default=bool(previous)),
        Contender("s3fs", "s3fs", store, s3fs, "s3fs", keeps_attributes=True),
        Contender("rclone", "rclone", store, rclone(), "rclone", by_default=False),
        Contender("rclone-tuned", "rclone, tuned", store, rclone(RCLONE_TUNED), "rclone"),
        Contender("mountpoint", "Mountpoint", store, mountpoint(MOUNTPOINT_TUNED), "mount-s3"),
        Contender("geesefs", "GeeseFS", store,
                  geesefs(f"{GEESEFS_TUNED} --max-flushers 32 --fsync-on-close"), "geesefs",
                  needs_fsync=True),
        Contender("geesefs-background", "GeeseFS, in the background", store,
                  geesefs(f"{GEESEFS_TUNED} --max-flushers {BARE_REQUESTS}"), "geesefs",
                  flush=fsync_directory),
        Contender("bare", f"{BARE_REQUESTS} bare requests at once", store, None, "curl",
                  keeps_attributes=True),
        Contender("curl", "one `curl`", store, None, "curl"),
        Contender("ceiling", "FUSE ceiling", None, ceiling()),
        Contender("ceiling-direct", "FUSE ceiling, `direct_io`", None, ceiling("-o", "direct_io")),
        Contender("local", "A local file", None, None),
    ]


def local_contenders(options: str, previous: Path | None = None) -> list[Contender]:
    return [
        Contender("rdma", "s3rdmafs, `ucx` to the gateway", "gateway", Ours(options)),
        Contender("rdma-off", "s3rdmafs, HTTP to the gateway", "gateway",
                  Ours(f"{options},rdma=off")),
        Contender("http", "s3rdmafs, HTTP to MinIO", "minio", Ours(options), keeps_attributes=True),
        Contender("upstream", "s3rdmafs, `ucx` through the gateway to MinIO", "minio",
                  Ours(f"{options},rdma=ucx"), through_gateway=True, by_default=False),
        *_others("minio", options, previous),
    ]


def remote_contenders(options: str, previous: Path | None = None) -> list[Contender]:
    return [
        Contender("rdma", "s3rdmafs, RDMA", "remote", Ours(options)),
        Contender("http", "s3rdmafs, HTTP", "remote", Ours(f"{options},rdma=off"),
                  keeps_attributes=True),
        *_others("remote", options, previous),
    ]
