"""Logs that several mounts keep open and append to, while their timers commit them. The bucket must
hold each record once, whole and in its writer's order, from its acknowledgement on."""

import contextlib
import errno
import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from harness import Ceph, wait_until

from .checker import attempt
from .game import Game

APPENDERS_MAX = 3  # on each mount


@dataclass(eq=False)
class Appender:
    side: object
    log: "Log"
    number: int
    descriptor: int
    records: list = field(default_factory=list)
    acknowledged: int = 0  # how many of them a call has said are stored

    def write(self, padding):
        self.records.append(b"%d %d %s\n" % (self.number, len(self.records), b"." * padding))
        assert os.write(self.descriptor, self.records[-1]) == len(self.records[-1])

    def fsync(self):
        os.fsync(self.descriptor)
        self.acknowledged = len(self.records)


@dataclass(eq=False)
class Log:
    name: str
    preface: bytes  # what it held before the game
    appenders: list = field(default_factory=list)  # closed ones too
    stored: bytes = b""  # what was last seen in the bucket, after the preface

    def count_records(self, data):
        """Return how many records of each appender this has. It must have nothing else."""
        counts = dict.fromkeys(self.appenders, 0)
        for line in data.splitlines(keepends=True):
            for appender, count in counts.items():
                if appender.records[count:count + 1] == [line]:
                    counts[appender] += 1
                    break
            else:
                raise AssertionError(f"{line!r:.40} is torn, repeated or out of order")
        return counts


@dataclass(eq=False)
class Follower:
    """Reads on from where it stopped, as `tail -f` does."""

    descriptor: int
    data: bytes = b""

    def read(self):
        while more := os.read(self.descriptor, 1 << 20):
            self.data += more
        return self.data


class LogPlayer(Game):
    """`background` is the one of the sides that has commit=background. `watcher` is a further side,
    which only reads. `prefaces` has the first bytes of each log, if it exists already."""

    WEIGHTS = {"open": 6, "write": 30, "fsync": 5, "close": 3, "race": 4, "await_timers": 1,
               "follow": 8, "follow_locally": 8}

    def __init__(self, bucket, sides, background, watcher, seed, prefaces):
        super().__init__(bucket, sides, self.WEIGHTS, seed)
        self.background, self.watcher = background, watcher
        self.logs = [Log(*each) for each in prefaces.items()]
        self.appenders, self.followers, self._numbers = [], {}, itertools.count()

    def plant(self):
        for log in self.logs:
            if log.preface:
                self.bucket.put(log.name, log.preface)

    def abandon(self):
        for each in *self.appenders, *self.followers.values():
            with contextlib.suppress(OSError):
                os.close(each.descriptor)
        self.appenders, self.followers = [], {}

    def finish(self):
        while self.appenders:
            self.close(self.appenders[0])
        self.await_timers()
        for log in (log for log in self.logs if log.stored):
            assert (self.bucket.get(log.name) == log.preface + log.stored) is True
            follower = self._follower(self.watcher, log)
            wait_until(lambda: follower.read() == log.stored, "the follower", 60)
        assert not any(side.mounted.kept() for side in self.sides)

    def _read_from(self, log, start):
        """Ceph answers a ranged GET with 500 if the object is replaced meanwhile."""
        if isinstance(self.bucket.server, Ceph):
            return self.bucket.get(log.name)[start:]
        return self.bucket.get(log.name, Range=f"bytes={start}-")

    def _check(self, log):
        """Return whether the bucket has all that has been written."""
        data, start = b"", len(log.preface)
        if (head := self.bucket.head(log.name)) and head["ContentLength"] > start:
            data = self._read_from(log, start)
        assert data.startswith(log.stored), f"{log.name} has lost or moved what it had"
        log.stored, counts = data, log.count_records(data)
        for appender, count in counts.items():
            assert count >= appender.acknowledged, f"record {appender.number} {count} is lost"
        return all(count == len(appender.records) for appender, count in counts.items())

    def _padding(self):
        return self.random.randrange(self.random.choice([50, 50, 6000]))

    def _own_appender(self):
        return self._pick(appender for appender in self.appenders if appender.side is self.side)

    def open(self):
        if sum(appender.side is self.side for appender in self.appenders) >= APPENDERS_MAX:
            self.close()
        log, number = self.random.choice(self.logs), next(self._numbers)
        self._note("open", log.name, "as", number, "->")
        descriptor = os.open(self._at(log.name), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        self.appenders.append(appender := Appender(self.side, log, number, descriptor))
        log.appenders.append(appender)

    def write(self):
        appender = self._own_appender()
        self._note("write", appender.number, len(appender.records), "->")
        appender.write(self._padding())

    def fsync(self):
        appender = self._own_appender()
        self._note("fsync", appender.number, "->")
        appender.fsync()
        self._check(appender.log)

    def close(self, appender=None):
        appender = appender or self._own_appender()
        self._note("close", appender.number, "->", side=appender.side)
        self.appenders.remove(appender)
        os.close(appender.descriptor)
        if appender.side is not self.background:
            appender.acknowledged = len(appender.records)
        self._check(appender.log)

    def race(self):
        """All the appenders of one log write and commit at once."""
        def run(appender, paddings):
            for padding in paddings:
                appender.write(padding)
                if padding % 2:
                    appender.fsync()

        log = self._own_appender().log
        racers = [appender for appender in self.appenders if appender.log is log]
        self._note("race", *(racer.number for racer in racers), "->")
        with ThreadPoolExecutor(len(racers)) as threads:
            list(threads.map(run, racers, [[self._padding() for _ in range(4)] for _ in racers]))
        self._check(log)
        self.seen["races between mounts"] += len({racer.side for racer in racers}) > 1

    def await_timers(self):
        """What has been written reaches the bucket with no further call."""
        self._note("await timers ->")
        self.seen["timed commits"] += not all([self._check(log) for log in self.logs])
        wait_until(lambda: all(map(self._check, self.logs)), "the timed commits", 60)

    def _follower(self, side, log):
        if (side, log) not in self.followers:
            descriptor = os.open(side.mounted.path / log.name, os.O_RDONLY)
            self.followers[side, log] = Follower(descriptor)
            os.lseek(descriptor, len(log.preface), os.SEEK_SET)
        return self.followers[side, log]

    def follow(self):
        log = self._pick(log for log in self.logs if log.preface or log.stored)
        self._note("follow", log.name, "->", side=self.watcher)
        follower = self._follower(self.watcher, log)
        known, data = len(follower.data), follower.read()
        self._check(log)
        assert log.stored.startswith(data), "the follower has read what the log does not hold"
        self.seen["records followed"] += 0 < known < len(data)

    def follow_locally(self):
        """When a mount loses a race, its unsaved records move to later offsets. Its own readers may
        fail then, but must not read a record twice, in part or not at all."""
        log = self._own_appender().log
        self._note("follow", log.name, "->")
        data, error = attempt(self._follower(self.side, log).read)
        assert error in (0, errno.ESTALE)
        if not error:
            log.count_records(data)
        if error or self.random.random() < 0.2:
            os.close(self.followers.pop((self.side, log)).descriptor)
        self.seen["local followers stopped"] += bool(error)
