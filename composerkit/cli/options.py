"""Arguments and options that several commands share."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from composerkit.core.errors import Failure
from composerkit.core.waiting import SYSTEM_CLOCK, Clock

if TYPE_CHECKING:
    from composerkit.definitions import Environment, Project

Callback = TypeVar("Callback", bound=Callable[..., Any])

CHANGES_PENDING = 4


def example(*commands: str) -> str:
    """The end of a command's help."""
    return "\b\nExamples:\n" + "\n".join(f"  composerkit {command}" for command in commands)


def current_clock() -> Clock:
    """Tests pass theirs as click's `obj`."""
    return click.get_current_context().find_object(Clock) or SYSTEM_CLOCK


def _remember(ctx: click.Context, param: click.Parameter, value: object) -> object:
    if value:
        ctx.meta[f"composerkit.{param.name}"] = value
    return value


def _complete_environment(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:

    try:
        with ctx.scope(cleanup=False):
            return [name for name in current_project().names if name.startswith(typed)]
    except Failure:
        return []


class _EnvironmentArgument(click.Argument):
    def get_error_hint(self, ctx: click.Context | None) -> str:
        names = _complete_environment(ctx, self, "") if ctx else []
        return f"{self.human_readable_name} (one of {', '.join(names)})" if names else self.human_readable_name


class _ReleaseNumber(click.ParamType):  # type: ignore[type-arg]
    name = "release"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if not re.fullmatch(r"[1-9][0-9]{0,8}", str(value)):
            self.fail(f"{value} is not a release's number. `composerkit history` lists them.", param, ctx)
        return int(value)


release_argument = click.argument("release", type=_ReleaseNumber(), required=False)


def environment_argument(name: str = "env", **settings: Any) -> Callable[[Callback], Callback]:
    return click.argument(name, cls=_EnvironmentArgument, shell_complete=_complete_environment, **settings)


directory_option = click.option(
    "-C",
    "directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    callback=_remember,
    expose_value=False,
    help="Run as if the command were started in this folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, callback=_remember, help="Print the result as JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Answer yes to any question, as a pipeline must.")
local_option = click.option(
    "--local", is_flag=True, help="Use the local copy that `up ENV` runs, not the real environment."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the plan and change nothing.")
exit_code_option = click.option(
    "--exit-code", is_flag=True, help="Exit with 4 if the plan has changes that were not applied."
)
verbose_option = click.option("--verbose", "-v", "verbose", is_flag=True, help="Show long lists in full.")


follow_run_option = click.option(
    "--wait", is_flag=True, help="Print each task as it changes until the run ends, and exit with 1 if it fails."
)
run_timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Like --wait, but exit with 1 after this long. The run goes on.",
)


def _parse_conf(ctx: click.Context, param: click.Parameter, text: str | None) -> dict[str, Any] | None:

    try:
        return None if text is None else msgspec.json.decode(text, type=dict[str, Any])
    except msgspec.DecodeError as problem:
        raise click.BadParameter(f"""give a JSON object, such as '{{"day": "2027-01-31"}}'. {problem}.""") from problem


conf_option = click.option(
    "--conf", metavar="JSON", callback=_parse_conf, help="The run's configuration, as a JSON object."
)


def seconds_option(flag: str, default: float | None, text: str, *name: str) -> Callable[[Callback], Callback]:
    seconds = click.FloatRange(min=0)
    return click.option(flag, *name, type=seconds, default=default, show_default=True, metavar="SECONDS", help=text)


def commit_option(text: str) -> Callable[[Callback], Callback]:
    def require_hash(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"[0-9a-fA-F]{7,64}", value):
            raise click.BadParameter("give at least seven characters of the commit's hash.")
        return value

    return click.option("--commit", metavar="SHA", callback=require_hash, help=text)


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("composerkit.as_json"))


def working_directory() -> Path:
    directory: Path = click.get_current_context().meta.get("composerkit.directory", Path())
    return directory.resolve()


def current_project() -> Project:
    from composerkit.definitions import Project

    return Project.find(working_directory())


def load_environment(name: str) -> Environment:
    return current_project().load(name)


def load_bucket_environment(name: str) -> Environment:
    """For the commands of an emergency, which must work on a definition with errors elsewhere."""
    return current_project().load_bucket(name)


def parse_time(ctx: click.Context, param: click.Parameter, text: str | None) -> datetime | None:
    try:
        time = None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter("give a date such as 2027-01-31, or a time such as 2027-01-31T06:00+01:00.") from None
    if time and not 1970 <= time.year < 3000:
        raise click.BadParameter("the year must be between 1970 and 2999.")
    return time
