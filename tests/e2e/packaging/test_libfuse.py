"""The oldest and the newest libfuse that we support. Every other test has the distribution's."""

import contextlib
import errno
import json
import os
from pathlib import Path

import pytest

from harness import REPO, FuseMount, MiB, run
from support.mounts import fails_with, noise


@pytest.mark.timeout(900)
def test_a_build_without_fabrics_works_on_each_libfuse(gateway_bucket, tmp_path, cleanup):
    """One build serves for all, as only the sources that include libfuse are compiled again."""
    build, prefix = tmp_path / "build", tmp_path / "prefix"
    for seed, version in enumerate(["3.10", "3.18"]):
        libraries = (REPO / f".tools/libfuse-{version}/lib").resolve()
        run("meson", "setup", *["--reconfigure"] * build.exists(), build, REPO, "--werror",
            "--buildtype=plain", "-Dauto_features=disabled", f"--prefix={prefix}",
            f"-Dpkg_config_path={libraries}/pkgconfig")
        built = run("ninja", "-C", build, check=False, timeout=600)
        assert built.returncode == 0, built.stdout

        mounted = FuseMount(tmp_path / version, [
            build / "fs/s3rdmafs", "-f", f"s3://{gateway_bucket.name}", tmp_path / version,
            "-o", f"endpoint={gateway_bucket.server.endpoint},mem=64M"])
        cleanup.callback(mounted.unmount)
        mounted.start()
        loaded = Path(f"/proc/{mounted.pid}/maps").read_text()
        assert f"{libraries}/libfuse3.so.{version}." in loaded
        data, directory = noise(9 * MiB, seed), mounted.path / version
        directory.mkdir()
        (directory / "draft").write_bytes(data)
        (directory / "draft").rename(directory / "file")
        assert gateway_bucket.get(f"{version}/file") == data
        with fails_with(errno.EOPNOTSUPP) if version == "3.10" else contextlib.nullcontext():
            os.close(os.open(directory, os.O_TMPFILE | os.O_RDWR))

        mounted.remount()
        assert [path.name for path in directory.iterdir()] == ["file"]
        assert (directory / "file").read_bytes() == data
        mounted.unmount()

        mounted = FuseMount(mounted.path, [
            *mounted.command(), "-o", f"ro,ttl=inf,cache_dir={tmp_path}/cache"])
        cleanup.callback(mounted.unmount)
        mounted.start()
        run(build / "fs/s3rdmafs", "warm", directory)
        mounted.remount()
        assert (directory / "file").read_bytes() == data
        status = json.loads(run(build / "fs/s3rdmafs", "status", "--json", mounted.path).stdout)
        assert status["passthrough_opens"] == (version != "3.10")
        mounted.unmount()

    # Nothing goes outside a user's own prefix, so it needs no root.
    run("meson", "install", "-C", build, "--destdir", tmp_path / "stage")
    staged = tmp_path / f"stage{prefix}"
    files = [path for path in (tmp_path / "stage").rglob("*") if not path.is_dir()]
    assert staged / "sbin/mount.s3rdmafs" in files
    assert [path for path in files if staged not in path.parents] == []
    assert run(staged / "bin/s3rdma-gateway", "--version").stdout.endswith(" (http)\n")
