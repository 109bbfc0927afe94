"""Writes the generated pages of docs/reference/. Run it after changing a command, key, rule, guard or input."""

import inspect
import re
from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin

import click
import yaml

from composerkit.catalog.rules import rule_groups
from composerkit.cli.lazy import GuardOption, LazyGroup
from composerkit.cli.main import cli
from composerkit.definitions.keys import is_block, keys_of
from composerkit.definitions.model import Composer, Environment
from composerkit.operations.common.guards import GUARDS
from composerkit.sources.selection import exclusions

REPOSITORY = Path(__file__).parents[1]
FOLDER = REPOSITORY / "docs" / "reference"
SHARED_FROM = 4  # an option that this many commands have, with the same help, is described once


def table(header, rows):
    """The cells are Markdown. A bar would end one, even inside backticks."""
    lines = [" | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) for row in (header, *rows)]
    return "\n".join([f"| {lines[0]} |", "|---" * len(header) + "|", *(f"| {line} |" for line in lines[1:])])


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def fenced(language, text):
    return f"```{language}\n{text}\n```"


def paragraph(text):
    return " ".join(text.split())


# What help leaves bare and Markdown sets as code: a flag, a variable or a reference, a URL, and a path.
_CODE = r"--[a-z][a-z-]*|\$\{.*?\}|[A-Z]+_[A-Z_]+|[\w.]*(?::/)?/[\w./-]*(?<!\.)"


def from_plain(text):
    """Help is plain text, apart from its backticks."""

    def convert(found):
        return found["quoted"] or (f"`{found['code']}`" if found["code"] else f"\\{found[0]}")

    return re.sub(rf"(?P<quoted>`[^`]*`)|(?P<code>{_CODE})|[\\`*_<>\[\]&$~]", convert, paragraph(text))


def commands_of(group, path=()):
    """Each command with its whole name and its heading in the help, in the help's order."""
    for heading, commands in group.sections():
        for name, command in commands.items():
            if isinstance(command, LazyGroup):
                yield from ((heading, *inner[1:]) for inner in commands_of(command, (*path, name)))
            else:
                yield heading, " ".join((*path, name)), command


def options_of(command):
    return [param for param in command.params if isinstance(param, click.Option) and not param.hidden]


def option_row(option):
    context = click.Context(cli)
    spelling, extra = option.get_help_record(context)[0], option.get_help_extra(context)
    sentences = [from_plain(option.help)]
    if "default" in extra:
        sentences.append(f"The default is `{extra['default']}`.")
    if "envvars" in extra:
        sentences.append(f"You can also set {listed(extra['envvars'])}.")
    if "required" in extra:
        sentences.append("It is required.")
    return f"`{spelling}`", " ".join(sentences)


def command_section(name, command, shared):
    yield f"## {name}"
    yield fenced("text", " ".join(["composerkit", name, *command.collect_usage_pieces(click.Context(command))]))
    for text in inspect.cleandoc(command.help).split("\n\n"):
        yield fenced("text", text.removeprefix("\b\n")) if text.startswith("\b") else from_plain(text)
    guards = [option for option in options_of(command) if isinstance(option, GuardOption)]
    everyday = [option for option in options_of(command) if option not in guards]
    if own := [row for row in map(option_row, everyday) if row not in shared]:
        yield table(("Option", "What it does"), own)
    if common := [max(option.opts, key=len) for option in everyday if option_row(option) in shared]:
        yield f"[Shared options](#shared-options): {listed(common)}."
    if guards:
        yield f"[Guard flags](guards.md#the-flags): {listed(option.opts[0] for option in guards)}."
    yield fenced("sh", "\n".join(re.findall(r"composerkit .*", command.epilog)))


def commands_page():
    commands = list(commands_of(cli))
    everyday = [each for *_, command in commands for each in options_of(command) if not isinstance(each, GuardOption)]
    shared = [row for row, count in Counter(map(option_row, everyday)).most_common() if count >= SHARED_FROM]
    yield "# Commands"
    yield paragraph("""
        This page has the same text as `composerkit COMMAND --help`. `ENV` is the name of an environment, such as `prod`
        for `environments/prod.yaml`. [The command line](command-line.md) has the exit codes, the JSON output and the
        environment variables.""")
    for heading, section in groupby(commands, key=lambda each: each[0]):
        rows = [
            (f"[`{name}`](#{name.replace(' ', '-')})", from_plain(command.get_short_help_str(limit=200)))
            for _, name, command in section
        ]
        yield table((heading, ""), rows)
    yield "## Shared options"
    yield "Many commands take these options. Each command's section says which ones it has."
    yield table(("Option", "What it does"), shared)
    for _, name, command in commands:
        yield from command_section(name, command, shared)


def key_row(name, key):
    sentences = [key.description]
    item = get_args(key.kind)[0] if get_origin(key.kind) is tuple else key.kind
    if get_origin(item) is Literal:
        values = get_args(item)
        sentences.append(f"{'The values are' if values[1:] else 'The only value is'} {listed(values)}.")
    if key.required:
        sentences.append("It is required.")
    elif isinstance(key.default, str | int):
        sentences.append(f"The default is `{str(key.default).lower() if key.kind is bool else key.default}`.")
    return f"`{name}`", " ".join(sentences)


def key_rows(block, prefix=""):
    for name, key in keys_of(block).items():
        path, origin = prefix + name, get_origin(key.kind)
        label, meaning = key_row(path, key)
        kinds = {each.kind for each in keys_of(key.kind).values()} if is_block(key.kind) else set()
        if len(kinds) == 1 and is_block(*kinds):  # blocks that are all alike are described once
            yield label, f"{meaning} NAME is one of {listed(keys_of(key.kind))}."
            yield from key_rows(*kinds, f"{path}.NAME.")
            continue
        yield label, meaning
        if origin is tuple and is_block(entry := get_args(key.kind)[0]):
            yield from key_rows(entry, f"{path}[].")
        elif origin is dict and is_block(entry := get_args(key.kind)[1]):
            yield from key_rows(entry, f"{path}.NAME.")
        elif kinds and key.kind is not Composer:
            yield from key_rows(key.kind, f"{path}.")


def keys_page():
    yield "# Keys of a definition"
    yield paragraph("""
        These are the keys of the files under `environments/`. [Defining environments](../guides/set-up/environments.md)
        explains how the files are merged. A required key may come from `base.yaml`, and one inside a block is required
        only if you write that block. Paths start at the project's root.""")
    yield "`[]` marks the keys of each entry of a list. Where a list is expected, you can also write a single value."
    yield table(("Key", "Meaning"), key_rows(Environment))
    yield "## The composer block"
    yield paragraph("""
        These keys go under `composer`. [Managing a Composer environment](../guides/release/composer.md) explains how
        they are applied.""")
    yield table(("Key", "Meaning"), key_rows(Composer))


def rules_page():
    yield "# Rules"
    yield paragraph("""
        Every finding names its rule, and `composerkit check --explain RULE` prints that rule's entry from this page. An
        error is something that would certainly fail or do harm. A warning is a risky habit or a doubt, and you can
        [silence](../guides/develop/check.md#silencing-a-finding) it.""")
    for group in rule_groups():
        yield f"## {group.title}"
        yield group.introduction
        rows = [(f"`{rule.id}`", rule.level, rule.finds, rule.fix) for rule in group.rules]
        yield table(("Rule", "Level", "What it finds", "What to do"), rows)
        if group.notes:
            yield group.notes


SCOPES = {
    "lock": "Locks",
    "owner": "Other owners",
    "commit": "Commits",
    "files": "The files of a release",
    "sources": "Syncing from the working tree",
    "promotion": "Promoting",
    "purge": "Purging",
    "deploy": "Deploying",
    "settings": "Applying settings",
    "tasks": "Running tasks",
    "destroy": "Deleting an environment",
    "upgrade": "Upgrading",
    "fix": "Editing files with --fix",
}


def flag_of(guard):
    return f"`{guard.flag} OWNER`" if guard.names_owner else f"`{guard.flag}`"


def guards_page():
    yield "# Guards"
    yield paragraph("""
        A guard is a safety check that a command makes before it changes something. If a guard refuses, the exit code is
        3, and the message names the flag that overrides it. There is no `--force`. Where a guard has no flag, you must
        remove the cause. With `--json`, `refused_by` lists the guards that refused.""")
    for scope in sorted({guard.scope for guard in GUARDS}, key=list(SCOPES).index):
        guards = [guard for guard in GUARDS if guard.scope == scope]
        rows = [(f"`{guard.id}`", guard.refuses, flag_of(guard) if guard.flag else "None") for guard in guards]
        yield f"## {SCOPES[scope]}"
        yield table(("Guard", "When it applies", "Flag"), rows)
    takers = {}
    for _, name, command in commands_of(cli):
        for option in options_of(command):
            takers.setdefault((option.opts[0], option.help), []).append(name)
    rows = []
    for guard in sorted((guard for guard in GUARDS if guard.help), key=lambda guard: guard.flag):
        names = (each for (flag, text), each in takers.items() if flag == guard.flag and guard.help in text)
        rows.append((flag_of(guard), from_plain(guard.help), listed(sorted(name for each in names for name in each))))
    yield "## The flags"
    yield table(("Flag", "What it does", "Commands"), rows)


def pipeline_inputs_page():
    template = (REPOSITORY / "ci" / "composerkit.yml").read_text(encoding="utf-8")
    inputs = yaml.safe_load(template.partition("\n---\n")[0])["spec"]["inputs"]

    def default(spec):
        if "default" not in spec:
            return "It is required"
        return f"`{spec['default']}`" if spec["default"] != "" else "Empty"

    yield "# Pipeline inputs"
    yield paragraph("""
        These go under `inputs`, where your `.gitlab-ci.yml` includes `ci/composerkit.yml`. To leave one empty, write
        `""`. [Deploying from GitLab](../guides/set-up/gitlab.md) explains the jobs and the login.""")
    rows = [(f"`{name}`", from_plain(spec["description"]), default(spec)) for name, spec in inputs.items()]
    yield table(("Input", "Meaning", "Default"), rows)


def excluded_files_page():
    yield "# Files that are left out by name"
    yield paragraph("""
        These names match at any depth and in any letter case, and `*` stands for any text. To deploy such a file, spell
        its name out in the source's `include`, or in `built` if git ignores it, or make it a source's `from`. A
        wildcard that happens to match it does not count. [Choosing the files to deploy](../guides/set-up/sources.md)
        has an example.""")
    yield "## Always left out"
    yield "A laptop and a pipeline thus make the same release."
    packages = (
        f"{listed(exclusions.PACKAGES)}, and any folder that holds one of {listed(sorted(exclusions.VENV_MARKS))}"
    )
    rows = [(kind, listed(names)) for kind, names in exclusions.LITTER.items()]
    yield table(
        ("Kind", "Names"), [("Dotenv files", listed(exclusions.DOTENV)), ("Installed packages", packages), *rows]
    )
    yield "## Credential files"
    yield paragraph("""
        These are left out if the project is not in git, and also from a folder that git ignores and that you deploy. A
        file that git would commit is deployed, whatever its name.""")
    rows = [(kind, listed(names)) for kind, names in exclusions.CREDENTIALS.items()]
    yield table(
        ("Kind", "Names"), [*rows, ("Any file in these folders", listed(sorted(exclusions.CREDENTIAL_FOLDERS)))]
    )


PAGES = {
    "commands.md": (commands_page, "the commands' help in composerkit/cli/"),
    "keys.md": (keys_page, "composerkit/definitions/model.py"),
    "rules.md": (rules_page, "composerkit/catalog/data/rules.yaml"),
    "guards.md": (guards_page, "composerkit/operations/common/guards/"),
    "pipeline-inputs.md": (pipeline_inputs_page, "ci/composerkit.yml"),
    "excluded-files.md": (excluded_files_page, "composerkit/sources/selection/exclusions.py"),
}


def page(name):
    blocks, source = PAGES[name]
    return (
        "\n\n".join([f"<!-- Generated by scripts/write_reference.py from {source}. Do not edit. -->", *blocks()]) + "\n"
    )


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in PAGES:
        (FOLDER / name).write_text(page(name), encoding="utf-8", newline="\n")
