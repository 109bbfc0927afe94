"""The tutorial works from its first line to its last, on real Airflow."""

import re
import shutil
from contextlib import ExitStack

import pytest

from tests.support.airflow import Up
from tests.support.manual import FENCE, REPOSITORY, bash, shows, steps


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(project, tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.org\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    shutil.rmtree(project.root)
    project.root.mkdir()
    ran = []
    with ExitStack() as second_terminal:
        for language, text in FENCE.findall((REPOSITORY / "docs/tutorial.md").read_text(encoding="utf-8")):
            if language == "sql":
                project.write({re.match(r"-- (\S+)\n", text)[1]: text})
            elif language == "sh":
                assert text.startswith("composerkit up")
                second_terminal.enter_context(Up(project, *text.split()[2:]))
            else:
                for line, shown in steps(text):
                    done = bash(f"{{ {line}; }} 2>../stderr", project.root)
                    output = f"$ {line}\n{done.stdout}{(tmp_path / 'stderr').read_text()}"
                    assert shows(shown, done.stdout), output
                    assert done.returncode == (3 if " error " in shown else 0), output
                    ran += re.findall(r"composerkit (\w+)", line)
    assert {"init", "deploy", "check", "diff", "rollback"} <= set(ran)
