"""commit=background: changes wait in a journal on this host, and reach the store behind it."""

import errno
import os
import stat
import threading

import pytest

from harness import MiB, faults, run, wait_until
from harness.proxy import TRIAL_MARK
from harness.trees import describe, make_tree, shell
from support.mounts import PART, causes, expect_refusal, fails_with, noise, on_key

WRITES = "put", "copy", "delete", "delete_many", "create", "part", "complete"
OUTAGE = faults.error(500, "InternalError")


@pytest.fixture
def mounted(bucket, mount, front, cache_dir):
    return mount(bucket, endpoint=front.endpoint, commit="background", cache_dir=cache_dir,
                 rdma="off")


@pytest.fixture
def hold(front, cleanup):
    """hold() keeps all writes from the store, until the event that it returns is set."""
    def start():
        def wait(exchange):
            released.wait()
            exchange.relay()

        released = threading.Event()
        cleanup.callback(released.set)
        front.inject(wait, *WRITES)
        return released
    return start


def keys(bucket):
    """Without the key on which the mount tries conditions, as it does before their first use."""
    return [key for key in bucket.keys() if TRIAL_MARK not in key]


def sync(mounted, path=""):
    return run(mounted.program, "sync", mounted.path / path, check=False)


def test_it_needs_a_cache_dir(gateway_bucket, mount):
    expect_refusal(mount(gateway_bucket, start=False, commit="background"), "needs a cache_dir")


@pytest.mark.threads
@pytest.mark.each_store
def test_nothing_waits_for_the_store_and_the_mount_shows_it_all(bucket, mounted, hold):
    bucket.fill({"old/a": b"a", "old/b": b"b", "gone/c": b"c", "mode": b"m"})
    released = hold()
    large = noise(2 * PART + 1)
    (mounted.path / "large").write_bytes(large)
    shell(mounted.path, "mkdir -p d/e && echo x >d/tmp && mv d/tmp d/e/x && ln -s e/x d/link && "
                        "chmod 600 mode && mv old new && rm -r gone && echo y >>new/a && "
                        "cp large copy && mv copy large")
    status = mounted.status()
    assert status["commit"] == "background" and status["queued_bytes"] > len(large)
    assert keys(bucket) == ["gone/c", "mode", "old/a", "old/b"]
    run(mounted.program, "refresh", mounted.path)
    seen = describe(mounted.path, ("content",))
    assert sorted(seen) == sorted(
        ["d", "d/e", "d/e/x", "d/link", "large", "mode", "new", "new/a", "new/b"])
    released.set()
    assert sync(mounted).returncode == 0 and mounted.status()["queued_changes"] == 0
    assert keys(bucket) == ["d/", "d/e/", "d/e/x", "d/link", "large", "mode", "new/a", "new/b"]
    assert (bucket.get("new/a"), bucket.get("large")) == (b"ay\n", large)
    mounted.remount()
    assert describe(mounted.path, ("content",)) == seen
    assert stat.S_IMODE((mounted.path / "mode").stat().st_mode) == 0o600


@pytest.mark.threads
@pytest.mark.parametrize("commit", ["background", "close"])
def test_the_next_mount_finishes_the_queue(bucket, mount, front, mounted, cache_dir, tmp_path,
                                           commit):
    bucket.put("old", b"old")
    front.inject(faults.stall, *WRITES)
    tree = make_tree(tmp_path / "tree")
    shell(mounted.path, f"cp -a {tree} tmp && mv tmp tree && mv old moved")
    mounted.kill()
    front.heal()
    assert "it also has a journal" in run(mounted.program, "recover", cache_dir).stderr
    assert keys(bucket) == ["old"]
    later = mount(bucket, endpoint=front.endpoint, commit=commit, cache_dir=cache_dir)
    assert describe(later.path / "tree") == describe(tree)
    assert sync(later).returncode == 0
    assert describe(mount(bucket).path / "tree") == describe(tree)
    assert [key for key in keys(bucket) if not key.startswith("tree/")] == ["moved"]


def test_a_write_whose_reply_was_lost_in_a_crash_is_no_conflict(bucket, front, mounted):
    def store_in_silence(exchange):
        exchange.forward()
        faults.stall(exchange)

    front.inject(store_in_silence, "put")
    (mounted.path / "f").write_bytes(b"data")
    wait_until(lambda: bucket.head("f"), "the upload")
    mounted.kill()
    front.heal()
    mounted.start()
    assert sync(mounted).returncode == 0 and mounted.kept() == []


