"""Colour and line breaks are for people at a terminal. Pipes get plain lines."""

import re

import pytest

from composerkit.cli.style import wrapped
from composerkit.core.wording import without_colours
from tests.support.terminal import Terminal

GREEN = "\x1b[32m"


def screen_of(project, *args, columns=0, exit_code=0):
    with Terminal(project, *args, columns=columns) as terminal:
        assert terminal.exit_code() == exit_code
        return terminal.screen.replace("\r\n", "\n")


@pytest.mark.parametrize(
    ("variables", "on_a_terminal", "in_a_pipe"),
    [
        ({}, True, False),
        ({"NO_COLOR": "1"}, False, False),
        ({"TERM": "dumb"}, False, False),
        ({"FORCE_COLOR": "1"}, True, True),
        ({"FORCE_COLOR": "1", "NO_COLOR": "1"}, False, False),
    ],
)
def test_who_gets_colour(project, monkeypatch, variables, on_a_terminal, in_a_pipe):
    for name, value in ({"TERM": "xterm"} | variables).items():
        monkeypatch.setenv(name, value)
    project.write({"dags/a.sql": "select 1"})
    assert (GREEN in screen_of(project, "sync", "local", "--dry-run")) is on_a_terminal
    assert (GREEN in project.run("sync", "local", "--dry-run").output) is in_a_pipe
    assert "\x1b" not in project.run("sync", "local", "--dry-run", "--json").stdout


def test_colour_changes_no_text_and_names_are_not_markup(project, monkeypatch):
    project.write({"dags/[red]a.sql": "select 1"})
    project.commit(message="[bold]Mend[/] the \x1b[31m rates")
    project.run("sync", "local")

    def history():
        return project.run("history", "local", "1").output

    plain = history()
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert plain != history()
    assert plain == without_colours(history())
    assert "[bold]Mend[/] the \\x1b[31m rates" in plain
    assert "+ dags/[red]a.sql" in plain


def test_a_finding_is_wrapped_on_a_terminal_and_one_line_in_a_pipe(project):
    project.write({"dags/a.sql": "select 1", "environments/local.yaml": "bucket: nowhere\n"})
    piped = project.run("check", exit_code=3).stdout.splitlines()[0]
    place, *message = without_colours(screen_of(project, "check", columns=52, exit_code=3)).split("\n\n")[0].split("\n")
    assert [len(line) <= 52 for line in message] == [True, True]
    assert piped == f"{place}: {' '.join(line.strip() for line in message)}"


def test_what_a_row_has_no_room_for_goes_below_it(project):
    project.commit({"dags/a.sql": "select 1"}, "Load the orders of every region")
    project.run("sync", "local")
    assert project.run("history", "local").stdout.endswith("-0  Load the orders of every region\n")
    _, row, note = without_colours(screen_of(project, "history", "local", columns=100)).splitlines()
    assert (row.endswith("+1 ~0 -0"), note) == (True, "    note: Load the orders of every region")


def test_a_break_keeps_commands_and_paths_whole():
    text = "  ! Run `composerkit unlock prod` or see a/very/long/path/that/cannot/fit."
    assert wrapped(text, 30).split("\n") == [
        "  ! Run",
        "    `composerkit unlock prod`",
        "    or see",
        "    a/very/long/path/that/cannot/fit.",
    ]


def test_the_list_of_environments_fits_a_narrow_terminal(project):
    composer = "composer: {project: acme, location: europe-west1, name: airflow-prod}"
    project.write({"environments/prod.yaml": f"{composer}\nprotected: true", "environments/local.yaml": None})
    rows = without_colours(screen_of(project, "env", "list", columns=38)).splitlines()[1:]
    assert rows == ["prod  acme/europe-west1/airflow-prod", "    runs: -", "    notes: protected"]


@pytest.mark.parametrize("command", ["ci", "pull", "up", "deploy", "logs read"])
def test_help_fits_80_columns_and_has_no_algebra(project, command):
    text = project.run(*command.split(), "--help", terminal_width=78).stdout.partition("Examples:")[0]
    assert max(map(len, text.splitlines())) <= 80
    assert not re.search("x[<>]", text)


def test_what_follows_ctrl_c_overwrites_its_echo(project):
    with Terminal(project, "check", "--watch") as terminal:
        terminal.until("Ctrl-C stops.\r\n").interrupt().exit_code()
    assert terminal.screen.endswith("\n\r")


def test_a_question_breaks_between_words_and_leaves_room_to_answer(project):
    project.commit({"dags/a.sql": "select 1", "environments/prod.yaml": f"bucket: {project.bucket}\nprotected: true"})
    with Terminal(project, "sync", "prod", columns=40) as terminal:
        terminal.until("prod is protected. Apply this\r\nplan? [y/N]: ")
