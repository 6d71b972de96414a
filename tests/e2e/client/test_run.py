"""`s3rdmafs run` starts a command as env would, with the preload added."""

import os
import re
import shutil

import pytest

from harness import is_mounted, program, run
from harness.environment import build_directory
from support.mounts import python

PRELOAD = "libs3rdmafs-preload.so"


@pytest.fixture
def s3rdmafs():
    """The release build, whose preload any program can load."""
    return program("s3rdmafs", release=True)


@pytest.fixture
def preload():
    return build_directory(release=True) / "client/preload" / PRELOAD


@pytest.mark.parametrize("start", [[], ["--"]])
@pytest.mark.parametrize("arguments", [["-h"], ["--help", "-V"], ["--version", "--", ""],
                                       ["-o", "ro,nosuid"]])
def test_the_arguments_belong_to_the_command(s3rdmafs, tmp_path, start, arguments):
    (script := tmp_path / "script").write_text('#!/bin/sh\nprintf "%s|" "$@"; exit 3\n')
    script.chmod(0o755)
    result = run(s3rdmafs, "run", *start, script, *arguments, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (3, "|".join([*arguments, ""]), "")


def test_a_command_that_cannot_start(s3rdmafs, tmp_path):
    (tmp_path / "text").touch()
    for command, status, cause in [("no-such-command", 127, "No such file"),
                                   (tmp_path / "text", 126, "Permission denied"),
                                   (tmp_path, 126, "s3://run")]:
        result = run(s3rdmafs, "run", command, check=False, env={"PATH": str(tmp_path)})
        assert result.returncode == status and f'"{command}"' in result.stderr
        assert cause in result.stderr


@pytest.mark.parametrize("inherited", [[], ["--ignore-signal=HUP,INT,PIPE", "--block-signal=USR1"]])
def test_the_command_inherits_nothing_but_the_preload(s3rdmafs, preload, inherited):
    def seen_by(*command):
        start = "env", *inherited, "LD_PRELOAD=libm.so.6"
        return [set(run(*start, *wrapper, *command).stdout.splitlines())
                for wrapper in ([], [s3rdmafs, "run"])]

    for command in [("grep", "-E", "^(Sig[BIC]|Threads|Umask)", "/proc/self/status"),
                    ("ls", "/proc/self/fd"), ("cat", "/proc/self/limits")]:
        plain, preloaded = seen_by(*command)
        assert plain == preloaded
    plain, preloaded = seen_by("env")
    assert plain ^ preloaded == {"LD_PRELOAD=libm.so.6", f"LD_PRELOAD=libm.so.6:{preload}"}


def test_an_installation_can_be_moved(s3rdmafs, preload, tmp_path):
    config = (build_directory(release=True) / "include/config.h").read_text()
    bindir = tmp_path / "prefix/bin"
    libdir = (bindir / re.search(r'PRELOAD_DIR_FROM_BINDIR "(.*)"', config)[1]).resolve()
    bindir.mkdir(parents=True)
    libdir.mkdir(parents=True)
    (tmp_path / "link").symlink_to(shutil.copy(s3rdmafs, bindir))
    result = run(tmp_path / "link", "run", "true", check=False)
    assert result.returncode == 125 and f"cannot find {PRELOAD}" in result.stderr

    installed = shutil.copy(preload, libdir)
    assert installed in run(tmp_path / "link", "run", "cat", "/proc/self/maps").stdout

    moved = bindir.parent.rename(tmp_path / "my prefix")
    result = run(moved / "bin/s3rdmafs", "run", "true", check=False)
    assert result.returncode == 125 and "LD_PRELOAD cannot name" in result.stderr


def test_the_preload_exports_only_libc_s_names_and_avoids_its_allocator(preload):
    def symbols(which, library):
        lines = run("nm", "--dynamic", "--portability", which, library).stdout
        return set(re.findall(r"^\w+", lines, re.M))

    libc = re.search(r"/\S+/libc\.so\S*", run("ldd", preload).stdout)[0]
    assert {"read"} < symbols("--defined-only", preload) < symbols("--defined-only", libc)
    assert not [name for name in symbols("--undefined-only", preload)
                if re.search("(?<!f)alloc|^free$|tsearch|strdup|printf|qsort|tls_get_addr", name)]


def test_the_command_keeps_our_process(s3rdmafs):
    assert run(s3rdmafs, "run", *python("print(os.getppid())")).stdout == f"{os.getpid()}\n"


def test_buckets_with_such_names_still_mount(new_gateway, new_bucket, mount):
    gateway = new_gateway()
    options = f"endpoint={gateway.endpoint},rdma=off,mem=64M"
    from_fstab = ",nosuid,nodev"
    for name, more in ("runs", ""), ("run", from_fstab), ("tmp", ""), ("top", from_fstab):
        prepared = mount(new_bucket(gateway, name), start=False)
        run(prepared.program, name, prepared.path, "-o", options + more, env=prepared.env)
        assert is_mounted(prepared.path)
        run(prepared.program, "umount", prepared.path)
