"""Which close commits a file: that of the last process at work on it, and never that of a child
which only inherited it."""

import errno
import os
import subprocess
import sys

import pytest

from harness import MiB, faults, run
from support.mounts import Gate, fails_with, moved, noise, on_key, python

SHELLS = ["bash", "dash"]
CONTAINER = ["unshare", "--pid", "--mount", "--fork", "--mount-proc"]


@pytest.fixture
def mounted(bucket, mount, front):
    bucket.put("old", b"good")
    return mount(bucket, endpoint=front.endpoint)


@pytest.fixture
def versions(bucket, front):
    """versions(key): what the bucket has held after each commit of the key."""
    def record(exchange):
        response = exchange.forward()
        history.append((exchange.seen.key, bucket.get(exchange.seen.key)))
        exchange.reply(response)

    history = []
    front.inject(record, "put", "complete", when=lambda request: "s3rdmafs-" not in request.key)
    return lambda key: [data for name, data in history if name == key]


def shell(name, script, mounted, wrapper=(), **arguments):
    return run(*wrapper, "env", "-C", mounted.path, name, "-c", script, **arguments)


@pytest.mark.threads
def test_a_subprocess_commits_nothing(bucket, mounted):
    with open(mounted.path / "old", "wb", 0) as old, open(mounted.path / "new", "wb", 0) as new:
        old.write(b"half"), new.write(b"half")
        subprocess.run(["true"])  # this child closes the files before its exec
        subprocess.run(["true"], stdout=old, stderr=new)  # and this one at its exit
        assert (bucket.get("old"), bucket.head("new")) == (b"good", None)
        old.write(b" and the rest")
    assert (bucket.get("old"), bucket.get("new")) == (b"half and the rest", b"half")


def test_a_subprocess_does_not_wait_for_a_silent_store(mounted, front, cleanup):
    cleanup.callback((gate := Gate()).open)
    with open(mounted.path / "old", "wb", 0) as file:
        file.write(b"half")
        front.inject(gate)
        run("true", timeout=20)
        assert gate.held == []
        front.heal()


@pytest.mark.parametrize("wrapper", [(), CONTAINER], ids=["host", "container"])
@pytest.mark.parametrize("name", SHELLS)
def test_each_redirection_is_one_version(mounted, versions, name, wrapper):
    shell(name, """echo x >new; : >empty; echo y >old; /bin/echo z >child; echo more >>child
                   { echo a; /bin/true; echo b; } >group; exec 3>held; echo 1 >&3; /bin/true
                   echo 2 >&3; exec 3>&-; printf abc | dd of=dd status=none
                   echo t | tee one two >/dev/null; printf 'b\\na\\n' >list; sort -o list list""",
          mounted, wrapper)
    expected = {"new": [b"x\n"], "empty": [b""], "old": [b"y\n"], "child": [b"z\n", b"z\nmore\n"],
                "group": [b"a\nb\n"], "held": [b"1\n2\n"], "dd": [b"abc"], "one": [b"t\n"],
                "two": [b"t\n"], "list": [b"b\na\n", b"a\nb\n"]}
    assert {key: versions(key) for key in expected} == expected


@pytest.mark.parametrize("name", SHELLS)
def test_emptying_a_file_is_stored_when_it_returns(bucket, mounted, front, name):
    front.inject(faults.delay(0.3), "put", when=on_key("old"))
    shell(name, ": >old", mounted)
    assert bucket.get("old") == b""


@pytest.mark.parametrize("name", SHELLS)
def test_a_loop_into_one_file_is_linear(bucket, mounted, name):
    before = moved(mounted, "put")
    shell(name, "for i in $(seq 100); do head -c 20000 /dev/zero; done >out", mounted)
    assert bucket.get("out") == bytes(2_000_000)
    assert moved(mounted, "put") - before <= 3 * 2_000_000


@pytest.mark.parametrize("name", SHELLS)
def test_a_command_hears_that_its_output_failed(mounted, front, name):
    front.inject(faults.error(403, "AccessDenied"), "put", when=on_key("new"))
    result = shell(name, f"cat {__file__} >new", mounted, check=False)
    assert result.returncode == 1 and "Permission denied" in result.stderr


def test_a_writer_that_outlasts_the_opener_commits(bucket, mounted):
    with open(mounted.path / "new", "wb") as file:
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
    assert bucket.get("new") == b""
    child.communicate(b"late", timeout=60)
    assert bucket.get("new") == b"late"


def test_a_copy_holds_the_commit_back_and_a_second_open_does_not(bucket, mounted):
    first = os.open(mounted.path / "new", os.O_WRONLY | os.O_CREAT)
    os.write(first, b"one")
    os.close(os.dup(first))
    assert bucket.head("new") is None
    with open(mounted.path / "new", "rb"):
        os.close(os.open(mounted.path / "new", os.O_WRONLY))
        assert bucket.get("new") == b"one"
        os.write(first, b"two")
        os.close(first)
        assert bucket.get("new") == b"onetwo"


def test_the_same_name_on_another_mount_is_no_copy(bucket, mounted, new_bucket, mount):
    other = mount(new_bucket(bucket.server))
    with open(other.path / "new", "wb") as twin:
        with open(mounted.path / "new", "wb") as file:
            assert os.fstat(file.fileno()).st_ino == os.fstat(twin.fileno()).st_ino
            file.write(b"data")
        assert bucket.get("new") == b"data"


