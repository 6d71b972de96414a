"""The manual and the man pages keep in step with the tests and the programs."""

import re

import pytest

from harness import REPO, run
from support.help_text import defined_by_help


def test_the_tests_that_the_manual_names_exist():
    sources = "".join(path.read_text() for path in (REPO / "tests/e2e").rglob("*.py"))
    pages = "".join(path.read_text() for path in (REPO / "docs").rglob("*.md"))
    named = set(re.findall(r"`(test_\w+)`", pages))
    units = {path.stem for path in REPO.glob("tests/unit/**/test_*.c")}
    assert named
    assert named - units - set(re.findall(r"^def (test_\w+)", sources, re.M)) == set()


@pytest.mark.parametrize("page", sorted(path.name for path in REPO.glob("contrib/man/*.[1-8]")))
def test_a_man_page_renders_without_warnings(page):
    result = run("man", "--warnings=w", "--local-file", REPO / "contrib/man" / page,
                 env={"MANWIDTH": "80"})
    assert result.stderr == ""
    assert f"NAME\n       {page[:-2]} - " in result.stdout


@pytest.mark.parametrize("page", ["s3rdmafs.1", "s3rdma-gateway.8"])
def test_a_man_page_has_an_entry_for_just_what_the_help_names(page):
    source = (REPO / "contrib/man" / page).read_text().partition(".SH EXIT STATUS")[0]
    entries = re.findall(r'^\.TP\n\.B[IR]? "?([-\w]+=?)', source.replace("\\-", "-"), re.M)
    assert set(entries) == set().union(*defined_by_help(page[:-2]))
