"""The versions that each name has had, and what a reader may see of them. Nothing here does I/O."""

import math
import time
import zlib
from collections import defaultdict
from dataclasses import dataclass


class Lineage:
    """The versions that an open file may follow. Each has the bytes of the one before, and perhaps
    more, so `data` begins with them all."""

    def __init__(self, data):
        self.data, self.sizes = data, {len(data)}

    def __repr__(self):
        return f"<CRC {zlib.crc32(self.data[:min(self.sizes)]):08x}, sizes {sorted(self.sizes)}>"

    def extend(self, more):
        self.data += more
        self.sizes.add(len(self.data))


@dataclass(eq=False)
class Version:
    """What a name held for a time. Without a lineage, the name was missing."""

    lineage: Lineage | None = None
    size: int = 0
    is_rewrite: bool = False  # it was written anew, though with the bytes of the version before
    ended: float = math.inf  # when the call that replaced it returned


class Timelines:
    """A change is announced before its call is made, as a reader may see it at any time after."""

    def __init__(self):
        self._versions = defaultdict(lambda: [Version()])
        self._contents = set()

    def current(self, name):
        return self._versions[name][-1]

    def is_novel(self, data):
        """Whether no version has had these bytes. If one has, two lineages would meet."""
        return (len(data), zlib.crc32(data)) not in self._contents

    def announce(self, name, lineage, is_rewrite=False):
        data = lineage.data if lineage else b""
        self._contents.add((len(data), zlib.crc32(data)))
        self._versions[name].append(Version(lineage, len(data), is_rewrite))

    def settle(self, name):
        self._versions[name][-2].ended = time.monotonic()

    def since(self, name, moment):
        """The versions that the name may have held at that time or later, the oldest first."""
        return [version for version in self._versions[name] if version.ended >= moment]


class Sightings:
    """What one open file has shown, which must all fit one lineage."""

    def __init__(self, versions, size):
        """It was opened on one of these versions, and then had this size."""
        self.size = self.first_size = size
        self.lineages = {version.lineage for version in versions if version.size == size}
        assert self.lineages - {None}, f"its size is {size}, but it should be one of {versions}"
        self.lineages.discard(None)

    def may_begin_with(self, version):
        return version.lineage in self.lineages and version.size == self.first_size

    def saw_size(self, size):
        assert size >= self.size, f"it has shrunk from {self.size} to {size}"
        self._narrow(lambda lineage: size in lineage.sizes, f"the size {size}")
        self.size = size

    def saw_bytes(self, offset, data):
        self._narrow(lambda lineage: lineage.data.startswith(data, offset),
                     f"the {len(data)} bytes at {offset}")

    def _narrow(self, fits, what):
        fitting = set(filter(fits, self.lineages))
        assert fitting, f"a mix of versions: none of {self.lineages} has {what}"
        self.lineages = fitting
