"""`s3rdmafs umount` waits for what is unsaved, and says whether all was stored."""

import errno
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import faults, is_mounted, program, run, wait_until
from support.mounts import STORE_AFTER_CLOSE, Gate, discards, fails_with, on_key


@pytest.fixture
def front(gateway_bucket, proxy):
    return proxy(gateway_bucket.server)


@pytest.fixture
def mounted(gateway_bucket, mount, front):
    gateway_bucket.put("f", b"data")
    return mount(gateway_bucket, endpoint=front.endpoint, rdma="off", timeout=3600)


@pytest.fixture
def held(mounted, front, cleanup):
    """A commit in the background that the store sits on, and the Gate that holds it."""
    gate = Gate()
    cleanup.callback(gate.open)
    front.inject(gate, "put", when=on_key("f"), times=1)
    run(sys.executable, "-Sc", STORE_AFTER_CLOSE, mounted.path / "f")
    gate.await_requests()
    return gate


@pytest.fixture
def waiting(mounted, held, cleanup):
    """The command, once it has said that it waits for that commit."""
    command = subprocess.Popen([program("s3rdmafs"), "umount", mounted.path], text=True,
                               stderr=subprocess.PIPE)
    cleanup.callback(command.kill)
    assert re.fullmatch("s3rdmafs: waiting for 4 B to be stored; 0 B sent so far\n",
                        command.stderr.readline())
    assert is_mounted(mounted.path)
    return command


def umount(*arguments):
    result = run(program("s3rdmafs"), "umount", *arguments, check=False)
    return result.returncode, result.stderr


def test_it_is_silent_when_all_is_well(mounted, tmp_path):
    (mounted.path / "new").write_bytes(b"data")
    (tmp_path / "link").symlink_to(mounted.path)
    assert umount(tmp_path / "link") == (0, "")
    assert not is_mounted(mounted.path) and not mounted.running
    mounted.expect_exit(0)


def test_it_waits_for_a_commit_in_the_background(gateway_bucket, mounted, held, waiting):
    held.open()
    assert waiting.wait(60) == 0
    assert gateway_bucket.get("f") == b"late"
    assert waiting.stderr.read().endswith("s3rdmafs: all is stored\n")
    assert not is_mounted(mounted.path)


def test_it_fails_if_that_commit_does(gateway_bucket, mounted, held, waiting):
    gateway_bucket.put("f", b"another node's")
    held.open()
    assert waiting.wait(60) == 1
    assert re.search('error: unmounted, but 1 file was not stored.*"f": Stale file handle\n',
                     waiting.stderr.read())
    assert not is_mounted(mounted.path)
    assert "is kept as" in mounted.log()


def test_it_fails_if_the_daemon_dies_meanwhile(mounted, waiting):
    mounted.crash()
    assert waiting.wait(60) == 1
    assert "the daemon died before all was stored" in waiting.stderr.read()
    assert not is_mounted(mounted.path)


def test_it_waits_for_a_killed_program_s_close(gateway_bucket, mounted, front, cleanup):
    gate = Gate()
    cleanup.callback(gate.open)
    front.inject(gate, "put", when=on_key("new"))
    writer = subprocess.Popen(["cp", __file__, mounted.path / "new"])
    gate.await_requests()
    writer.kill()
    writer.wait(60)
    with subprocess.Popen([program("s3rdmafs"), "umount", mounted.path],
                          stderr=subprocess.PIPE) as command:
        first_line = command.stderr.readline()
        gate.open()
    assert b"waiting for" in first_line and command.returncode == 0
    assert gateway_bucket.keys() == ["f", "new"]


def test_a_failure_that_a_program_may_have_ignored_counts(mounted, front):
    front.inject(faults.error(403, "AccessDenied"), "put", when=on_key("new"))
    with fails_with(errno.EACCES):
        (mounted.path / "new").write_bytes(b"data")
    status, message = umount(mounted.path)
    assert status == 1 and message.endswith('The last was "new": Permission denied\n')


@pytest.mark.parametrize("use", ['exec 3>"$0/new"', 'cd "$0"'])
def test_a_busy_mount_stays_and_its_user_is_named(mounted, use):
    with subprocess.Popen(["sh", "-c", f"{use}; echo; read -r line", mounted.path],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        user.stdout.readline()
        status, message = umount(mounted.path)
    assert status == 1 and f"still mounted, as it is in use by sh ({user.pid}), with" in message
    assert umount(mounted.path) == (0, "")


def test_what_is_beneath_stays_if_the_daemon_is_stopped_meanwhile(gateway_bucket, front, cleanup,
                                                                  small_disk, tmp_path):
    gateway_bucket.put("f", b"data")
    path, gate = small_disk(tmp_path / "disk", "1M"), Gate()
    run(program("s3rdmafs"), gateway_bucket.name, path, "-o", f"endpoint={front.endpoint},rdma=off")
    cleanup.callback(umount, "--if-mounted", path)
    cleanup.callback(gate.open)
    daemon = json.loads(run(program("s3rdmafs"), "status", "--json", path).stdout)["pid"]
    front.inject(gate, "put", when=on_key("f"))
    run(sys.executable, "-Sc", STORE_AFTER_CLOSE, path / "f")
    gate.await_requests()
    with subprocess.Popen([program("s3rdmafs"), "umount", path], stderr=subprocess.PIPE) as command:
        command.stderr.readline()
        os.kill(daemon, signal.SIGTERM)
        wait_until(lambda: f"{path} fuse" not in Path("/proc/mounts").read_text(), "the unmount")
        gate.open()
        assert b"was unmounted by other means" in command.stderr.read()
    assert command.returncode == 1 and is_mounted(path)


def test_a_frozen_daemon_is_given_up_on(mounted, cleanup):
    cleanup.callback(os.kill, mounted.pid, signal.SIGCONT)
    os.kill(mounted.pid, signal.SIGSTOP)
    status, message = umount(mounted.path)
    assert status == 1 and "has not answered in 8 s" in message and is_mounted(mounted.path)


def test_a_dead_mount_is_cleared_even_while_in_use(mounted, cleanup):
    cleanup.callback(os.close, os.open(mounted.path / "f", os.O_PATH))
    mounted.crash()
    status, message = umount(f"{mounted.path}/")
    assert status == 0 and "whose daemon had died" in message
    assert not is_mounted(mounted.path)


def test_nothing_else_is_unmounted(small_disk, tmp_path):
    path = small_disk(tmp_path / "disk", "1M")
    assert umount(path) == (1, f's3rdmafs: error: "{path}" is not an s3rdmafs mount point\n')
    assert umount("--if-mounted", path) == umount("--if-mounted", path / "absent") == (0, "")
    assert is_mounted(path)


def test_sigterm_after_an_unmount_spares_the_last_commits(gateway_bucket, mounted, held):
    run("fusermount3", "-u", mounted.path)
    wait_until(lambda: discards(mounted.pid, signal.SIGTERM), "the daemon to be stopping")
    os.kill(mounted.pid, signal.SIGTERM)
    held.open()
    mounted.expect_exit(0)
    assert gateway_bucket.get("f") == b"late"
