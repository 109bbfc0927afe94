"""The manual, the help and the shell completion say what the program does."""

import re
import shlex
import tomllib
from pathlib import Path

import click
import pytest
import yaml

from composerkit.checks.definitions import check_definition
from composerkit.cli.main import cli
from composerkit.definitions import Project
from tests.support.manual import FENCE, README, REPOSITORY, bash, blocks, clone, session, shows

DOCS = REPOSITORY / "docs"
PAGES = [README, REPOSITORY / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
COMMANDS_PAGE = DOCS / "reference/command-line.md"


def walk(command=cli, path=()):
    yield " ".join(path), command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from walk(command.get_command(context, name), (*path, name))


COMMANDS = {name: command for name, command in walk() if not isinstance(command, click.Group)}


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def table(page, heading):
    """The rows of the first table under a heading, each cell as the names that it has in backticks."""
    rows = re.search(rf"^#+ {heading}\n.*?^\|---.*?\n(.*?)(\n\n|\Z)", prose(page), re.MULTILINE | re.DOTALL)[1]
    return [[re.findall(r"`([^`]+)`", cell) for cell in row.split(" | ")] for row in rows.splitlines()]


@pytest.fixture
def parse(monkeypatch):
    """Gives the command that a line would run, or raises click's complaint. Paths need not exist."""
    for kind in (click.Path, click.File):
        monkeypatch.setattr(kind, "convert", lambda self, value, *_: Path(value))

    def parse(line):
        words = shlex.split(re.split(r" (?:[>&|]|&&)(?: |$)", line)[0], comments=True)[1:]
        name = next((name for name in COMMANDS if words[: len(name.split())] == name.split()), None)
        assert name, f"no such command: {line}"
        COMMANDS[name].make_context(name, words[len(name.split()) :])
        return name

    return parse


def test_the_readme_prints_what_it_shows(project):
    [(line, shown)] = session(README)
    # The installation that opens the line is run by test_install.py.
    done = bash(re.sub(r".*pip install .*? && ", "", line), clone(project).root)
    assert done.returncode == 0, done.stdout
    assert shows(shown, done.stdout), done.stdout


def definitions():
    """Every YAML example, but for those of a pipeline, of a pod, or of a file outside environments/."""
    for page in PAGES:
        for number, text in enumerate(blocks(page, "yaml"), 1):
            if not re.match(r"include:|initContainers:|# (?!environments/)\S+\.ya?ml\n", text):
                yield pytest.param(text, id=f"{page.name}-{number}")


@pytest.mark.parametrize("text", list(definitions()))
def test_an_example_of_a_definition_has_no_error(project, text):
    named = re.match(r"# (environments/(\w+)\.yaml)\n", text)
    file, name = named.groups() if named else ("environments/prod.yaml", "prod")
    keys = yaml.safe_load(text)
    project.write({"environments/base.yaml": "owner: analytics\nbucket: ./b\nimage: composer-3-airflow-2\n"})
    project.write({file: text + "\nowner: analytics" * (name == "base" and "owner" not in keys)})
    empty = {"requirements": "", "pip_conf": "", "env_file": "", "variables_file": "{}"}
    project.write({keys[key]: text for key, text in empty.items() if key in keys})
    env = Project(project.root).load("local" if name == "base" else name)
    assert [str(finding) for finding in check_definition(env) if finding.severity == "error"] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?://)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/(.*?)\)", prose(README).partition("## The manual")[2])
    assert sorted(DOCS / name for name in listed) == sorted(DOCS.rglob("*.md"))


def test_the_command_lines_in_the_manual_parse(parse):
    text = "".join(text for page in PAGES for text in blocks(page, "sh", "console", ""))
    lines = re.findall(r"^(?:\$ )?(composerkit .*)", text.replace("\\\n", ""), re.MULTILINE)
    assert {"sync", "env import", "env upgrade", "pull", "logs read"} <= set(map(parse, lines))


@pytest.mark.parametrize("name", [name for name, _ in walk()])
def test_help_has_an_example_that_parses(project, parse, name):
    examples = re.findall(r"^ +(composerkit .*)", project.run(*name.split(), "--help").stdout, re.MULTILINE)
    assert examples
    for line in examples:
        assert parse(line).startswith(name)


def test_the_environment_variables_are_those_of_the_code():
    code = "".join(path.read_text(encoding="utf-8") for path in (REPOSITORY / "composerkit").rglob("*.py"))
    documented = {name for row in table(COMMANDS_PAGE, "Environment variables") for name in row[0]}
    assert set(re.findall(r'"(COMPOSERKIT_[A-Z_]+)"', code)) <= documented
    # Airflow's login is three names on one stem.
    assert [name for name in documented if f'"{name.removeprefix("COMPOSERKIT_AIRFLOW_")}"' not in code] == []


def test_json_has_the_keys_that_are_named(project):
    clone(project)
    keys = {name: set(row[1]) - {"null"} for row in table(COMMANDS_PAGE, "JSON") for name in row[0]}
    for name in ("sync", "status", "history", "rollback"):
        assert keys[name] <= project.json(name, "local").keys()
    assert keys["deploy"] <= project.json("deploy", "local", "--dry-run", "--skip-deep-check", "--redeploy").keys()
    [(line, shown)] = session(COMMANDS_PAGE)
    assert project.run(*line.split()[1:], exit_code=2).stdout == shown


def test_the_architecture_page_has_the_layers_that_are_enforced():
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))
    enforced = [row.split(" | ") for row in settings["tool"]["importlinter"]["contracts"][0]["layers"]]
    assert [row[1] for row in table(DOCS / "architecture.md", "Layers")] == enforced


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("s", ["schedule", "status", "sync"]),
        ("env i", ["import"]),
        ("sync --dr", ["--dry-run"]),
        ("sync ", ["dev", "local", "prod", "staging"]),
        ("-C project promote staging p", ["prod"]),
        ("-C nowhere sync p", []),
    ],
)
def test_bash_completes_as_the_manual_sets_it_up(project, typed, offered):
    setup = table(COMMANDS_PAGE, "Shell completion")[0][1][0]
    words = ["composerkit", *typed.split(" ")]
    script = f"""{setup}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        $(complete -p composerkit | sed 's/.*-F //')
        echo "${{COMPREPLY[@]}}"
    """
    root = clone(project).root
    assert bash(script, root.parent if "-C" in words else root).stdout.split() == offered


def test_every_argument_that_names_an_environment_is_completed(project, monkeypatch):
    monkeypatch.chdir(project.root)
    offers = {
        f"{name} {param.name}": [item.value for item in param.shell_complete(click.Context(command), "lo")]
        for name, command in COMMANDS.items()
        for param in command.params
        if isinstance(param, click.Argument)
        and re.search(r"\b(ENV|FROM|TO|FIRST|SECOND)\b", param.make_metavar(click.Context(command)))
    }
    assert "sync env" in offers
    assert [argument for argument, offered in offers.items() if offered != ["local"]] == []
