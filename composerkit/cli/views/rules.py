"""One rule's entry in the catalogue, for `check --explain`."""

import sys

import msgspec

from composerkit.catalog.rules import find_rule, near_miss
from composerkit.cli.output import say, show_json
from composerkit.cli.style import Styled, state, width_of, wrapped
from composerkit.core.errors import WrongUsage
from composerkit.core.wording import without_links


def show_rule(name: str, *, as_json: bool) -> None:
    if not (found := find_rule(name)):
        raise WrongUsage(f"there is no rule `{name}`.{near_miss(name)}")
    rule, group = found
    if as_json:
        show_json(msgspec.structs.asdict(rule) | {"id": name, "group": group.title, "notes": group.notes})
        return
    say(Styled(name, "bold"), " ", state(rule.level, f"({rule.level})"))
    about = [f'About the group "{group.title}":', group.introduction, *filter(None, group.notes.split("\n\n"))]
    for markdown in (rule.finds, f"What to do: {rule.fix}", *about):
        text = without_links(markdown)
        say()
        if text.startswith(("|", "- ")):
            say(text, wrap=not text.startswith("|"))
        else:
            say(wrapped(" ".join(text.split()), width_of(sys.stdout) or 100))