def test_rsync_costs_one_put_a_file(bucket, front, mounted, hold, tmp_path):
    (source := tmp_path / "source").mkdir()
    for number in range(40):
        (source / str(number)).write_bytes(noise(100))
    released = hold()
    shell(mounted.path, f"rsync -a {source} .")
    released.set()
    assert sync(mounted).returncode == 0
    assert sorted(request.key for request in front.seen(*WRITES) if request.key != "source/") == (
        sorted(f"source/{number}" for number in range(40)))


def test_unpacking_asks_little_about_names(bucket, front, mount, cache_dir, tmp_path):
    for number in range(60):
        (directory := tmp_path / f"tree/{number // 2}").mkdir(parents=True, exist_ok=True)
        (directory / str(number)).write_bytes(b"x")
    shell(tmp_path, "tar cf tree.tar tree")
    mounted = mount(bucket, endpoint=front.endpoint, commit="background", cache_dir=cache_dir,
                    ttl="1h")
    shell(mounted.path, f"tar xf {tmp_path}/tree.tar")
    assert sync(mounted).returncode == 0 and len(keys(bucket)) == 91
    asked = [request.key for request in front.seen("head") if not request.key.endswith("/")]
    assert len(asked) < 30


@pytest.mark.each_store
def test_deletes_go_in_batches(bucket, front, mounted, hold):
    bucket.fill({f"d/{number}": b"x" for number in range(100)})
    released = hold()
    shell(mounted.path, "rm -r d")
    assert os.listdir(mounted.path) == []
    released.set()
    assert sync(mounted).returncode == 0 and keys(bucket) == []
    assert len(front.seen("delete", "delete_many")) < 10


def test_rmdir_of_a_listed_directory_knows_what_is_left(mounted):
    shell(mounted.path, "mkdir d && touch d/a d/b && ls . d && rm d/a")
    with fails_with(errno.ENOTEMPTY):
        (mounted.path / "d").rmdir()
    shell(mounted.path, "ls . d && rm d/b && touch d/c")
    with fails_with(errno.ENOTEMPTY):
        (mounted.path / "d").rmdir()
    shell(mounted.path, "ls . d && rm d/c && rmdir d")
    assert os.listdir(mounted.path) == []


def test_a_directory_keeps_another_node_s_change_of_attributes(bucket, mount, mounted):
    (mounted.path / "d").mkdir()
    assert sync(mounted).returncode == 0
    os.setxattr(mount(bucket).path / "d", "user.theirs", b"1")
    (mounted.path / "d").chmod(0o700)
    assert sync(mounted).returncode == 0
    fresh = mount(bucket).path / "d"
    assert (stat.S_IMODE(fresh.stat().st_mode), os.listxattr(fresh)) == (0o700, ["user.theirs"])


@pytest.mark.parametrize("what", ["file", "directory"])
def test_fsync_waits_for_the_bucket(bucket, front, mounted, what):
    front.inject(faults.delay(0.2), "put")
    (mounted.path / "d").mkdir()
    (mounted.path / "d/f").write_bytes(b"data")
    descriptor = os.open(mounted.path / ("d/f" if what == "file" else "d"), os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)
    assert bucket.get("d/f") == b"data"


@pytest.mark.parametrize("ttl", [1, "inf"])
def test_a_loser_goes_to_recover(bucket, front, mount, cache_dir, hold, ttl):
    mounted = mount(bucket, endpoint=front.endpoint, commit="background", cache_dir=cache_dir,
                    ttl=ttl, rdma="off")
    (mounted.path / "first").write_bytes(b"")
    assert sync(mounted).returncode == 0  # the probes of conditions are over
    released = hold()
    with open(mounted.path / "f", "wb", 0) as ours:
        ours.write(b"ours")
    with open(mounted.path / "f", "rb") as reader:
        bucket.put("f", b"theirs")
        released.set()
        with fails_with(errno.ESTALE):
            os.fsync(reader.fileno())
    result = sync(mounted)
    assert result.returncode == 1 and "1 file is not in the bucket" in result.stderr
    wait_until(lambda: (mounted.path / "f").read_bytes() == b"theirs", "the winner to show")
    assert causes(mounted) == [("f", "conflict")]
    mounted.recover("--store", "--replace", mounted.kept()[0]["id"])
    assert bucket.get("f") == b"ours"


def test_a_refused_change_is_reported_and_undone(bucket, front, mounted):
    bucket.put("f", b"data")
    front.inject(faults.error(403, "AccessDenied"), "copy", "put", when=on_key("g"))
    (mounted.path / "f").rename(mounted.path / "g")
    assert sync(mounted).returncode == 1
    assert keys(bucket) == os.listdir(mounted.path) == ["f"]
    result = run(mounted.program, "umount", mounted.path, check=False)
    assert result.returncode == 1 and "not stored" in result.stderr
    mounted.expect_exit(0)


