"""The links of the manual and of the READMEs."""

import re

from harness import SOURCE


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_and_anchor_resolves():
    pages = list(SOURCE.glob("*.md"))
    pages += [page for top in ("docs", "ompi", "test") for page in (SOURCE / top).rglob("*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\(([^\s():]+)\)", re.sub(r"`[^`]*`", "", prose_of(page)))
    ]
    assert links
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), f"{page} links to {link}, which does not exist"
        assert not anchor or anchor in anchors_of(target), f"{page}: no heading matches {link}"
