"""Random work on mounts of one bucket, judged by a reference model and by the bucket itself."""

from .background import BackgroundPlayer, Gate
from .checker import Side
from .following import FollowPlayer
from .locks import LockPlayer
from .logs import LogPlayer
from .steps import Player, Profile

__all__ = ["BackgroundPlayer", "FollowPlayer", "Gate", "LockPlayer", "LogPlayer", "Player",
           "Profile", "Side"]
