"""One rule's entry in the catalogue, for `check --explain`."""

import re

import click
import msgspec

from composerkit.catalog.rules import find_rule, near_miss
from composerkit.cli.output import say, show_json
from composerkit.core.errors import WrongUsage


def show_rule(name: str, *, as_json: bool) -> None:
    if not (found := find_rule(name)):
        raise WrongUsage(f"there is no rule `{name}`.{near_miss(name)}")
    rule, group = found
    if as_json:
        show_json(msgspec.structs.asdict(rule) | {"id": name, "group": group.title, "notes": group.notes})
        return
    say(f"{name} ({rule.level})")
    about = [f'About the group "{group.title}":', group.introduction, *filter(None, group.notes.split("\n\n"))]
    for markdown in (rule.finds, f"What to do: {rule.fix}", *about):
        text = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", markdown)
        say()
        say(text if text.startswith(("|", "- ")) else click.wrap_text(" ".join(text.split()), width=100))
