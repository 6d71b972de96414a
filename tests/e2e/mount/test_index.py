"""With ttl=inf nothing is asked for twice, and after a remount only listings are."""

import contextlib
import os
import random
import stat
import time

import pytest

from harness import MiB, run, wait_until
from harness.synthetic import Stored, Synthetic
from support.mounts import INDEX_TAG, counting, noise

FILES_MAX = 8192  # with mem=64M


def forget_in_kernel(mounted, directory):
    """Make the mount's inodes go, by looking at more files than it keeps."""
    assert sum(entry.stat().st_size > 0 for entry in os.scandir(directory)) > FILES_MAX
    wait_until(lambda: mounted.status()["inodes"] <= FILES_MAX * 17 / 16, "inodes to go")


def fill(bucket):
    files = {f"set/{number % 3}/{number}": noise(100 + 200 * number, number)
             for number in range(30)}
    for number, (key, body) in enumerate(files.items()):
        bucket.put(key, body, Metadata={"mode": str(0o100600 + number)})
    return files


def check(root, files):
    """Read the files without listing them."""
    for number, (key, body) in enumerate(files.items()):
        assert (root / key).read_bytes() == body
        assert stat.S_IMODE((root / key).stat().st_mode) == 0o600 + number
    assert not (root / "set/0/missing").exists()


