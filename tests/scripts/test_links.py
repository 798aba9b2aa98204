"""Relative links and anchors in the Markdown files resolve, and so do the pages that other files name."""
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
MARKDOWN = MarkdownIt().enable("table")


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).splitlines()


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    tokens = MARKDOWN.parse(page.read_text())
    found = set()
    for opening, heading in zip(tokens, tokens[1:]):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            anchor = name = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{name}-{repeats}"
            found.add(anchor)
    return found


def resolves(page, link):
    url = urlsplit(link)
    if url.scheme or url.netloc:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    if url.fragment and target.suffix == ".md":
        return target.is_file() and unquote(url.fragment) in anchors(target)
    return target.exists()


def broken_links(page):
    parts = [part for token in MARKDOWN.parse(page.read_text()) for part in token.children or []]
    links = [part.attrs[key] for part in parts for key in ("href", "src") if key in part.attrs]
    return [link for link in links if not resolves(page, link)]


@pytest.mark.parametrize("page", git("ls-files", "--cached", "--others", "--exclude-standard", "*.md"))
def test_links_resolve(page):
    assert broken_links(ROOT / page) == []


def test_pages_named_by_their_path_exist():
    mentions = git("grep", "-I", "--only-matching", "--extended-regexp", r"docs/[a-z/-]+\.md")
    assert [mention for mention in mentions if not (ROOT / mention.rpartition(":")[2]).is_file()] == []


@pytest.mark.parametrize("text, broken", [
    ("[a](other.md#what-check-says) [b](other.md#twice-1) [c](#here) [d](https://example.org/gone.md)", []),
    ("`[a](gone.md)`\n\n```\n[b](gone.md)\n```", []),
    ("[over two\nlines](gone.md) ![picture](gone.png)", ["gone.md", "gone.png"]),
    ("| a |\n|---|\n| [b](other.md#here) |", ["other.md#here"]),
    ("[a](#twice) [b](other.md#comment) [c](gone.md#here)", ["#twice", "other.md#comment", "gone.md#here"]),
])
def test_only_broken_links_are_reported(tmp_path, text, broken):
    (tmp_path / "other.md").write_text("# What `check` says?\n## Twice\n## Twice\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(f"# Here\n\n{text}\n")
    assert broken_links(page) == broken
