"""The manual and the man pages keep in step with the tests and the programs."""

import re
from collections import namedtuple

import pytest

from harness import REPO, program, run

Terms = namedtuple("Terms", "commands flags options")


def defined_by_help(name):
    """What a program's --help names. An option that takes a value ends in "="."""
    text = run(program(name, release=True), "--help").stdout
    usage = text.partition("\n\n")[0]
    flags = re.findall(r"[ \[](-[-a-z]+)", usage) + re.findall(r"^  (-[-a-z]+)", text, re.M)
    return Terms(set(re.findall(rf" {name} ([a-z]+) ", usage)), set(flags),
                 set(re.findall(r"^  ([a-z]\w*=?)", text, re.M)))


def test_the_tests_that_the_manual_names_exist():
    sources = "".join(path.read_text() for path in (REPO / "tests/e2e").glob("*.py"))
    pages = "".join(path.read_text() for path in (REPO / "docs").glob("*.md"))
    named = set(re.findall(r"`(test_\w+)`", pages))
    units = {path.stem for path in REPO.glob("tests/unit/test_*.c")}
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