@pytest.mark.threads
def test_nothing_is_asked_twice_past_the_limit_on_inodes(synthetic, tmp_path):
    names = [f"many/{number:05}" for number in range(FILES_MAX * 5 // 4)]
    (temporary := tmp_path / "temporary").mkdir()
    mounted, _ = synthetic(Synthetic([*names, "few/a", "few/b"]), mem="64M", attrs="off", ttl="inf",
                           env={"TMPDIR": str(temporary)})

    def look():
        assert len(os.listdir(mounted.path)) == len(os.listdir(mounted.path / "few")) == 2
        assert (mounted.path / "few/a").stat().st_size == 4096
        assert not (mounted.path / "few/missing").exists()
        forget_in_kernel(mounted, mounted.path / "many")

    look()
    with counting(mounted) as made:
        look()
    assert not made and not os.listdir(temporary)


@pytest.mark.threads
@pytest.mark.parametrize("killed", [False, True], ids=["unmounted", "killed"])
def test_a_remount_on_a_warm_cache_fetches_only_listings(bucket, mount, cache_dir, killed):
    files = fill(bucket)
    bucket.put("other", b"")
    mounted = mount(bucket, ttl="inf", cache_dir=cache_dir)
    check(mounted.path, files)
    run(mounted.program, "warm", mounted.path)
    # A refresh returns only when the index has saved all that came before it.
    run(mounted.program, "refresh", mounted.path / "other")
    if killed:
        mounted.crash()
    mounted.unmount()
    mounted.remount()
    with counting(mounted) as made:
        check(mounted.path, files)
    assert set(made) == {"list"}


def test_a_remount_shows_what_has_changed_meanwhile(gateway_bucket, mount, cache_dir):
    files = fill(gateway_bucket)
    mounted = mount(gateway_bucket, ttl="inf", cache_dir=cache_dir)
    check(mounted.path, files)
    mounted.unmount()
    gateway_bucket.put("set/0/0", b"new", Metadata={"mode": str(0o100444)})
    gateway_bucket.put("set/0/missing", b"found")
    gateway_bucket.delete("set/1/1")
    mounted.remount()
    assert stat.S_IMODE((mounted.path / "set/0/0").stat().st_mode) == 0o444
    assert (mounted.path / "set/0/0").read_bytes() == b"new"
    assert (mounted.path / "set/0/missing").read_bytes() == b"found"
    assert not (mounted.path / "set/1/1").exists()


def test_a_damaged_index_gives_no_wrong_name(gateway_bucket, mount, cache_dir):
    files = fill(gateway_bucket)
    mounted = mount(gateway_bucket, ttl="inf", cache_dir=cache_dir)
    check(mounted.path, files)
    mounted.unmount()
    [index] = cache_dir.glob(f"*/*/*{INDEX_TAG}*")
    index.write_bytes(index.read_bytes().replace(b"set/0/", b"set/1/").replace(b"331", b"332"))
    mounted.remount()
    check(mounted.path, files)
    assert sorted(map(int, os.listdir(mounted.path / "set/1"))) == list(range(1, 30, 3))


def test_the_mounts_own_changes_show(bucket, mount):
    bucket.fill({"a/deep/f": b"f", "a/g": b"g", "h": b"h"})
    root = mount(bucket, ttl="inf").path
    for command in "true", "mv a b", "mv h b/deep", "mkdir a && cp b/g a", "rm -r b/deep":
        run("sh", "-c", f"cd {root} && {command}")
        shown = run("find", root, "-type", "f", "-printf", "%P\n").stdout.split()
        assert sorted(shown) == [key for key in bucket.keys() if not key.endswith("/")]


@pytest.mark.each_store
def test_a_lookup_of_a_directory_with_a_marker_hides_no_entry(bucket, mount):
    bucket.fill({"d/": b"", "d/f": b"f"})
    assert os.listdir(mount(bucket, ttl="inf").path / "d") == ["f"]


def test_a_replaced_file_is_read_in_its_new_version(gateway_bucket, mount):
    gateway_bucket.put("f", noise(5000))
    path = mount(gateway_bucket, ttl="inf").path / "f"
    assert path.stat().st_size == 5000
    gateway_bucket.put("f", b"new")
    assert path.read_bytes() == b"new"


def test_a_name_that_the_index_lacks_is_still_checked_before_it_is_made(
        gateway_bucket, mount, cache_dir):
    gateway_bucket.put("d/f", b"x")
    mounted = mount(gateway_bucket, ttl="inf", cache_dir=cache_dir)
    assert not (mounted.path / "d/log").exists() and os.listdir(mounted.path / "d") == ["f"]
    mounted.remount()
    assert (mounted.path / "d/f").exists()
    gateway_bucket.put("d/log", b"theirs,")
    with open(mounted.path / "d/log", "ab") as file:
        file.write(b"ours")
    assert gateway_bucket.get("d/log") == b"theirs,ours"


def test_an_old_listing_does_not_show_that_a_name_is_free(gateway_bucket, mount):
    gateway_bucket.put("d/f", b"x")
    directory = mount(gateway_bucket, ttl="inf").path / "d"
    os.listdir(directory)
    gateway_bucket.put("d/theirs", b"theirs")
    time.sleep(1.1)
    os.listdir(directory)
    for number in range(8):
        (directory / str(number)).write_bytes(b"x")
    (directory / "theirs").write_bytes(b"ours")
    assert gateway_bucket.get("d/theirs") == b"ours"


def test_an_old_listing_does_not_show_that_a_directory_is_empty(gateway_bucket, mount, cache_dir):
    gateway_bucket.fill({"d/": b"", "d/f": b"x"})
    root = mount(gateway_bucket, ttl="inf", commit="background", cache_dir=cache_dir).path
    assert os.listdir(root) == ["d"] and os.listdir(root / "d") == ["f"]
    gateway_bucket.put("d/theirs", b"theirs")
    time.sleep(1.1)
    assert "not empty" in run("rm", "-r", root / "d", check=False).stderr


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_a_million_files_stay_within_the_stated_memory(synthetic, cache_dir):
    """Prints the cost of a walk, and of a shuffled tenth of it again, at two sizes."""
    figures = []
    for count in 100_000, 1_000_000:
        keys = [f"{number // 10_000}/{number // 100 % 100}/{number}.jpg" for number in range(count)]
        store = Synthetic(dict.fromkeys(keys, Stored(5000, "0123456789abcdef" * 2)))
        mounted, _ = synthetic(store, release=True, mem="64M", attrs="off", ttl="inf",
                               cache_dir=cache_dir / str(count))
        began = time.monotonic()
        with counting(mounted) as first:
            assert run("find", mounted.path, "-size", "5000c", "-printf", "x",
                       timeout=900).stdout == "x" * count
        walk = time.monotonic() - began, mounted.cpu_seconds(), mounted.peak_rss() / MiB
        with counting(mounted) as again, contextlib.chdir(mounted.path):
            assert all(os.stat(key).st_size == 5000 for key in random.sample(keys, count // 10))
        print(f"{count:,} files: {first.total():,} requests, {walk[0]:.1f} s, {walk[1]:.1f} CPU s, "
              f"{walk[2]:.0f} MiB. Again: {again.total()} requests, "
              f"{mounted.cpu_seconds() - walk[1]:.1f} CPU s, {mounted.peak_rss() / MiB:.0f} MiB. "
              f"On disk: {mounted.status()['disk_used_bytes'] / MiB:.0f} MiB.")
        # The daemon and its threads, listings, the index, files, and directories.
        stated = (20 + os.cpu_count() + 32 + 16) * MiB + FILES_MAX * 2048 + count // 100 * 1000
        figures.append((first.total(), again.total(), mounted.peak_rss() - stated))
        mounted.unmount()
    requests, repeated, excess = zip(*figures)
    assert requests[1] <= 10.1 * requests[0] and not any(repeated) and max(excess) <= 0
