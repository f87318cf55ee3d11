# SPDX-License-Identifier: Apache-2.0
"""The manual's links and paths lead somewhere, and its index has every page."""

import re
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SOURCE_PATH = r"`((?:arch|base|devices|docs|examples|kvm|pin|tests|tools|vmm)/[\w./@-]*)[` ]"
NOT_OURS = ("arch/arm64/boot/Image", "tests/fuzz/regressions/TARGET/")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        yield link, (page.parent / name).resolve() if name else page, anchor


def broken_links(page):
    return [link for link, target, anchor in links(page)
            if not target.exists() or anchor and anchor not in anchors(target)]


class Manual(unittest.TestCase):
    def test_links_and_anchors_resolve(self):
        self.assertGreater(sum(len(list(links(page))) for page in PAGES), 100)
        self.assertEqual([(page.name, link) for page in PAGES for link in broken_links(page)], [])

    def test_a_broken_link_is_found(self):
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "page.md")
            page.write_text("# A guest's `RAM`\n```\n# code\n```\n"
                            "[a](page.md#a-guests-ram) [b](gone.md) [c](#code)\n")
            self.assertEqual(broken_links(page), ["gone.md", "#code"])

    def test_paths_in_the_tree_exist(self):
        paths = {path for page in PAGES for path in re.findall(SOURCE_PATH, prose(page))}
        self.assertIn("tools/test", paths)
        self.assertEqual([path for path in sorted(paths)
                          if path not in NOT_OURS and not (ROOT / path).exists()], [])

    def test_the_index_has_every_page(self):
        index = ROOT / "docs/README.md"
        listed = {target for _, target, _ in links(index)} | {index}
        self.assertEqual(set(ROOT.glob("docs/**/*.md")) - listed, set())
