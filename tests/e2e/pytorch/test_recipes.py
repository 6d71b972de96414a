"""The blocks of docs/recipes.md, run as they are written.

A Python block is saved under the name in its first line. The shell blocks of a section then run in
order, each in a shell of its own, in a home directory of the test's.
"""

import contextlib
import json
import math
import os
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import REPO, is_mounted, program, run, wait_until
from harness.data import noise
from harness.trees import shell
from support.hub import COMMIT, hub
from support.pip import install_package
from support.pytorch import MODEL, TORCH_PYTHON

pytestmark = pytest.mark.full

SECTIONS = {section.partition("\n")[0]: re.findall(r"^```(\w*)\n(.*?)^```", section, re.M | re.S)
            for section in (REPO / "docs/recipes.md").read_text().split("\n## ")}


class Node:
    """A user's home directory and local disk, beside a store."""

    def __init__(self, directory, server):
        self.home, self.ssd = directory / "home", directory / "ssd"
        self.home.mkdir(parents=True)
        self.ssd.mkdir()
        self.program = program("s3rdmafs", release=True)
        self.env = {"HOME": self.home, "SSD": self.ssd, "TMPDIR": directory,
                    "XDG_CACHE_HOME": self.home / ".cache", "AWS_ENDPOINT_URL": server.endpoint,
                    "PATH": f"{self.program.parent}:{TORCH_PYTHON.parent}:{os.environ['PATH']}"}

    def follow(self, title, **env):
        """Save the section's programs. Yields the output of each shell block, once it has run."""
        for language, text in SECTIONS[title]:
            if language != "sh":
                (self.home / re.match(r"# (\w+\.py)\n", text)[1]).write_text(text)
        for language, text in SECTIONS[title]:
            if language == "sh":
                yield shell(self.home, text, timeout=200, **self.env, **env)

    @contextlib.contextmanager
    def running(self, text, output):
        """Run a shell block that does not end by itself, with its output in that file."""
        env = {name: str(value) for name, value in {**os.environ, **self.env}.items()}
        with output.open("w") as file, subprocess.Popen(
                ["bash", "-euc", text], cwd=self.home, env=env, stdin=subprocess.PIPE, stdout=file,
                text=True, start_new_session=True) as process:
            try:
                yield process
            finally:
                os.killpg(process.pid, signal.SIGTERM)

    def status(self, name):
        return json.loads(run(self.program, "status", "--json", self.home / name).stdout)

    def requests(self, name):
        return sum(self.status(name)["requests"].values())

    def close(self):
        for path in filter(is_mounted, list(self.home.iterdir())):
            try:
                run(self.program, "umount", path)
            finally:
                if is_mounted(path):
                    run("fusermount3", "-u", "-z", path)
        shutil.rmtree(self.ssd)


@pytest.fixture
def store(new_gateway):
    return new_gateway(release=True)


@pytest.fixture
def nodes(store, tmp_path, cleanup):
    return [cleanup.enter_context(contextlib.closing(Node(tmp_path / f"node{rank}", store)))
            for rank in range(3)]


@pytest.fixture
def node(nodes):
    return nodes[0]


def follow_on_each(nodes, title):
    """Run the section's one shell block on all the nodes at once, and return their outputs."""
    def follow(rank):
        [output] = nodes[rank].follow(title, RANK=rank)
        return output

    with ThreadPoolExecutor(len(nodes)) as threads:
        return list(threads.map(follow, range(len(nodes))))


@pytest.fixture(scope="module")
def parameters():
    """What the recipes print for the model."""
    with MODEL.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    count = sum(math.prod(tensor["shape"]) for tensor in header.values() if "shape" in tensor)
    return f"{count} parameters"


def test_every_block_belongs_to_a_recipe_below():
    assert [title for title, blocks in SECTIONS.items() if blocks] == [
        "Datasets", "Model weights", "Checkpoints", "Logs", "Locks", "Shared files",
        "A Hugging Face cache", "Python environments"]


def test_datasets(store, node):
    bucket = store.make_bucket("datasets")
    bucket.fill({f"images/{number % 10}/{number}.jpg": noise(5000, number)
                 for number in range(500)})
    blocks = node.follow("Datasets")

    assert next(blocks).splitlines()[-2:] == [f"epoch {each} read 2500000 bytes" for each in (0, 1)]
    assert 500 <= node.requests("datasets") <= 1.1 * 500

    bucket.put("images/0/new.jpg", b"new")
    assert "new.jpg" not in os.listdir(node.home / "datasets/images/0")
    [_] = blocks
    assert (node.home / "datasets/images/0/new.jpg").read_bytes() == b"new"


