"""What the released commit 7a7de6e stored, as 7a7de6e.tar.gz. make.py says how it came about."""

from pathlib import Path

ARCHIVE = Path(__file__).with_name("7a7de6e.tar.gz")
TAR = ["tar", "--gzip", "--format=posix", "--xattrs", "--xattrs-include=user.*"]

# A cache directory knows its store by the endpoint, so that is always the same.
HOST, PORT, BUCKET = "127.74.7.1", 9074, "released"

SMALL = b"".join(b"line %d\n" % number for number in range(100))
LARGE = b"".join(bytes([number]) * (1 << 18) for number in range(45))  # of three parts
