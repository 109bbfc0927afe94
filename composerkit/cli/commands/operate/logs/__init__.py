from __future__ import annotations

from typing import TYPE_CHECKING

import click

from composerkit.cli.lazy import LazyGroup
from composerkit.cli.options import example, load_environment
from composerkit.cli.progress import TerminalProgress
from composerkit.cli.runner import Runner

if TYPE_CHECKING:
    from composerkit.logs.place import Place
    from composerkit.operations.common.context import Context


@click.group(
    "logs",
    cls=LazyGroup,
    sections={"Commands": __name__},
    epilog=example("logs read prod --dag orders --severity error", "logs ship selfhosted ~/airflow/logs --follow"),
)
def command() -> None:
    """Ship Airflow's logs, and read them from the terminal."""


def target_of(env: str, progress: TerminalProgress, *, local: bool = False) -> Context | Place:
    """ENV is an environment's name, or an address for a machine without the project."""
    if "://" in env:
        from composerkit.logs.place import parse_place

        return parse_place(env)

    return Runner(progress).context(load_environment(env), local=local)
