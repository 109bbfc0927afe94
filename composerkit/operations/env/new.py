"""`env new`: writes one more definition, and takes it back if it could not be used."""

import re

from msgspec.structs import replace

from composerkit.checks.definitions import check_definition
from composerkit.core.errors import Refusal, WrongUsage, refuse_errors
from composerkit.definitions import Environment, Project
from composerkit.definitions.project import BASE
from composerkit.scaffold.editing import NULL, edited
from composerkit.scaffold.environment import NewEnvironment, definition_text, drafting


def require_usable_name(name: str) -> None:
    if name == BASE or not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,53}", name):
        raise WrongUsage(f"`{name}` cannot name an environment. Use lowercase letters, digits, `-` and `_`.")


def new_environment(project: Project, name: str, choices: NewEnvironment, original: str | None = None) -> Environment:
    require_usable_name(name)
    if choices.image and choices.airflow:
        raise WrongUsage("give --image for Composer or --airflow for plain Airflow, not both.")
    source = project.load(original) if original else None
    with drafting(project, name) as draft:
        if draft.protected and choices.protected is None:
            choices = replace(choices, protected=True)
        draft.write(text := definition_text(project, name, choices, source))
        if project.load(name).airflow_url:
            draft.write(edited(text, {("airflow_url",): NULL}))  # base.yaml's is another environment's Airflow
        env = project.load(name)
        refuse_errors(finding for finding in check_definition(env) if finding.rule == "invalid-name")
        if source and env.destination == source.destination:
            raise Refusal(f"`{name}` would deploy to the same place as `{original}`. Give it a place of its own.")
    return env
