"""Everyday work with everyday tools, which must succeed and outlast the mount.

A case does its work in a directory of its own, and returns a check. The check is made at once, and
again after a remount. All cases share that one remount, which keeps them cheap.
"""

import errno
import fcntl
import mmap
import os
import sys

import pytest

from harness import MiB, Mount, faults, run
from harness.trees import describe, make_tree, shell
from support.mounts import fails_with, noise

BIG = noise(17 * MiB + 13)  # three parts
MID, SMALL = BIG[MiB:3 * MiB], BIG[-100_003:]

CASES = {}
# These wait for the store even with commit=background.
WAITING = "cp_within", "dd_fsync", "git", "checkpoint_by_rename", "flock"


def case(function):
    CASES[function.__name__] = function


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A local directory, which scripts know as $SRC."""
    root = tmp_path_factory.mktemp("sources")
    for name, data in ("big", BIG), ("mid", MID), ("small", SMALL):
        (root / name).write_bytes(data)
    make_tree(root / "tree")
    shell(root, "tar --format=posix --xattrs -cf tree.tar -C tree .")
    return root


def holds(directory, **files):
    """A check that the directory has these files, and nothing else."""
    def check():
        assert sorted(os.listdir(directory)) == sorted(files)
        for name, data in files.items():
            assert (directory / name).stat().st_size == len(data), name
            same = (directory / name).read_bytes() == data  # pytest is slow to show the difference
            assert same, name
    return check


def mirrors(copy, original, *fields):
    def check():
        assert describe(copy, *fields) == describe(original, *fields)
    return check


def script_case(name, script, **files):
    def work(here, sources):
        shell(here, script, SRC=sources)
        return holds(here, **files)
    CASES[name] = work


script_case("cp_over", 'cp "$SRC/mid" f; cmp f "$SRC/mid"; cp "$SRC/small" f', f=SMALL)
script_case("cp_within", 'cp "$SRC/big" f; cp f g', f=BIG, g=BIG)
script_case("dd_fsync", 'dd if="$SRC/mid" of=f bs=4k conv=fsync', f=MID)
script_case("dd_seek", 'dd if="$SRC/small" of=f bs=1M seek=9', f=bytes(9 * MiB) + SMALL)
script_case("redirect", 'echo a longer line > f; { echo a; env echo b; cat "$SRC/small"; } > f',
            f=b"a\nb\n" + SMALL)
script_case("append", 'cp "$SRC/mid" f; for i in 1 2 3; do echo $i >> f; done',
            f=MID + b"1\n2\n3\n")
script_case("sed_in_place", "echo one two > f; sed -i_old s/one/1/ f; sed -i s/two/2/ f",
            f=b"1 2\n", f_old=b"one two\n")
script_case("rotate_an_open_log", """
    exec 3>> log; echo one >&3; mv log old; : > log; echo two >&3
    exec 3>> log; echo three >&3""", old=b"one\ntwo\n", log=b"three\n")
script_case("bind_mount_in_a_container", """
    cp "$SRC/small" input
    bwrap --ro-bind / / --tmpfs /tmp --bind "$PWD" /tmp/data --unshare-pid --chdir /tmp/data \\
        sh -c 'cat input input | dd of=new bs=64k && mv new f'""", input=SMALL, f=SMALL * 2)


@case
def cp_r_and_mv(here, sources):
    shell(here, 'cp -r "$SRC/tree" old; mv old new; test ! -e old', SRC=sources)
    return mirrors(here / "new", sources / "tree", ("content",))


@case
def cp_a(here, sources):
    shell(here, 'cp -a "$SRC/tree" tree', SRC=sources)
    return mirrors(here / "tree", sources / "tree")


@case
def tar_x_and_c(here, sources):
    """tar fails if a file or directory seems to change while it is read."""
    shell(here, 'tar --xattrs -xpf "$SRC/tree.tar"', SRC=sources)

    def check():
        shell(sources, """rm -rf back; mkdir back
                          tar --format=posix --xattrs -c -C "$HERE" . | tar --xattrs -xp -C back""",
              HERE=here)
        assert describe(here) == describe(sources / "back") == describe(sources / "tree")
    return check


@case
def rm_r(here, sources):
    shell(here, 'cp -a "$SRC/tree" tree; rm -rf tree', SRC=sources)
    return holds(here)


@case
def git(here, sources):
    head = shell(here, """
        git init -q --template= -b main repo; cd repo
        cp "$SRC/small" data; echo one > text; echo true > script; chmod +x script; ln -s text link
        git add .; git commit -qm one
        git checkout -qb topic; mkdir d; git mv data d; git commit -qm two
        git checkout -q main; echo two >> text; git stash -q; git merge -q topic; git stash pop -q
        git commit -qam three; git gc -q
        git clone -q --template= . ../clone; git rev-parse HEAD""", SRC=sources)

    def check():
        for name in "repo", "clone":
            assert shell(here / name, """git fsck --full --no-dangling; git status --porcelain
                                         git rev-parse HEAD""") == head
            assert (here / name / "link").read_text() == "one\ntwo\n"
            holds(here / name / "d", data=SMALL)()
    return check


@case
def checkpoint_by_rename(here, sources):
    for data in MID, BIG, BIG[1:]:
        with open(here / "partial", "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.rename(here / "partial", here / "checkpoint")
        run("sync", here)  # fsync of the directory
        holds(here, checkpoint=data)()
    return holds(here, checkpoint=BIG[1:])


@case
def a_mapping_read_backwards(here, sources):
    (here / "f").write_bytes(BIG)

    def check():
        with open(here / "f") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view:
            wrong = [at for at in reversed(range(0, len(BIG), MiB))
                     if view[at:at + MiB] != BIG[at:at + MiB]]
        assert not wrong
    return check


@case
def racing_exclusive_creates(here, sources):
    [winner] = shell(here, """set -o noclobber
        for i in {1..8}; do (echo $i > f && echo $i) & done; wait""").split()

    def check():
        with fails_with(errno.EEXIST):
            os.open(here / "f", os.O_WRONLY | os.O_CREAT | os.O_EXCL)
        holds(here, f=f"{winner}\n".encode())()
    return check


@case
def flock(here, sources):
    shell(here, """echo 0 > count
        for i in {1..8}; do flock lock sh -c 'echo $(($(cat count) + 1)) > count' & done; wait""")
    with open(here / "lock") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        assert run("flock", "-n", "-E7", "-x", here / "lock", "true", check=False).returncode == 7
        run("flock", "-n", "-s", here / "lock", "true")
    run("flock", "-w30", "-x", here / "lock", "true")
    return holds(here, count=b"8\n", lock=b"")


@case
def fcntl_locks(here, sources):
    def free_bytes():
        """Which of the file's first four bytes another process could lock."""
        return run(sys.executable, "-c", """if True:
            import contextlib, fcntl, sys
            with open(sys.argv[1], "r+b") as file:
                for at in range(4):
                    with contextlib.suppress(BlockingIOError):
                        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, at)
                        print(at, end="")""", here / "g").stdout

    with open(here / "f", "wb") as file:
        file.write(SMALL)
        fcntl.lockf(file, fcntl.LOCK_EX, 2, 1)
        os.rename(here / "f", here / "g")  # a lock is on the file, whatever its name
        assert free_bytes() == "03"
    assert free_bytes() == "0123"
    return holds(here, g=SMALL)


