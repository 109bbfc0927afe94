"""The troubleshooting page quotes real messages, and the files beside the production guide fit the commands."""

import re
import shlex

import click
import yaml

from composerkit.cli.main import cli
from tests.support.manual import REPOSITORY

GUIDES = REPOSITORY / "docs/guides/operate"


def test_troubleshooting_quotes_messages_of_the_code():
    page = (REPOSITORY / "docs/troubleshooting.md").read_text(encoding="utf-8")
    code = "".join(path.read_text(encoding="utf-8") for path in (REPOSITORY / "composerkit").rglob("*.py"))
    quoted = re.findall(r"^\*\*`(.*?)`\*\*", page, re.MULTILINE)
    assert len(quoted) > 10
    assert [message for message in quoted if message not in code] == []


def test_the_commands_of_the_units_and_the_sidecar_parse(monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: value)  # the folders are another machine's
    units = "".join(path.read_text(encoding="utf-8") for path in GUIDES.glob("systemd/*.service"))
    [sidecar] = yaml.safe_load((GUIDES / "sidecar.yaml").read_text(encoding="utf-8"))["initContainers"]
    lines = [shlex.split(line) for line in re.findall(r"^ExecStart=(.*)", units, re.MULTILINE)]
    assert len(lines) == 2
    for _, *words in [*lines, sidecar["command"], sidecar["startupProbe"]["exec"]["command"]]:
        command = cli
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        command.make_context(command.name, words)
