"""`s3rdmafs top` shows the busiest processes and paths, to those who may see them."""

import contextlib
import json
import os
import pty
import subprocess
import termios
from collections import Counter, defaultdict

import pytest

from harness import MiB, program, run, wait_until
from support.direct_client import DirectClient
from support.mounts import Gate, noise, on_key, python

GUEST = 4242
AS_GUEST = ["setpriv", f"--reuid={GUEST}", f"--regid={GUEST}", "--clear-groups"]
MEASURES = "calls", "errors", "read_bytes", "written_bytes", "waited_microseconds", "pending"


def as_guest(mounted):
    """A command's prefix. The guest has the mount at /data, and the program as /s3rdmafs."""
    system = [word for path in ("/usr", "/etc", "/bin", "/lib", "/lib64", "/sys", "/proc")
              for word in ("--bind-try", path, path)]
    return ["bwrap", "--die-with-parent", *system, "--dev", "/dev", "--bind", mounted.path, "/data",
            "--ro-bind", program("s3rdmafs"), "/s3rdmafs", "--chdir", "/", *AS_GUEST]


class Watch:
    """A running `top --json`. The samples that have been read are added up, by list and row."""

    def __init__(self, cleanup, *command):
        self.process = cleanup.enter_context(subprocess.Popen(
            [*command, "--json", "--interval", "50ms"], stdout=subprocess.PIPE))
        cleanup.callback(self.process.kill)
        self.text, self.names = b"", {}
        self.processes, self.directories, self.paths = (defaultdict(Counter) for _ in range(3))
        self.read()

    def read(self):
        self.text += (line := self.process.stdout.readline())
        sample = json.loads(line)
        for name, key in ("processes", "pid"), ("directories", "path"), ("paths", "path"):
            for row in sample[name]:
                getattr(self, name)[row[key]].update({each: row[each] for each in MEASURES})
        self.names.update({row["pid"]: row["name"] for row in sample["processes"]})
        return sample

    def until(self, condition):
        while not condition(sample := self.read()):
            pass
        return sample


@pytest.fixture
def watch(cleanup):
    return lambda mounted: Watch(cleanup, program("s3rdmafs"), "top", mounted.path)


def top(mounted, *flags):
    return run(program("s3rdmafs"), "top", "--interval", "50ms", *flags, mounted.path).stdout


def test_calls_are_added_up_by_process_directory_and_path(gateway_bucket, mount, watch):
    gateway_bucket.fill({f"set/{i}": noise(5000) for i in range(4)})
    mounted = mount(gateway_bucket, ttl="inf")
    seen = watch(mounted)
    pid = int(run(*python(f"""import threading
open("/proc/self/comm", "w").write("loader")
os.chdir("{mounted.path}")
for i in range(4):
    threading.Thread(target=lambda name: open(name, "rb").read(), args=[f"set/{{i}}"]).start()
os.path.exists("set/missing")
with open("out", "wb") as file:
    file.write(bytes(777))
print(os.getpid())""")).stdout)
    seen.until(lambda _: seen.processes[pid]["read_bytes"] == 20_000 and
               seen.processes[pid]["written_bytes"] == 777 and seen.paths["set/missing"]["errors"])
    assert seen.names[pid] == "loader" and seen.processes[pid]["waited_microseconds"] > 0
    assert seen.directories["set"]["read_bytes"] == 20_000
    assert [seen.paths[f"set/{i}"]["read_bytes"] for i in range(4)] == [5000] * 4
    assert seen.paths["out"]["written_bytes"] == seen.directories["."]["written_bytes"] == 777


def test_direct_reads_show_up(gateway_bucket, mount, watch, cleanup):
    gateway_bucket.put("weights", noise(4 * MiB))
    mounted, client = mount(gateway_bucket), DirectClient(cleanup, 4 * MiB)
    seen = watch(mounted)
    client.load(mounted.path / "weights", 4 * MiB)
    seen.until(lambda _: seen.paths["weights"]["read_bytes"] == 4 * MiB)
    assert seen.processes[client.process.pid]["read_bytes"] == 4 * MiB
    report = json.loads(run(program("s3rdmafs"), "status", "--json", mounted.path).stdout)
    assert report["calls"]["direct_read"]["count"] and "read" not in report["calls"]


def test_it_shows_who_waits_for_a_silent_store(gateway_bucket, mount, proxy, watch, cleanup):
    """The call begins before anybody watches, and its program is in a PID namespace of its own."""
    front, gate = proxy(gateway_bucket.server), Gate()
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", timeout=3600)
    front.inject(gate)
    waiter = cleanup.enter_context(subprocess.Popen(
        ["unshare", "--pid", "--kill-child", "test", "-e", mounted.path / "stuck"]))
    cleanup.callback(gate.open)
    wait_until(lambda: any(seen.key == "stuck" for seen in gate.held), "the lookup")

    samples = [json.loads(line) for line in top(mounted, "--json", "--samples", "2").splitlines()]
    assert len(samples) == 2
    for sample in samples:
        [process], [path] = sample["processes"], sample["paths"]
        assert (process["name"], process["exited"], path["path"]) == ("test", False, "stuck")
        assert (path["calls"], path["pending"]) == (0, 1)
        assert path["waited_microseconds"] == sample["microseconds"] >= 50_000
    with open(f"/proc/{process['pid']}/status") as status:
        assert f"PPid:\t{waiter.pid}\n" in status.read()
    assert f" 1  {process['pid']} test\n" in top(mounted, "--samples", "1")

    seen = watch(mounted)
    waiter.kill()
    seen.until(lambda sample: not sample["total"]["pending"])
    gate.open()
    seen.until(lambda _: seen.paths["stuck"]["errors"] == 1)