def test_model_weights(store, node, parameters, tmp_path):
    store.make_bucket("models").put("minilm/model.safetensors", MODEL)
    direct, stock = node.follow("Model weights", PYTHONPATH=install_package(TORCH_PYTHON, tmp_path))

    assert direct.endswith(parameters) and stock.endswith(parameters)
    assert node.status("models")["passthrough_opens"]


def test_checkpoints(store, node):
    bucket = store.make_bucket("runs")
    for _ in "a first run", "one that resumes it":
        [_] = node.follow("Checkpoints")
        shutil.rmtree(node.ssd / "runs")

    assert bucket.keys() == ["42/", "42/last.pt", "42/log"]
    assert bucket.get("42/log").decode() == "".join(f"saved step {n}\n" for n in range(1, 7))


def test_logs(store, nodes, tmp_path):
    """The job prints what the test sends it, and never closes the log."""
    store.make_bucket("runs")
    (nodes[0].home / "job.py").write_text("import sys\nfor line in sys.stdin: print(line, end='')")
    (_, writing), (_, following) = SECTIONS["Logs"]
    shown = tmp_path / "shown"
    with nodes[0].running(writing, tmp_path / "job") as job, nodes[1].running(following, shown):
        for steps in 1, 2:
            print("step", steps, file=job.stdin, flush=True)
            wait_until(lambda: shown.read_text().count("\n") == steps, "tail to print the step")
    assert shown.read_text() == "step 1\nstep 2\n"


def test_locks(store, nodes):
    bucket = store.make_bucket("shared")
    found = "found 20000000 bytes"

    assert sorted(follow_on_each(nodes, "Locks")) == [found, found, f"prepared it\n{found}"]
    wait_until(lambda: bucket.keys() == ["tokens.bin", "tokens.lock"], "the last lease to go")


def test_shared_files(store, nodes):
    bucket = store.make_bucket("runs")
    follow_on_each(nodes, "Shared files")

    assert json.loads(bucket.get("43/config.json")) == {"lr": 0.01}
    results = map(json.loads, bucket.get("43/results.jsonl").splitlines())
    assert sorted(result["rank"] for result in results) == [0, 1, 2]
    for rank in range(3):
        assert bucket.get(f"43/predictions-{rank}.bin") == bytes([rank]) * 1000


def test_a_hugging_face_cache(store, node, parameters, cleanup):
    bucket = store.make_bucket("shared")
    files = {"model.safetensors": MODEL.read_bytes(), "1_Pooling/config.json": b"{}"}
    env = cleanup.enter_context(hub("sentence-transformers/all-MiniLM-L6-v2", files))
    _, loaded = node.follow("A Hugging Face cache", **env)

    assert loaded.endswith(parameters)
    assert not [key for key in bucket.keys() if key.endswith(".incomplete")]
    [snapshot] = node.home.glob(f"hub/*/snapshots/{COMMIT}")
    requests = node.requests("hub")
    for name, data in files.items():
        same = (snapshot / name).is_symlink() and (snapshot / name).read_bytes() == data
        assert same, name
    assert node.requests("hub") == requests  # only warm can have fetched the second file


def test_python_environments(store, node):
    """The package is the wheel of setuptools that the distribution ships for venv."""
    store.make_bucket("shared")
    [wheel] = Path("/usr/share/python-wheels").glob("setuptools-*.whl")
    (node.home / "requirements.txt").write_text("setuptools\n")
    blocks = node.follow("Python environments", PIP_NO_INDEX=1, PIP_FIND_LINKS=wheel.parent,
                         PIP_CONFIG_FILE=os.devnull, PIP_DISABLE_PIP_VERSION_CHECK=1)

    assert "Successfully installed setuptools" in next(blocks)
    shutil.rmtree(node.ssd / "envs")  # another node has only what is in the bucket
    [listed] = blocks
    assert re.search(rf"^setuptools +{wheel.name.split('-')[1]}$", listed, re.M)
    module = run(node.home / "envs/train/bin/python", "-c",
                 "import setuptools; print(setuptools.__file__)").stdout
    assert module.startswith(f"{node.home}/envs/train/lib/")
