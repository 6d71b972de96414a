"""Child processes that cannot hang a run or outlive it."""

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

Environment = Mapping[str, str | None]  # laid over our own; None removes a variable

PATIENCE = 120  # seconds for a start, a stop or a short command, sanitized, on a busy machine
TCP_ESTABLISHED, TCP_LISTEN = 1, 10
_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")

# A process of its own, because a page fault on a stuck mount blocks every Python thread. It kills
# the daemon when the time is up, or when the pipe closes because we have died.
_WATCHDOG = 'read -r ${2:+-t "$2"} || { echo "killed by the watchdog"; kill -KILL "$1"; }'


class DaemonError(AssertionError):
    """A daemon did not start, ended badly, or made a sanitizer report."""


def wait_until(condition: Callable[[], object], what: str, timeout: float = PATIENCE) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)


def _environment(changes: Environment | None) -> dict[str, str]:
    merged: Environment = {**os.environ, **(changes or {})}
    return {name: value for name, value in merged.items() if value is not None}


def run(*command: object, check: bool = True, env: Environment | None = None,
        timeout: float = PATIENCE) -> subprocess.CompletedProcess[str]:
    """Run a command to its end. A sanitizer report always raises, a failure only with check."""
    argv = [str(word) for word in command]
    result = subprocess.run(argv, env=_environment(env), stdin=subprocess.DEVNULL, text=True,
                            errors="replace", capture_output=True, timeout=timeout)
    if (check and result.returncode) or _SANITIZER_REPORT.search(result.stderr):
        raise AssertionError(f"{' '.join(argv)}: status {result.returncode}\n{result.stderr}")
    return result


class Daemon:
    """A program that stays in front and writes to a log. Subclasses say how to start it.

    It is killed at the deadline, a time.monotonic(), if there is one.
    """

    def __init__(self, log_path: Path, env: Environment | None = None,
                 deadline: float | None = None) -> None:
        self.log_path, self.env, self.deadline = log_path, dict(env or {}), deadline
        self._process: subprocess.Popen[bytes] | None = None
        self._checked = 0  # how much of the log has been searched for reports

    def command(self) -> Sequence[object]:
        raise NotImplementedError

    def ready(self) -> bool:
        raise NotImplementedError

    @property
    def pid(self) -> int:
        assert self._process, "not started"
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def log(self) -> str:
        """All that it has printed, over every start."""
        return self.log_path.read_text(errors="replace")

    def peak_rss(self) -> int:
        """The most memory that it has had resident, in bytes."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def cpu_seconds(self) -> float:
        """The processor time of all its threads. /proc would round that to 10 ms."""
        return time.clock_gettime(~self.pid << 3 | 2)  # what clock_getcpuclockid(3) gives

    def thread_files(self, name: str) -> list[str]:
        """The text of /proc/PID/task/*/NAME. A thread that ends meanwhile is left out."""
        texts = []
        for thread in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                texts.append((thread / name).read_text())
        return texts

    def wait_until_asleep(self, timeout: float = PATIENCE) -> None:
        """Wait until no thread has run at all for over a second, which is longer than any tick."""
        def context_switches() -> list[str]:
            return [line for status in self.thread_files("status")
                    for line in status.splitlines() if "ctxt_switches" in line]

        def slept() -> bool:
            before = context_switches()
            time.sleep(1.2)
            return context_switches() == before

        wait_until(slept, "every thread to sleep", timeout)

    def descriptors(self) -> dict[Path, str]:
        """The target of each link in /proc/PID/fd. One that is closed meanwhile is left out."""
        targets = {}
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets[link] = os.readlink(link)
        return targets

    def tcp_ports(self, state: int) -> list[int]:
        """The local port of each of its IPv4 sockets in that state."""
        own = set(self.descriptors().values())
        table = Path(f"/proc/{self.pid}/net/tcp").read_text()
        sockets = [line.split() for line in table.splitlines()]
        return [int(each[1][-4:], 16) for each in sockets
                if each[3] == f"{state:02X}" and f"socket:[{each[9]}]" in own]

    def start(self) -> None:
        assert not self._process, "already started"
        seconds = f"{max(self.deadline - time.monotonic(), 1):.1f}" if self.deadline else ""
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(
                [str(word) for word in self.command()], env=_environment(self.env),
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
            self._watchdog = subprocess.Popen(
                ["bash", "-c", _WATCHDOG, "watchdog", str(self.pid), seconds],
                stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True)
        try:
            wait_until(lambda: not self.running or self.ready(), f"{self.command()[0]} to start")
        except TimeoutError as problem:
            self.kill()
            raise self._error(str(problem)) from None
        if not self.running:
            raise self._error(f"did not start: status {self._reap()}")

    def stop(self) -> None:
        """End it in the ordinary way, and raise unless it exits cleanly. Safe to repeat."""
        if self._process:
            self._ask_to_stop()
            self.expect_exit()

    def expect_exit(self, status: int = 0) -> None:
        """Wait for it to end, and raise unless it does so with this status and no report."""
        if (actual := self._reap()) != status:
            raise self._error(f"ended with status {actual}")
        self.check()

    def kill(self) -> None:
        """End it as a crash would."""
        if self._process:
            self._process.kill()
            self._reap()

    def terminate(self) -> None:
        """End it by SIGTERM. It may say by status 1 that it could not finish its work."""
        assert self._process
        self._process.terminate()
        if (status := self._reap()) not in (0, 1):
            raise self._error(f"ended with status {status}")
        self.check()

    def restart(self) -> None:
        self.stop()
        self.start()

    def check(self) -> None:
        """Raise if it has died, or made a sanitizer report since the last check."""
        if self._process and not self.running:
            raise self._error(f"died with status {self._reap()}")
        if _SANITIZER_REPORT.search(self.log(), self._checked):
            raise self._error("made a sanitizer report")
        self._checked = len(self.log())

    def _ask_to_stop(self) -> None:
        assert self._process
        self._process.terminate()

    def _reap(self) -> int:
        assert self._process
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(PATIENCE)
        self._process.kill()
        self._watchdog.communicate(b"\n")
        status, self._process = self._process.wait(), None
        return status

    def _error(self, problem: str) -> DaemonError:
        log = self.log()
        self._checked = len(log)
        return DaemonError(f"{self.command()[0]} {problem}; {self.log_path} ends:\n{log[-8000:]}")