def test_another_user_sees_only_their_own_calls(gateway_bucket, mount, proxy, watch, cleanup):
    front, gate = proxy(gateway_bucket.server), Gate()
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", allow_other=True)
    owner, guest = watch(mounted), Watch(cleanup, *as_guest(mounted), "/s3rdmafs", "top", "/data")
    (mounted.path / "secret").write_bytes(b"data")
    front.inject(gate, when=on_key("secret-pending"))
    cleanup.enter_context(subprocess.Popen(["test", "-e", mounted.path / "secret-pending"]))
    cleanup.callback(gate.open)
    gate.await_requests()
    run(*as_guest(mounted), "test", "!", "-e", "/data/mine")

    assert not guest.until(lambda _: guest.paths["mine"]["errors"])["all_users"]
    assert b"secret" not in guest.text and b'"uid":0' not in guest.text
    assert b'"written_bytes":4' not in guest.text
    assert owner.until(lambda _: owner.paths["mine"]["errors"])["all_users"]
    owner.until(lambda _: owner.paths["secret"]["written_bytes"] == 4 and
                owner.paths["secret-pending"]["pending"])


def test_names_stay_text_and_fit_the_terminal(gateway_bucket, mount, watch, cleanup):
    mounted = mount(gateway_bucket, ttl=0)
    names = [b"a\n\x1b[2J\xc2\x9b", b"b\xff\x9b", "é".encode() * 100]
    looker = cleanup.enter_context(subprocess.Popen(python(f"""
open("/proc/self/comm", "wb").write(b"c\\n\\x1b[H")
while True:
    [os.path.exists(b"{mounted.path}/" + name) for name in {names}]
    time.sleep(0.01)""")))
    cleanup.callback(looker.kill)
    seen = watch(mounted)
    seen.until(lambda _: seen.paths.keys() >= {"a\n\x1b[2J\x9b", "b%FF%9B", "é" * 100})
    assert seen.text.isascii() and seen.names[looker.pid] == "c\n\x1b[H"

    screen, terminal = pty.openpty()
    cleanup.callback(os.close, screen)
    termios.tcsetwinsize(terminal, (24, 80))
    drawing = subprocess.Popen([program("s3rdmafs"), "top", "--interval", "50ms", mounted.path],
                               stdout=terminal)
    os.close(terminal)
    cleanup.callback(drawing.kill)
    drawn = b""
    while not all(text in drawn for text in (rb"a\x0a\x1b[2J\xc2\x9b", b"b%FF%9B", "...é".encode(),
                                             rb" c\x0a\x1b[H")):
        drawn += os.read(screen, 4096)
    drawing.terminate()
    with contextlib.suppress(OSError):  # the terminal's end of file
        while more := os.read(screen, 4096):
            drawn += more
    assert drawing.wait(60) == 0 and drawn.startswith(b"\x1b[H\x1b[J")
    lines = drawn.decode().replace("\x1b[H\x1b[J", "").split("\r\n")
    assert all(line.isprintable() for line in lines)
    assert max(len(line) for line in lines if not line.startswith("/")) <= 80


def test_long_paths_only_shorten_the_lists(gateway_bucket, mount, proxy, cleanup):
    folder = "/".join(['"' * 240] * 4)
    gateway_bucket.put(f"{folder}/f")
    front, gate = proxy(gateway_bucket.server), Gate()
    mounted = mount(gateway_bucket, endpoint=front.endpoint, rdma="off", ttl=3600)
    assert (mounted.path / folder).is_dir()
    front.inject(gate)
    for i in range(12):
        cleanup.enter_context(subprocess.Popen(["test", "-e", mounted.path / folder / str(i)]))
    cleanup.callback(gate.open)
    while (sample := json.loads(top(mounted, "--json", "--samples", "1")))["total"]["pending"] < 12:
        pass
    assert len(sample["processes"]) == 12 > len(sample["paths"]) > 0
    assert [row["path"] for row in sample["directories"]] == [folder]


def test_a_watch_ends_with_its_command(gateway_bucket, mount, watch):
    mounted = mount(gateway_bucket)
    watches = [watch(mounted) for _ in range(8)]
    refused = run(program("s3rdmafs"), "top", mounted.path, check=False)
    assert refused.returncode == 1 and "too many are watching" in refused.stderr
    for each in watches:
        each.process.stdout.close()
        each.process.wait(60)
    assert top(mounted, "--samples", "1", "--sort", "read").count("in all") == 1
