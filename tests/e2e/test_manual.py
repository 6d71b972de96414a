"""The manual names no test that does not exist."""

import re

from harness import REPO


def test_the_tests_that_the_manual_names_exist():
    sources = "".join(path.read_text() for path in (REPO / "tests/e2e").glob("*.py"))
    pages = "".join(path.read_text() for path in (REPO / "docs").glob("*.md"))
    named = set(re.findall(r"`(test_\w+)`", pages))
    units = {path.stem for path in REPO.glob("tests/unit/test_*.c")}
    assert named
    assert named - units - set(re.findall(r"^def (test_\w+)", sources, re.M)) == set()
