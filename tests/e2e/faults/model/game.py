"""Choosing steps at random, and reporting them when one fails."""

import contextlib
import random
import time
from collections import Counter

SPELL = 150  # steps, on average, for which some kinds of step are favoured
HISTORY = 100  # calls that a failure shows


class Unsuitable(Exception):
    """The step cannot be taken just now, or nothing is promised about it."""


class Game:
    """A step is a method, and `weights` says how often each is chosen. It is taken on `side`, which
    is chosen before it."""

    def __init__(self, bucket, sides, weights, seed):
        self.bucket, self.sides, self.side, self.weights = bucket, sides, sides[0], weights
        self.seed, self.random = seed, random.Random(seed)
        self.seen = Counter()  # events that make a run worth something
        self.history = []
        self._began = time.monotonic()

    @contextlib.contextmanager
    def playing(self):
        """A failure in here is reported with the seed and the last calls."""
        try:
            yield self
        except BaseException:
            print(*self.history[-HISTORY:], "The last requests of that mount:",
                  *self.side.faults.recent(), f"S3RDMAFS_TEST_SEED={self.seed}", sep="\n")
            raise
        finally:
            self.abandon()

    def plant(self):
        """Make what the first steps need."""

    def abandon(self):
        """Close whatever is open, and ignore errors."""
        raise NotImplementedError

    def play(self, steps, weights=None):
        usual = weights = weights or self.weights
        while steps:
            if self.random.random() < 1 / SPELL:
                weights = {name: weight * self.random.choice([0.2, 1, 1, 4])
                           for name, weight in usual.items()}
            self.side, calls = self.random.choice(self.sides), len(self.history)
            try:
                getattr(self, self.random.choices(list(weights), weights.values())[0])()
                steps -= 1
            except Unsuitable:
                if len(self.history) > calls and " -> " not in self.history[-1]:
                    self.history.pop()

    def _pick(self, choices):
        if not (choices := list(choices)):
            raise Unsuitable
        return self.random.choice(choices)

    def _note(self, *words, side=None):
        self.history.append(" ".join(map(str, [f"{time.monotonic() - self._began:7.2f}",
                                               (side or self.side).name, *words])))

    def _at(self, path):
        return self.side.mounted.path / path
