"""A store that does not answer holds up only those who need it, and them only until killed."""

import errno
import mmap
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import MiB, faults, is_mounted, wait_until
from support.mounts import Gate, fails_with, noise, on_key, python

LARGE = 10 * MiB + 1  # three parts of the smallest size

# What is held up, and a program that then waits for it. The mount has "f" and "d/f".
PROGRAMS = {
    "read": ("get", ["cat", "f"]),
    "direct read": ("get", ["dd", "if=f", "iflag=direct", "bs=4M"]),
    "mapped read": ("get", python("mmap.mmap(os.open('f', 0), 0, prot=mmap.PROT_READ)[-1]")),
    "lookup": ("head", ["stat", "f"]),
    "readdir": ("list", ["ls"]),
    "write": ("create", ["dd", "if=/dev/zero", "of=new", "bs=1M", "count=40"]),
    "close": ("put", ["cp", __file__, "new"]),
    "fsync": ("put", python("f = os.open('new', os.O_CREAT | os.O_RDWR); os.fsync(f)")),
    "truncate": ("put", python("os.truncate('f', 0)")),
    "chmod": ("copy", ["chmod", "600", "f"]),
    "mkdir": ("put", ["mkdir", "new"]),
    "symlink": ("put", ["ln", "-s", "f", "new"]),
    "unlink": ("delete", ["rm", "f"]),
    "rename": ("copy", ["mv", "f", "new"]),
    "rename tree": ("copy", ["mv", "d", "new"]),
}


@pytest.fixture
def front(gateway_bucket, proxy):
    return proxy(gateway_bucket.server)


@pytest.fixture
def mounted(gateway_bucket, mount, front):
    """A mount whose time-out is longer than the test, so that a call which ends has not merely
    timed out."""
    gateway_bucket.put("f", noise(5 << 20))
    gateway_bucket.put("d/f", b"data")
    return mount(gateway_bucket, endpoint=front.endpoint, timeout=3600, ttl="inf")


@pytest.fixture
def gate(mounted, cleanup):
    gate = Gate()
    cleanup.callback(gate.open)  # or the unmount would wait for the held requests
    return gate


@pytest.fixture
def start(mounted, cleanup):
    """Starts a program in the mount, from outside it, so that starting cannot block."""
    def make(*command, **arguments):
        process = subprocess.Popen(["env", "-C", mounted.path, *command], stdout=subprocess.DEVNULL,
                                   **arguments)
        cleanup.callback(process.kill)
        return process
    return make


def end(process, number=signal.SIGKILL):
    assert process.poll() is None
    process.send_signal(number)
    assert process.wait(30) == -number


def is_blocked_on_the_mount(process):
    return "request_wait_answer" in Path(f"/proc/{process.pid}/wchan").read_text()


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_blocked_program_can_be_killed(mounted, front, gate, start, name):
    op, command = PROGRAMS[name]
    front.inject(gate, op, when=lambda request: not request.key.startswith("."))
    process = start(*command)
    gate.await_requests()
    end(process, signal.SIGTERM)
    front.heal()
    assert mounted.status()["transport"] == "ucx"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1])
def test_a_killed_program_s_writes_are_still_stored(gateway_bucket, front, gate, start, number):
    front.inject(gate, "put", when=on_key("new"))
    process = start("prlimit", "--core=0", "env", "--default-signal", "cp", __file__, "new")
    gate.await_requests()
    end(process, number)
    gate.open()
    wait_until(lambda: gateway_bucket.head("new"), "the commit")
    assert gateway_bucket.get("new") == Path(__file__).read_bytes()


def test_a_signal_that_is_caught_fails_nothing(gateway_bucket, front, gate, start):
    front.inject(gate, "put", when=on_key("new"))
    process = start(*python("signal.signal(signal.SIGTERM, lambda *_: None);"
                            "f = os.open('new', os.O_CREAT | os.O_RDWR); os.close(f)"))
    gate.await_requests()
    process.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(2)
    gate.open()
    assert process.wait(30) == 0
    assert gateway_bucket.head("new")


def test_a_program_that_caught_one_signal_dies_of_the_next(front, gate, start):
    front.inject(gate, "head")
    process = start(*python("signal.signal(signal.SIGTERM, lambda *_: None); os.stat('f')"))
    gate.await_requests()
    process.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.5)
    end(process)


def test_an_ordinary_exit_waits_for_its_files(gateway_bucket, front, gate, start):
    """The exit kills the other threads, and any of them may be the one to close the files."""
    front.inject(gate, "put", when=on_key("new"))
    process = start(*python("import _thread;"
                            "[_thread.start_new_thread(time.sleep, (99,)) for _ in range(16)];"
                            "os.write(os.open('new', os.O_CREAT | os.O_RDWR), b'x'); os._exit(0)"))
    gate.await_requests()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(2)
    gate.open()
    assert process.wait(30) == 0
    assert gateway_bucket.get("new") == b"x"


