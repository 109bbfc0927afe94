"""Names and marks that composerkit itself uses too, so this module imports only the standard library."""

import ast
from collections.abc import Iterable

UNSET = "unset-reference-"  # stands for a `${env:NAME}` that this machine cannot fill in
OPEN, CLOSE = "\u27e8", "\u27e9"  # around a placeholder: angle brackets that no query or command has
FAILS = " (fails)"  # after the name of a template
SLA = "sla_miss_callback"  # before the name of a function that only a missed SLA calls


def local_name(alias: ast.alias) -> str:
    """The name that an import binds."""
    return alias.asname or alias.name.partition(".")[0]


def did_you_mean(name: str, known: Iterable[object], cutoff: float = 0.75) -> str:
    """A sentence to append to a message, or nothing. A task's id may lack its group's."""
    from difflib import get_close_matches

    spellings = {each.lower(): each for each in sorted(map(str, known))}
    near = [full for full in spellings if full.endswith(f".{name.lower()}")]
    near = near or get_close_matches(name.lower(), spellings, 1, cutoff)
    return f" Did you mean `{spellings[near[0]]}`?" if near else ""
