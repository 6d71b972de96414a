"""A daemon's memory and descriptors over time."""

import os
import statistics
import time
from collections import defaultdict
from pathlib import Path

from harness import MiB, Mount

# A daemon's life is cut into this many equal stretches. The first two are warm-up.
STRETCHES = 6


class Gauge:
    def __init__(self, name, daemon):
        self.name, self.daemon = name, daemon
        self._lives = defaultdict(list)  # samples, by process

    def sample(self):
        process = Path(f"/proc/{self.daemon.pid}")
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        self._lives[process].append({
            "time": time.monotonic(),
            "heap, MiB": int(status["RssAnon"].split()[0]) * 1024 / MiB,
            "shared, MiB": int(status["RssShmem"].split()[0]) * 1024 / MiB,
            "descriptors": len(os.listdir(process / "fd")),
            "threads": int(status["Threads"]),
        })
        if isinstance(self.daemon, Mount):
            self._lives[process][-1]["inodes"] = self.daemon.status()["inodes"]

    def medians(self, what):
        """One for each stretch of its longest life."""
        life = max(self._lives.values(), key=len)
        edges = [len(life) * number // STRETCHES for number in range(STRETCHES + 1)]
        return [statistics.median(sample[what] for sample in life[start:max(end, start + 1)])
                for start, end in zip(edges, edges[1:])]

    def table(self):
        life = max(self._lives.values(), key=len)
        lines = [f"{self.name}, over {life[-1]['time'] - life[0]['time']:.0f} s"]
        for what in list(life[0])[1:]:
            lines.append(f"  {what:<12}" + "".join(f"{value:7.0f}" for value in self.medians(what)))
        return "\n".join(lines)

    def growth(self):
        """The resources whose use is clearly higher in both of the last two stretches than in the
        middle two."""
        slack = {"heap, MiB": 8, "shared, MiB": 16, "descriptors": 8}
        return [f"{self.name}: {what}" for what, allowed in slack.items()
                if min((values := self.medians(what))[4:]) > max(values[2:4]) + allowed]
