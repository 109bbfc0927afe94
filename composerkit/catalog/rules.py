"""What each rule finds, and how to fix it. Only `check --explain`, the check of rule names and the manual read this."""

import re
from functools import cache
from typing import Literal

import msgspec
from msgspec import Struct

from composerkit.catalog.files import DATA
from composerkit.core.findings import did_you_mean


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    id: str  # in one of Ruff's, a final `x` stands for any digit
    level: Literal["error", "warning", "error or warning"]
    finds: str
    fix: str


class RuleGroup(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    introduction: str
    rules: tuple[Rule, ...]
    notes: str = ""


@cache
def rule_groups() -> tuple[RuleGroup, ...]:
    return msgspec.yaml.decode((DATA / "rules.yaml").read_bytes(), type=tuple[RuleGroup, ...])


def find_rule(name: str) -> tuple[Rule, RuleGroup] | None:
    """By the name that a finding has."""
    wanted = re.sub(r"^(AIR3\d)\d$", r"\1x", name)
    return next(((rule, group) for group in rule_groups() for rule in group.rules if rule.id == wanted), None)


def near_miss(name: str) -> str:
    """A sentence to append to a message about a name that is no rule's, or nothing."""
    if name != name.upper() and find_rule(name.upper()):
        return f" Did you mean `{name.upper()}`?"
    return did_you_mean(name, (rule.id for group in rule_groups() for rule in group.rules if rule.id.islower()))
