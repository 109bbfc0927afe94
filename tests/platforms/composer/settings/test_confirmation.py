"""The questions of the commands that change a Composer environment, on a real pseudo-terminal."""

import os

import pytest

from composerkit.definitions import Project
from composerkit.platforms import platform_for
from composerkit.releases.journal import Journal
from tests.support.terminal import Terminal


@pytest.mark.parametrize(("keys", "exit_code"), [("dev\n", 0), ("y\n", 3), ("\x04", 130)])
def test_only_the_typed_name_destroys_an_environment(team, dev, keys, exit_code):
    with Terminal(team, "env", "destroy", "dev") as terminal:
        assert terminal.until("Type dev to delete it").type(keys).exit_code() == exit_code
    assert team.json("env", "destroy", "dev", "--confirm", "dev")["existed"] == (exit_code != 0)


def test_a_closed_standard_input_destroys_nothing(team, dev):
    process = team.spawn("env", "destroy", "dev", preexec_fn=lambda: os.close(0))
    assert "pass --confirm dev" in process.communicate()[0]
    assert process.returncode == 3


def test_settings_are_recorded_as_they_were_when_the_question_was_asked(team, dev, fake):
    team.define(protected=True, env={"A": "committed"}).commit()
    team.define(protected=True, env={"A": "laptop"}).git("update-index", "--assume-unchanged", "environments/dev.yaml")
    assert "--allow-dirty" in team.apply(exit_code=3).output
    with Terminal(team, "env", "apply", "dev", "--allow-dirty", "--interrupt-tasks") as terminal:
        terminal.until("[y/N]")
        team.define(protected=True, env={"A": "committed"})
        assert terminal.type("y\n").exit_code() == 0
    assert fake.entries("dev", "env") == {"A": "laptop"}
    assert (
        Journal(platform_for(Project(team.root).load("dev")).store)
        .head()
        .state.owner("analytics")
        .settings_origin.dirty
    )