def test_a_reader_that_the_daemon_cannot_see_can_be_killed(gateway_bucket, mount, front, cleanup):
    hidden = ["unshare", "--pid", "--fork", "--kill-child"]
    mounted, gate = mount(gateway_bucket, endpoint=front.endpoint, timeout=3600, rdma="off",
                          wrapper=hidden), Gate()
    cleanup.callback(gate.open)
    front.inject(gate, "head")
    process = subprocess.Popen(["stat", mounted.path / "f"])
    gate.await_requests()
    end(process)


@pytest.mark.threads
def test_the_kernel_hears_of_what_ended_after_its_program(mounted, front, gate, start):
    (mounted.path / "e").mkdir()
    front.inject(gate, "copy")
    for count, command in enumerate([["chmod", "600", "d/f"], ["mv", "f", "e/g"]], 1):
        process = start(*command)
        gate.await_requests(count)
        end(process)
    assert (mounted.path / "d/f").stat().st_mode & 0o777 == 0o644
    assert os.listdir(mounted.path / "e") == []
    gate.open()
    assert not (mounted.path / "f").exists()
    wait_until((mounted.path / "e/g").exists, "the new name")
    wait_until(lambda: (mounted.path / "d/f").stat().st_mode & 0o777 == 0o600, "the new mode")


@pytest.mark.threads
def test_a_change_waits_for_that_of_a_killed_program(gateway_bucket, mounted, front, gate, start):
    """The kernel has unlocked the directory, but the DELETE must not land on the new object."""
    (mounted.path / "g").write_bytes(b"new")
    front.inject(gate, "delete", times=1)
    remover = start("rm", "f")
    gate.await_requests()
    end(remover)
    regretted = start("mkdir", "never")
    wait_until(lambda: is_blocked_on_the_mount(regretted), "mkdir to wait")
    time.sleep(0.5)
    end(regretted)
    mover = start(*python("os.rename('g', 'f')"))
    with pytest.raises(subprocess.TimeoutExpired):
        mover.wait(1)
    gate.open()
    assert mover.wait(30) == 0
    assert gateway_bucket.keys() == ["d/f", "f"]
    assert gateway_bucket.get("f") == b"new"


@pytest.mark.parametrize("op, killed, script, after", [
    ("copy", ["mv", "a", "b"], "echo new >a", {"a": b"new\n", "b": b"old"}),
    ("delete", ["rm", "a"], "echo new >>a", {"a": b"new\n"}),
    ("put", python("os.truncate('a', 0)"), "echo new >>a", {"a": b"new\n"}),
], ids=["rename", "unlink", "truncate"])
@pytest.mark.threads
def test_a_writer_sees_all_of_a_killed_program_s_call(gateway_bucket, front, gate, start, op,
                                                      killed, script, after):
    gateway_bucket.put("a", b"old")
    front.inject(gate, op, when=lambda request: request.key in ("a", "b"), times=1)
    process = start(*killed)
    gate.await_requests()
    end(process)
    writer = start("sh", "-c", script)
    with pytest.raises(subprocess.TimeoutExpired):
        writer.wait(1)
    gate.open()
    assert writer.wait(30) == 0
    assert {key: gateway_bucket.get(key) for key in ("a", "b") if gateway_bucket.head(key)} == after


def test_an_open_descriptor_appends_after_a_killed_program_s_call(gateway_bucket, mounted, front,
                                                                  gate, start):
    """The kernel would otherwise go on using the size that it last heard of."""
    with open(mounted.path / "d/f", "a+b", buffering=0) as file:
        front.inject(gate, "put", when=on_key("d/f"), times=1)
        process = start(*python("os.truncate('d/f', 1)"))
        gate.await_requests()
        end(process)
        gate.open()
        file.write(b"one")
        file.write(b"two")
        wait_until(lambda: os.pread(file.fileno(), 99, 0) == b"donetwo", "the kernel to hear")
    assert gateway_bucket.get("d/f") == b"donetwo"


def test_a_direct_append_leaves_no_hole_after_such_a_call(gateway_bucket, mounted, front, gate,
                                                          start):
    flags, page = os.O_WRONLY | os.O_APPEND | os.O_DIRECT, mmap.mmap(-1, 4096)
    file = os.open(mounted.path / "d/f", flags)
    front.inject(gate, "put", when=on_key("d/f"), times=1)
    process = start(*python("os.truncate('d/f', 0)"))
    gate.await_requests()
    end(process)
    gate.open()
    with fails_with(errno.ESTALE):
        os.write(file, page)
    os.close(file)
    os.write(file := os.open(mounted.path / "d/f", flags), page)
    os.close(file)
    assert gateway_bucket.sizes()["d/f"] == 4096


