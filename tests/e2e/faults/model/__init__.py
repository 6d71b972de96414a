"""Random work on mounts of one bucket, judged by a reference model and by the bucket itself."""

from .checker import Side
from .steps import Player, Profile

__all__ = ["Player", "Profile", "Side"]
