"""Holds the architecture page to the code that it names and quotes."""

import re
from pathlib import Path

from composerkit.testing.emulator import IMAGE
from tests.support.manual import REPOSITORY

PAGE = (REPOSITORY / "docs/architecture.md").read_text(encoding="utf-8")
PACKAGE = REPOSITORY / "composerkit"


def test_the_files_and_folders_that_it_names_exist():
    paths = set(re.findall(r"`([\w/]+/(?:\w+\.py)?)`", PAGE))
    assert len(paths) > 20
    assert not [path for path in paths if not ((PACKAGE / path).exists() or (REPOSITORY / path).exists())]


def test_its_examples_are_lines_of_the_real_code():
    examples = re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL)
    assert len(examples) == 4
    for path, quoted in examples:
        code = (PACKAGE / path).read_text(encoding="utf-8")
        lines = [line.strip().removesuffix("...").strip() for line in quoted.splitlines()]
        assert not [line for line in lines if line not in code]


def test_the_pipelines_name_the_emulator_that_the_fixtures_run():
    root = Path(__file__).parents[1]
    for name in ("ci/composerkit.yml", "composerkit/scaffold/templates/pipelines/cloudbuild.yml.jinja"):
        assert IMAGE in (root / name).read_text()
