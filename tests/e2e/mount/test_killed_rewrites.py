"""A program that is killed while it overwrites a checkpoint leaves the good one."""

import errno
import os
import signal
import subprocess

import pytest

from harness import MiB, faults, run, wait_until
from support.mounts import PART, Gate, causes, fails_with, noise, on_key, python

BINARY = b"PK\3\4" + bytes(60)


@pytest.fixture
def mounted(bucket, mount, front):
    bucket.put("last.pt", b"good")
    return mount(bucket, endpoint=front.endpoint, mem="32M")


def killed(mounted, code, number=signal.SIGKILL, wrapper=()):
    """Run the code in the mount, and then have the program die by the signal."""
    command = python(f"signal.signal(2, signal.SIG_DFL)\n{code}\nos.kill(os.getpid(), {number})")
    result = run("prlimit", "--core=0", "env", "-C", mounted.path, *wrapper, *command, check=False)
    assert result.returncode in (-number, 128 + number), result.stderr


def await_kept(mounted, count=1):
    """Wait for the mount to keep the fragments. A killed program ends before its bytes are on
    disk."""
    wait_until(lambda: mounted.status()["kept_files"] == count and not mounted.status()["writers"],
               "the fragment")
    return mounted.kept()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV])
@pytest.mark.threads
def test_a_killed_rewrite_leaves_the_old_object(bucket, mounted, tmp_path, number):
    assert (mounted.path / "last.pt").read_bytes() == b"good"
    killed(mounted, f"f = open('last.pt', 'wb', 0); f.write({BINARY})", number)
    assert bucket.get("last.pt") == (mounted.path / "last.pt").read_bytes() == b"good"
    [change] = await_kept(mounted)
    assert (change["key"], change["cause"]) == ("last.pt", "killed")
    mounted.recover("--extract", change["id"], tmp_path / "fragment")
    assert (tmp_path / "fragment").read_bytes() == BINARY
    assert "is left" in mounted.recover("--store", "--all").stderr
    run(mounted.program, "sync", mounted.path)
    assert bucket.get("last.pt") == b"good"
    (mounted.path / "last.pt").write_bytes(b"next")
    assert bucket.get("last.pt") == b"next"


@pytest.mark.parametrize("code, wrapper", [
    ("f = open('last.pt', 'wb'); f.write(b'still in a buffer')", ()),
    (f"f = open('last.pt', 'r+b', 0); f.truncate(0); f.write({BINARY})", ()),
    ("f = open('last.pt', 'w+b', 0); f.truncate(9999); m = mmap.mmap(f.fileno(), 0); m[0] = 1", ()),
    (f"f = open('last.pt', 'wb', 0); f.write({BINARY}); os.system('true')", ()),
    (f"import _thread; f = open('last.pt', 'wb', 0); f.write({BINARY})\n"
     "for _ in range(8): _thread.start_new_thread(time.sleep, (99,))", ()),
    (f"os.write(1, {BINARY})", ("dash", "-c", '"$@" >last.pt; exit', "-")),
    (f"os.write(1, {BINARY})", ("bash", "-c", '"$@" >last.pt; exit', "-")),
    (f"f = open('last.pt', 'wb', 0); f.write({BINARY})",
     ("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", '"$@"; exit', "-")),
], ids=["nothing written", "ftruncate", "mapping", "subprocess", "threads", "dash", "bash",
        "container"])
def test_however_it_was_being_rewritten(bucket, mounted, code, wrapper):
    killed(mounted, code, wrapper=wrapper)
    assert (mounted.path / "last.pt").read_bytes() == b"good"
    mounted.unmount()
    assert bucket.get("last.pt") == b"good"


def test_all_else_that_a_killed_program_wrote_is_stored(bucket, mounted):
    names = ["log", "patched", "appended", "synced", "closed"]
    bucket.fill(dict.fromkeys(names, b"old old"))
    killed(mounted, """files = [open(*each, 0) for each in [('log', 'wb'), ('patched', 'r+b'),
    ('appended', 'ab'), ('new', 'wb'), ('synced', 'wb')]]
files[0].write(b'step 1')
os.fsync(files[4].fileno())
for file in files[1:]: file.write(bytes(2))
with open('closed', 'wb') as file: file.write(bytes(2))""")
    mounted.unmount()
    assert {name: bucket.get(name) for name in [*names, "new"]} == {
        "log": b"step 1", "patched": b"\0\0d old", "appended": b"old old\0\0", "new": bytes(2),
        "synced": bytes(2), "closed": bytes(2)}


