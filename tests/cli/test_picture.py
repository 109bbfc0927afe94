"""The README's picture is real output, and needs nothing but itself."""

import re
import runpy
from xml.etree import ElementTree

import pytest

from tests.support.manual import REPOSITORY

PICTURE = (REPOSITORY / "docs/images/check.svg").read_text(encoding="utf-8")


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_it_refers_to_nothing_outside_itself():
    assert re.findall(r'\w+://[^"]*|url\((?!#)|@import|href', PICTURE) == ["http://www.w3.org/2000/svg"]


@pytest.mark.slow
def test_it_shows_what_the_check_prints():
    drawn = runpy.run_path(str(REPOSITORY / "scripts/draw_readme_picture.py"))["picture"]()
    assert texts(PICTURE) == texts(drawn), "run scripts/draw_readme_picture.py"
    assert "3 errors" in [text.replace("\N{NO-BREAK SPACE}", " ") for text in texts(drawn)]