def do_cases(mounted, sources, names):
    """Return the check of each, by name."""
    checks = {}
    for name in names:
        print("at once:", name)
        (mounted.path / name).mkdir()
        checks[name] = CASES[name](mounted.path / name, sources)
        checks[name]()
    return checks


def check_again(checks, when):
    for name, check in checks.items():
        print(f"{when}:", name)
        check()


@pytest.mark.smoke
def test_everyday_work_succeeds_and_outlasts_the_mount(bucket, mount, sources):
    checks = do_cases(mounted := mount(bucket), sources, CASES)
    mounted.remount()
    check_again(checks, "after the remount")
    assert not bucket.uploads()


def test_work_that_waits_for_background_commits_outlasts_a_kill(bucket, mount, sources, cache_dir):
    mounted = mount(bucket, commit="background", cache_dir=cache_dir)
    checks = do_cases(mounted, sources, WAITING)
    mounted.kill()
    mounted.start()
    check_again(checks, "after the kill")


def test_work_that_is_only_queued_outlasts_a_kill(bucket, mount, proxy, sources, cache_dir,
                                                  cleanup):
    front = proxy(bucket.server)
    mounted = mount(bucket, endpoint=front.endpoint, commit="background", cache_dir=cache_dir)
    front.inject(faults.stall, "put", "copy", when=lambda request: "/" in request.key)
    checks = do_cases(mounted, sources, [name for name in CASES if name not in WAITING])
    mounted.kill()
    mounted.start()
    check_again(checks, "after the kill")
    assert mounted.status()["queued_changes"]
    mounted.kill()
    front.heal()
    mounted.start()
    mounted.unmount()
    # A page fault blocks every Python thread, so a mapped file cannot be fetched through a proxy.
    cleanup.callback((direct := Mount(mounted.path, bucket, deadline=mounted.deadline)).unmount)
    direct.start()
    check_again(checks, "from the bucket")
    assert not bucket.uploads()