@pytest.mark.parametrize("restart", [False, True], ids=["at once", "after a kill"])
@pytest.mark.parametrize("change", ["mv private f", "chmod 600 f"])
def test_a_write_keeps_the_mode_of_a_failed_change_before_it(bucket, front, mounted, change,
                                                             restart):
    """The write replaces the old object instead, whose mode is no change by another node."""
    def refuse_after_the_write(exchange):
        arrived.set()
        written.wait(30)
        faults.error(403, "QuotaExceeded")(exchange)

    shell(mounted.path, "echo a >private && chmod 600 private && echo b >f && chmod 755 f")
    assert sync(mounted).returncode == 0
    arrived, written = threading.Event(), threading.Event()
    front.inject(refuse_after_the_write, "copy", when=on_key("f"))
    outage = front.inject(OUTAGE, "put", when=lambda request: restart and request.key == "f")
    shell(mounted.path, change)
    assert arrived.wait(30)
    (mounted.path / "f").write_bytes(b"secret")
    written.set()
    if restart:
        wait_until(lambda: outage.fired, "the write")
        mounted.kill()
        restart = False
        mounted.start()
    assert sync(mounted).returncode == 0
    mounted.remount()
    assert bucket.get("f") == b"secret"
    assert stat.S_IMODE((mounted.path / "f").stat().st_mode) == 0o600


def test_a_file_stays_the_same_file_once_it_is_stored(bucket, front, mounted):
    with open(mounted.path / "log", "ab", 0) as log:
        for line in b"one\n", b"two\n":
            log.write(line)
            os.fsync(log.fileno())
            run(mounted.program, "refresh", mounted.path)
            assert os.stat(mounted.path / "log").st_ino == os.fstat(log.fileno()).st_ino
    assert (mounted.path / "log").read_bytes() == bucket.get("log") == b"one\ntwo\n"
    assert front.seen("get") == []


def test_the_gateway_renames_a_large_tree_in_one_step(gateway_bucket, mount, cache_dir):
    mounted = mount(gateway_bucket, commit="background", cache_dir=cache_dir, cache_size="16M")
    gateway_bucket.put("d/large", noise(3 * MiB))
    with open(mounted.path / "d/log", "ab", 0) as log:
        log.write(b"one\n")
        os.fsync(log.fileno())
        (mounted.path / "d/queued").write_bytes(b"queued")
        (mounted.path / "d").rename(mounted.path / "e")
        log.write(b"two\n")
    assert sync(mounted).returncode == 0
    requests = mounted.status()["requests"]
    assert (requests["rename"], requests["copy"]) == (1, 0)
    assert keys(gateway_bucket) == ["e/large", "e/log", "e/queued"]
    assert gateway_bucket.get("e/log") == b"one\ntwo\n"


def test_a_full_queue_slows_its_writer(bucket, front, mount, cache_dir, hold):
    mounted = mount(bucket, endpoint=front.endpoint, commit="background", cache_dir=cache_dir,
                    cache_size="16M", rdma="off")
    released, data = hold(), noise(MiB)
    writer = threading.Thread(
        target=lambda: [(mounted.path / str(number)).write_bytes(data) for number in range(8)])
    writer.start()
    wait_until(lambda: mounted.status()["queued_bytes"] >= 3 * MiB, "the queue to fill")
    writer.join(0.3)
    assert writer.is_alive() and mounted.status()["queued_bytes"] <= 4 * MiB
    released.set()
    writer.join()
    (mounted.path / "streamed").write_bytes(large := noise(PART + 1))
    assert bucket.get("streamed") == large
    assert sync(mounted).returncode == 0 and len(keys(bucket)) == 9


def test_umount_in_an_outage_leaves_the_queue_to_the_next_mount(bucket, front, mount, cache_dir):
    mounted = mount(bucket, endpoint=front.endpoint, commit="background", cache_dir=cache_dir,
                    timeout=1, rdma="off")
    front.inject(OUTAGE, *WRITES)
    (mounted.path / "f").write_bytes(b"data")
    assert sync(mounted).returncode == 1
    result = run(mounted.program, "umount", mounted.path, check=False)
    assert result.returncode == 1 and "1 change is still queued" in result.stderr
    mounted.expect_exit(1)
    front.heal()
    mounted.start()
    run(mounted.program, "umount", mounted.path)
    mounted.expect_exit(0)
    assert bucket.get("f") == b"data"