def test_a_killed_child_that_wrote_nothing_spoils_nothing(bucket, mounted):
    with open(mounted.path / "last.pt", "wb", 0) as file:
        file.write(BINARY)
        assert subprocess.run(["sh", "-c", "kill -9 $$"], stdout=file).returncode == -9
    assert bucket.get("last.pt") == BINARY


def test_a_bystander_publishes_nothing(bucket, mounted):
    killed(mounted, f"f = open('last.pt', 'wb', 0); f.write({BINARY})\n"
                    "assert not os.system('touch last.pt && : >>last.pt')")
    assert await_kept(mounted)[0]["cause"] == "killed" and bucket.get("last.pt") == b"good"


def test_a_program_that_is_killed_as_it_opens_empties_nothing(bucket, mounted, front, cleanup):
    cleanup.callback((gate := Gate()).open)
    held = os.open(mounted.path / "last.pt", os.O_PATH)
    cleanup.callback(os.close, held)
    front.inject(gate, "head", when=on_key("last.pt"))
    process = subprocess.Popen(python(f"open('/proc/{os.getpid()}/fd/{held}', 'wb')"))
    gate.await_requests()
    process.kill()
    process.wait(30)
    gate.open()
    wait_until(lambda: not mounted.status()["background_changes"], "the call to end")
    assert bucket.get("last.pt") == (mounted.path / "last.pt").read_bytes() == b"good"


def test_a_rewrite_in_which_a_write_has_failed_is_not_published(bucket, mounted):
    file = os.open(mounted.path / "last.pt", os.O_WRONLY | os.O_TRUNC)
    os.write(file, b"the first line")
    with fails_with(errno.EFBIG):
        os.pwrite(file, b"x", 1 << 50)
    with fails_with(errno.EFBIG):
        os.close(file)
    assert bucket.get("last.pt") == (mounted.path / "last.pt").read_bytes() == b"good"
    assert causes(mounted) == [("last.pt", "failed-write")]


def test_a_large_fragment_can_still_be_completed(bucket, mounted, tmp_path):
    (tmp_path / "data").write_bytes(data := BINARY + noise(5 * PART))
    killed(mounted, f"f = open('last.pt', 'wb'); f.write(open('{tmp_path}/data', 'rb').read())")
    [change] = await_kept(mounted)
    assert change["bytes"]["uploaded"] and not change["bytes"]["lost"]
    assert bucket.get("last.pt") == b"good"
    mounted.recover("--store", change["id"])
    assert bucket.get("last.pt") == (mounted.path / "last.pt").read_bytes() == data
    assert (bucket.uploads(), mounted.kept()) == ([], [])


def test_the_oldest_fragments_make_room(gateway_bucket, proxy, mount, cache_dir):
    front = proxy(gateway_bucket.server)
    mounted = mount(gateway_bucket, endpoint=front.endpoint, cache_dir=cache_dir, cache_size="16M")
    gateway_bucket.fill(dict.fromkeys("abc", b"good"))
    for count, name in enumerate("abc", 1):
        killed(mounted, f"f = open('{name}', 'wb', 0); f.write(bytes(5 << 20))")
        await_kept(mounted, count)
    front.inject(faults.error(403, "AccessDenied"), "put")
    with fails_with(errno.EACCES):
        (mounted.path / "result").write_bytes(noise(4 * MiB))
    assert causes(mounted) == [("b", "killed"), ("c", "killed"), ("result", "refused")]
    assert not any(change["bytes"]["lost"] for change in mounted.kept())
    assert 'what a killed writer had left of "a"' in mounted.log()


def test_the_uploads_of_fragments_do_not_pile_up(gateway_bucket, mount):
    mounted = mount(gateway_bucket, mem="32M", cache_size="60M")
    gateway_bucket.fill(dict.fromkeys("ab", b"good"))
    for name in "ab":
        killed(mounted, f"f = open('{name}', 'wb', 0); f.write(bytes(40 << 20))")
        wait_until(lambda: causes(mounted) == [(name, "killed")], "the fragment")
    wait_until(lambda: [upload["Key"] for upload in gateway_bucket.uploads()] == ["b"], "the abort")
