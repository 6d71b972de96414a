"""What one node stores before a barrier, the others find after it.

The barrier is the order of the test's own calls, so it takes no time at all.
"""

import itertools
import os
import tempfile
from pathlib import Path

import pytest

from harness import run, wait_until
from harness.trees import shell
from support.mounts import counting

SHARDS, FILES = 40, 120
MANY = 80  # enough for a run of new files, however they are made


@pytest.fixture
def nodes(bucket, mount):
    return mount(bucket).path, mount(bucket).path


@pytest.mark.each_store
def test_all_look_one_writes_all_open(nodes):
    ours, theirs = nodes
    for name in "first", "second":
        assert not (ours / name).exists()
        (theirs / name).write_text("x")
        assert (ours / name).read_text() == "x"
    assert not (ours / "out/rank0").exists()
    (theirs / "out").mkdir()
    (ours / "out/rank1").write_text("x")


def test_an_append_finds_the_file_that_was_just_missing(nodes):
    ours, theirs = nodes
    assert not (ours / "log").exists()
    (theirs / "log").write_text("x")
    with open(ours / "log", "a") as log:
        assert log.tell() == 1


def test_an_earlier_listing_hides_nothing(nodes):
    ours, theirs = nodes
    assert os.listdir(ours) == []
    shell(theirs, "echo x >file && mkdir directory")
    assert (ours / "file").is_file() and (ours / "directory").is_dir()


def test_a_listing_after_a_few_others_is_not_from_before_the_barrier(bucket, nodes):
    ours, theirs = nodes
    bucket.fill({f"{name}/old": b"" for name in "abc"})
    assert [os.listdir(ours / name) for name in ("", "a")] == [["a", "b", "c"], ["old"]]
    for name in "bc":
        (theirs / name / "new").touch()
        assert os.listdir(ours / name) == ["new", "old"]


def plainly(path):
    path.write_text("x")


def unless_it_exists(path):
    if not path.exists():
        plainly(path)


def exclusively(path):
    with open(path, "x") as file:
        file.write("x")


def atomically(path):
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        file.write("x")
    os.replace(file.name, path)


@pytest.mark.parametrize("write", [plainly, unless_it_exists, exclusively, atomically])
def test_a_rank_that_has_written_shards_finds_those_of_others(bucket, mount, write):
    top = mount(bucket).path
    for number in range(SHARDS):
        if number % (SHARDS // 2) == 0:
            (step := top / f"step{number}").mkdir()
        write(step / f"ours{number}")
    bucket.fill({f"{step.name}/{name}": b"y" for name in ("theirs.tmp", "sub/theirs")})
    assert (step / "sub/theirs").read_text() == "y"
    (step / "theirs.tmp").rename(step / "theirs")


def atomically_unless_it_exists(path):
    if not path.exists():
        atomically(path)


def writes_one_more(path):
    with open(path, "a") as file:
        assert file.tell() == 1


@pytest.mark.parametrize("write", [plainly, unless_it_exists, exclusively, atomically,
                                   atomically_unless_it_exists])
def test_a_rank_in_a_run_of_new_files_finds_those_of_others(gateway_bucket, mount, write):
    """Only a first stat cannot be told from the test that comes before another shard."""
    top = mount(gateway_bucket).path
    (step := top / "step").mkdir()
    for number in range(MANY):
        write(step / f"ours{number}")
    finds = [Path.read_text, writes_one_more, lambda path: path.rename(f"{path}.new"), Path.stat]
    for number, (find, polls) in enumerate(itertools.product(finds, [False, True])):
        if find is Path.stat and not polls and "unless" in write.__name__:
            continue
        write(step / f"more{number}")
        assert f"theirs{number}" not in os.listdir(step)
        if polls:
            assert not (step / f"theirs{number}").exists()
        gateway_bucket.put(f"step/theirs{number}", b"y")
        find(step / f"theirs{number}")


def test_a_rank_in_a_run_writes_into_another_s_new_directory(gateway_bucket, mount):
    top = mount(gateway_bucket).path
    (top / "step").mkdir()
    for number in range(10):
        atomically(top / f"step/ours{number}")
    assert os.listdir(top) == ["step"]
    gateway_bucket.put("out/theirs", b"y")
    plainly(top / "out/ours")


def test_a_rank_that_has_polled_for_many_files_finds_another(gateway_bucket, mount):
    top = mount(gateway_bucket).path
    for number in range(20):
        plainly(top / f"ours{number}")
        assert not (top / f"theirs{number}").exists()
    assert "done" not in os.listdir(top)
    gateway_bucket.put("done", b"y")
    assert (top / "done").exists()


def test_a_daemon_that_cannot_trace_a_rank_asks_again_in_its_run(gateway_bucket, mount):
    top = mount(gateway_bucket, wrapper=["setpriv", "--bounding-set=-sys_ptrace"]).path
    for number in range(10):
        atomically(top / f"ours{number}")
    assert not (top / "done").exists()
    gateway_bucket.put("done", b"y")
    assert (top / "done").exists()


@pytest.fixture
def source(tmp_path):
    for number in range(FILES):
        (directory := tmp_path / f"source/{number // 40}").mkdir(parents=True, exist_ok=True)
        (directory / f"file{number}").write_text("x")
    return tmp_path / "source"


@pytest.mark.parametrize("command, most", [
    ("tar c -C {} . | tar x", 1), ("cp -r {} .", 1),
    ("rsync -r {} .", 2),  # it looks up four missing names for each file
], ids=["tar", "cp", "rsync"])
def test_a_run_of_new_files_asks_little_and_spares_only_its_maker(bucket, mount, source, command,
                                                                  most):
    mounted = mount(bucket)
    with counting(mounted) as made:
        shell(mounted.path, command.format(source))
    assert made["list"] < most * FILES
    last = max(mounted.path.glob("**/file*"), key=os.path.getctime).parent
    bucket.put(f"{last.relative_to(mounted.path)}/theirs", b"y")
    assert (last / "theirs").exists()


def test_a_program_in_the_middle_of_a_directory_goes_by_its_listing_once(gateway_bucket, mount):
    gateway_bucket.put("file", b"")
    mounted = mount(gateway_bucket)

    def costs_nothing():
        with os.scandir(mounted.path) as entries:
            next(entries)
            with counting(mounted) as made:
                assert not (mounted.path / ".gitignore").exists()
            with counting(mounted) as again:
                assert not (mounted.path / ".gitignore").exists()
        assert again["head"] == 1
        return not made["head"]

    wait_until(costs_nothing, "a lookup within the ttl of the listing")


@pytest.mark.parametrize("options", [{"ttl": 600}, {"commit": "background"}], ids=str)
def test_these_options_trust_a_missing_name(gateway_bucket, mount, cache_dir, options):
    mounted = mount(gateway_bucket, cache_dir=cache_dir, **options)

    def costs_nothing():
        assert not (mounted.path / "name").exists()
        with counting(mounted) as made:
            assert not (mounted.path / "name").exists()
        return not made

    wait_until(costs_nothing, "a lookup within the ttl of another")
    gateway_bucket.put("name", b"")
    run(mounted.program, "refresh", mounted.path)
    assert (mounted.path / "name").exists()
