"""Random work on mounts of one bucket, judged by a reference model and by the bucket itself."""

from .background import BackgroundPlayer, Gate
from .checker import Side
from .steps import Player, Profile

__all__ = ["BackgroundPlayer", "Gate", "Player", "Profile", "Side"]
