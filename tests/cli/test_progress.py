"""A count that stands still, as it does while one DAG file is slow to load."""

import signal
import sys

import pytest
from rich.console import Console

from composerkit.cli import progress
from tests.support import terminal
from tests.support.airflow import IMAGES, LIMIT, dag_file
from tests.support.terminal import Terminal

pytestmark = pytest.mark.slow

HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


@pytest.fixture(autouse=True)
def _dags(project):
    slow = dag_file("slow", "1", "import time; time.sleep(3)")
    project.write({"environments/base.yaml": f"owner: a\nimage: {IMAGES['2.11']}\n"})
    project.write({"dags/quick.py": dag_file("quick", "1"), "dags/slow.py": slow})


def test_a_pipe_gets_each_count_once(project, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.1)
    assert project.run("check", "--deep").stderr.count("Importing DAG files: 1 of 2") == 1


def test_an_interrupted_diff_takes_its_bar_away(project, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "PATIENCE", LIMIT)
    project.run("sync", "local")
    project.write({"dags/quick.py": dag_file("quick", "2")})
    with Terminal(project, "diff", "local", columns=80) as diff:
        assert diff.until(HIDE_CURSOR).interrupt().exit_code() == 130
    assert SHOW_CURSOR in diff.screen.rpartition(HIDE_CURSOR)[2].partition("Interrupted.")[0]


@pytest.mark.parametrize("step", ["push_render_hook", "pop_render_hook"])
def test_ctrl_c_while_the_bar_starts_or_stops_leaves_the_terminal_as_it_was(monkeypatch, capsys, step):
    usual = getattr(Console, step)

    def interrupted(console, *args):
        signal.raise_signal(signal.SIGINT)
        usual(console, *args)

    def count_to_the_end():
        with progress.TerminalProgress() as shown:
            for done in range(3):
                shown.count("Importing", done, 2)

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(Console, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        count_to_the_end()
    assert SHOW_CURSOR in capsys.readouterr().err.partition(HIDE_CURSOR)[2]
