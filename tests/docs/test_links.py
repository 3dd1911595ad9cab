"""The manual's links lead somewhere, and the README leads to every page."""

import re
import unittest

from pages import ROOT, manual, prose_of


def links_of(page):
    """Each local link's file and anchor."""
    targets = re.findall(r"\]\((?![a-z]+:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in targets]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


class Links(unittest.TestCase):
    def test_each_link_leads_somewhere(self):
        for page in manual():
            for file, anchor in links_of(page):
                with self.subTest(page=page.name, link=f"{file.name}#{anchor}"):
                    self.assertTrue(file.exists())
                    if anchor:
                        self.assertIn(anchor, anchors_of(file))

    def test_the_readme_leads_to_every_page(self):
        linked = {file for file, _ in links_of(ROOT / "README.md")}
        self.assertEqual([page.name for page in manual()[1:] if page not in linked], [])