def test_any_thread_of_the_opener_commits(mounted, versions):
    run(*python("""import threading
def in_thread(call):
    (thread := threading.Thread(target=call)).start()
    thread.join()
in_thread(lambda: globals().update(file=os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)))
in_thread(lambda: os.write(file, b"data"))
in_thread(lambda: os.close(os.dup(file)))
in_thread(lambda: os.write(file, b", and more"))
in_thread(lambda: os.close(file))"""), mounted.path / "new")
    assert versions("new") == [b"data, and more"]


def test_an_opener_commits_as_it_executes_another_program(mounted, versions):
    """During an exec the kernel holds locks of the process. The mount reads /proc at that close,
    and must not block on them."""
    run(*python("""gone, stays = (os.open(path, os.O_WRONLY | os.O_CREAT) for path in sys.argv[1:])
os.write(gone, b"gone"), os.write(stays, b"stays, "), os.dup2(stays, 1)
os.execvp("echo", ["echo", "and goes on"])"""), mounted.path / "gone", mounted.path / "stays")
    assert (versions("gone"), versions("stays")) == ([b"gone"], [b"stays, and goes on\n"])


@pytest.mark.parametrize("others, expected", [(1000, [b"half and all"]),
                                              (1100, [b"half", b"half and all"])])
def test_an_opener_with_many_descriptors(mounted, versions, others, expected):
    """The mount searches 1,024 descriptors for a copy. With more, closing a duplicate commits."""
    run("prlimit", "--nofile=2048", *python(f"""for _ in range({others}): os.dup(0)
fd = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
os.write(fd, b"half"), os.close(os.dup(fd)), os.write(fd, b" and all"), os.close(fd)
os._exit(0)"""), mounted.path / "new")
    assert versions("new") == expected


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_workers_of_multiprocessing_commit_nothing(mounted, versions, method):
    run(sys.executable, "-c", f"""import multiprocessing, sys
with open(sys.argv[1], "wb", 0) as file:
    file.write(b"epoch\\0")
    with multiprocessing.get_context("{method}").Pool(3) as pool:  # which ends them by SIGTERM
        file.write(bytes(pool.map(abs, [-1, -2, -3])))
    file.write(b"end")""", mounted.path / "old")
    assert versions("old") == [b"epoch\0\1\2\3end"]


def test_sqlite_s_transactions_are_stored_whole(mounted, versions, tmp_path):
    run(sys.executable, "-c", """import sqlite3, subprocess, sys
base = sqlite3.connect(sys.argv[1], isolation_level=None)
base.executescript("pragma cache_size = 1; create table t(x)")
for _ in range(2):
    base.execute("begin")
    # These are more than SQLite's cache holds, so some are written to the file before the commit.
    base.executemany("insert into t values (zeroblob(3000))", [()] * 100)
    subprocess.run(["true"])
    base.execute("commit")""", mounted.path / "db")
    counts = []
    for data in versions("db"):
        (tmp_path / "copy").write_bytes(data)
        counts.append(run(sys.executable, "-c", """import sqlite3, sys
base = sqlite3.connect(sys.argv[1])
print(*base.execute("pragma integrity_check").fetchone(),
      *base.execute("select count(*) from t").fetchone())""", tmp_path / "copy").stdout)
    assert counts == ["ok 0\n", "ok 100\n", "ok 200\n"]


def test_a_closer_that_the_daemon_cannot_see_commits(bucket, mount):
    mounted = mount(bucket, wrapper=["unshare", "--pid", "--fork", "--kill-child"], rdma="off")
    bucket.put("old", b"good")
    with open(mounted.path / "old", "wb", 0) as file:
        os.close(os.dup(file.fileno()))
        assert bucket.get("old") == b"good"  # a shell closes a duplicate before its first write
        file.write(b"half")
        os.close(os.dup(file.fileno()))
        assert bucket.get("old") == b"half"
        file.write(b" and the rest")
    assert bucket.get("old") == b"half and the rest"


@pytest.mark.parametrize("flag", [os.RWF_DSYNC, os.RWF_SYNC], ids=["dsync", "sync"])
@pytest.mark.parametrize("access", [os.O_WRONLY, os.O_RDWR], ids=["write-only", "read-write"])
def test_a_synchronous_write_is_stored(bucket, mounted, front, access, flag):
    file = os.open(mounted.path / "new", access | os.O_CREAT)
    assert os.pwritev(file, [noise(MiB + 5)], 0, flag) == MiB + 5
    assert bucket.get("new") == noise(MiB + 5)
    front.inject(faults.error(403, "AccessDenied"), "put")
    with fails_with(errno.EACCES):
        os.pwritev(file, [b"refused"], 0, flag)
    with fails_with(errno.EACCES):
        os.close(file)


def test_an_asynchronous_direct_write_with_o_dsync_is_stored(bucket, mounted, versions):
    """After this kind of write the kernel sends no fsync, so the write itself must commit."""
    bucket.put("f", bytes(8192))
    run("fio", "--name=f", f"--filename={mounted.path}/f", "--ioengine=libaio", "--direct=1",
        "--sync=dsync", "--rw=write", "--bs=4k", "--size=8k", "--buffer_pattern=0x01")
    assert versions("f") == [b"\1" * 4096 + bytes(4096), b"\1" * 8192]
