"""The manual's links and paths lead somewhere."""

import re

from harness import REPO

PAGES = [*REPO.glob("*.md"), *(REPO / "docs").rglob("*.md")]


def anchors(page):
    """The anchors that GitHub makes of a page's headings."""
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", page.read_text(), re.M)}


def test_links_between_pages():
    links = [(page, *link) for page in PAGES
             for link in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text())]
    assert links
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (page, path, anchor)


def test_the_files_that_the_contributors_pages_name_exist():
    text = "".join(page.read_text() for page in PAGES if "contributing" in str(page).lower())
    folders = "base|cache|contrib|fs|gateway|include|tests|transport"
    named = set(re.findall(rf"`((?:{folders})/[\w./-]*)`", text))
    assert named
    assert {path for path in named if not (REPO / path).exists() and "TARGET" not in path} == set()
