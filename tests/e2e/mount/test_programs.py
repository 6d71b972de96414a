"""Real programs keep their files on the mount, and find them in order after a remount."""

import contextlib
import shutil
import signal
import sqlite3
import sys
import zipfile

import pytest

from harness import run
from harness.trees import describe, make_tree, shell


@pytest.fixture
def release_bucket(new_gateway, new_bucket):
    """For programs that make thousands of requests."""
    return new_bucket(new_gateway(release=True))


def make_wheel(directory):
    """A package with a module and a command, which prints where the module is."""
    info = "greeter-1.0.dist-info"
    files = {
        "greeter.py": "def main():\n    print(__file__)\n",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\ngreet = greeter:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    path = directory / "greeter-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return path


@pytest.mark.full
def test_a_python_environment(release_bucket, mount, tmp_path):
    mounted = mount(release_bucket, release=True)
    venv = mounted.path / "venv"
    pip = venv / "bin/pip", "--isolated", "--no-cache-dir", "--disable-pip-version-check"
    run(sys.executable, "-m", "venv", venv, timeout=150)
    run(*pip, "install", "--no-index", make_wheel(tmp_path))

    mounted.remount()
    [module] = venv.glob("lib/*/site-packages/greeter.py")
    assert run(venv / "bin/greet").stdout == f"{module}\n"
    # Python would compile the module again if its size or time had changed.
    assert f"matches {module}" in run(venv / "bin/python", "-vc", "import greeter").stderr
    run(*pip, "uninstall", "--yes", "greeter")
    assert not [*module.parent.glob("*reeter*"), *venv.glob("bin/greet")]


# Each runs in a process of its own, as a fault on a mapping of the mount would block pytest.
OPEN_DATABASE = """
import os, signal, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=60)
"""
FILL = """
for _ in range(3):
    database.execute("begin immediate")
    database.executemany("insert into t values (?, randomblob(1000))", zip(range(100)))
    database.execute("commit")
"""
DIE_IN_A_TRANSACTION = """
database.executescript("pragma cache_size = 5; begin; update t set number = -1, data = 0")
os.kill(os.getpid(), signal.SIGKILL)
"""
REPORT = """
for query in "pragma journal_mode", "pragma integrity_check", "select count(*), sum(number) from t":
    print(*database.execute(query).fetchone())
"""


def test_a_sqlite_database(bucket, mount, tmp_path):
    def sql(name, code, check=True):
        return run(sys.executable, "-c", OPEN_DATABASE + code, mounted.path / name, check=check)

    mounted = mount(bucket)
    for mode in "delete", "wal":
        sql(mode, f"""database.executescript('''pragma journal_mode = {mode};
            create table t (number, data); create index numbers on t (number)''')""")
        shell(mounted.path, 'seq 2 | xargs -P2 -I{} "$PYTHON" -c "$CODE" "$NAME"',
              PYTHON=sys.executable, CODE=OPEN_DATABASE + FILL, NAME=mode)
        sql(mode, "database.executescript('delete from t where number >= 50; vacuum')")
        assert sql(mode, DIE_IN_A_TRANSACTION, check=False).returncode == -signal.SIGKILL

    mounted.remount()
    assert {"delete-journal", "wal-wal"} <= set(bucket.keys())
    for mode in "delete", "wal":
        assert sql(mode, REPORT).stdout.split() == [mode, "ok", "300", str(6 * sum(range(50)))]
        (tmp_path / mode).write_bytes(bucket.get(mode))
        with contextlib.closing(sqlite3.connect(tmp_path / mode)) as copy:
            assert copy.execute("pragma integrity_check").fetchall() == [("ok",)]
    assert bucket.keys() == ["delete", "wal"]


def test_a_zip_archive(bucket, mount, tmp_path):
    """zip seeks back to complete each header, and updates an archive by renaming a new one."""
    tree, mounted = make_tree(tmp_path / "tree"), mount(bucket)
    archive = mounted.path / "archive.zip"
    shell(tree, 'zip -0 -ry "$ZIP" . -x private; zip "$ZIP" private', ZIP=archive)
    run("unzip", "-K", archive, "-d", mounted.path / "tree")

    mounted.remount()
    run("unzip", "-t", archive)
    fields = "content", "mode"
    assert describe(mounted.path / "tree", fields) == describe(tree, fields)
    assert sorted(path.name for path in mounted.path.iterdir()) == ["archive.zip", "tree"]


def test_a_second_rsync_transfers_nothing(bucket, mount, tmp_path):
    def changes():
        return run("rsync", "-aX", "--delete", "--modify-window=-1", "--out-format=%i %n",
                   tree, mounted.path).stdout.splitlines()

    tree, mounted = make_tree(tmp_path / "tree"), mount(bucket)
    assert len(changes()) == 1 + len(describe(tree))
    assert changes() == []

    mounted.remount()
    assert changes() == []
    assert describe(mounted.path / "tree") == describe(tree)

    (tree / "a/data").write_bytes(b"changed")
    (tree / "program").chmod(0o700)
    shutil.rmtree(tree / "a/b c")
    assert [line for line in changes() if line.startswith(">")] == [">f.st...... tree/a/data"]

    mounted.remount()
    assert changes() == []
    assert describe(mounted.path / "tree") == describe(tree)