@pytest.mark.threads
def test_a_killed_program_s_many_files_hold_up_nobody(gateway_bucket, mounted, front, gate, start):
    front.inject(gate, "put", when=lambda request: request.key.isdigit())
    process = start(*python("f = [os.open(str(n), os.O_CREAT | os.O_RDWR) for n in range(300)];"
                            "os.fsync(f[0])"))
    gate.await_requests()
    end(process)
    assert (mounted.path / "d/f").read_bytes() == b"data"
    gate.open()
    mounted.unmount()
    assert len(gateway_bucket.keys()) == 302


def test_a_killed_program_s_changes_are_kept_if_they_fail(mounted, front, gate, start, tmp_path):
    front.inject(gate, "put", when=on_key("new"))
    process = start("cp", __file__, "new")
    gate.await_requests()
    end(process)
    front.answer = faults.error(403, "AccessDenied")
    gate.open()
    wait_until(lambda: "the whole file is kept" in mounted.log(), "the failure")
    assert [path.read_bytes() for path in tmp_path.glob("s3rdmafs-unsaved-*/*.data")] == [
        Path(__file__).read_bytes()]


def test_closing_a_reader_does_not_wait_for_a_stuck_writer(mounted, front, gate, start):
    front.inject(gate, "create")
    writer = start("dd", "if=/dev/zero", "of=new", "bs=1M", "count=40")
    wait_until((mounted.path / "new").exists, "the file")
    reader = os.open(mounted.path / "new", os.O_RDONLY)
    gate.await_requests()
    os.close(reader)
    end(writer)


@pytest.mark.parametrize("size", [1000, LARGE], ids=["small", "large"])
def test_twenty_stuck_writers_hold_up_nobody_else(bucket, mount, proxy, cleanup, size):
    bucket.put("d/f", b"data")
    front, gate = proxy(bucket.server), Gate()
    mounted = mount(bucket, endpoint=front.endpoint, timeout=3600, part_size="5M")
    (mounted.path / "first").write_bytes(b"")
    front.inject(gate, "put", "part", when=lambda request: request.key.startswith("stuck"))
    data = noise(size)
    with ThreadPoolExecutor(20) as writers:
        try:
            done = [writers.submit((mounted.path / f"stuck{n}").write_bytes, data)
                    for n in range(20)]
            wait_until(lambda: len({request.key for request in gate.held}) == 20, "all to be stuck")
            directory = os.open(mounted.path / "d", os.O_RDONLY)
            os.fstat(directory)  # as fdopendir does, which may cost a HEAD of the marker
            before = len(front.seen("list", "head"))
            assert os.listdir(directory) == ["f"]
            # The writers' lookups may have the root listed in the background.
            assert sum(request.query.get("prefix") != ""
                       for request in front.seen("list", "head")[before:]) <= 1
            os.close(directory)
            assert (mounted.path / "d/f").read_bytes() == b"data"
            (mounted.path / "free").write_bytes(data)
            assert not any(writer.done() for writer in done)
        finally:
            gate.open()
    assert [writer.result() for writer in done] == [size] * 20
    assert bucket.get("free") == bucket.get("stuck19") == data


def test_stuck_readers_hold_up_nobody_else(gateway_bucket, mounted, front, gate, start):
    for number in range(70):
        gateway_bucket.put(f"stuck{number}", b"data")
    front.inject(gate, "get", when=lambda request: request.key.startswith("stuck"))
    readers = [start("cat", f"stuck{number}") for number in range(70)]
    gate.await_requests(len(readers))
    assert (mounted.path / "d/f").read_bytes() == b"data"
    gate.open()
    assert {reader.wait(30) for reader in readers} == {0}


@pytest.mark.parametrize("how", ["SIGTERM", "unmount"])
def test_stopping_finishes_a_commit_that_is_under_way(gateway_bucket, mounted, front, gate, start,
                                                      how):
    front.inject(gate, "put", when=on_key("new"))
    process = start("cp", __file__, "new")
    gate.await_requests()
    if how == "SIGTERM":
        os.kill(mounted.pid, signal.SIGTERM)
        threading.Timer(1, gate.open).start()
        assert process.wait(30) == 0
    else:
        end(process)
        subprocess.run(["fusermount3", "-u", mounted.path], check=True, timeout=30)
        assert mounted.running and not is_mounted(mounted.path)
        gate.open()
    mounted.expect_exit(0)
    assert gateway_bucket.get("new") == Path(__file__).read_bytes()


@pytest.mark.threads
def test_stopping_commits_the_open_files_together(gateway_bucket, mounted, front, gate, start):
    process = start(*python("[os.write(os.open(f'n{n}', os.O_CREAT | os.O_RDWR), b'x')"
                            " for n in range(10)]; time.sleep(99)"))
    wait_until(lambda: mounted.status()["dirty_bytes"] == 10, "the writes")
    front.inject(gate, "put", when=lambda request: request.key.startswith("n"))
    os.kill(mounted.pid, signal.SIGTERM)
    gate.await_requests(10)
    gate.open()
    mounted.expect_exit(0)
    end(process)
    assert [gateway_bucket.get(f"n{n}") for n in range(10)] == [b"x"] * 10
