"""Airflow's command line, run inside a Composer environment."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from composerkit.catalog.images import as_pins, package_name
from composerkit.core import retrying
from composerkit.core.errors import Failure, WrongUsage
from composerkit.core.progress import SILENT
from composerkit.core.waiting import polls
from composerkit.core.wording import duration
from composerkit.platforms.composer.api import ApiError, ComposerApi
from composerkit.platforms.composer.live import Json
from composerkit.platforms.composer.operations import TIME_LIMIT

_STILL_RUNNING = "The command may still be running."


def run_airflow_command(api: ComposerApi, args: Sequence[str], on_line: Callable[[str], None]) -> int:
    """Run `airflow ARGS`, pass on each line of its output, and give its exit code. Ctrl-C stops it there too."""
    if not args or args[0].startswith("-"):
        raise WrongUsage("Name an Airflow command after `--`, such as `dags list`.")
    command, *parameters = args
    subcommand = parameters.pop(0) if parameters and not parameters[0].startswith("-") else ""
    if _asks_first(command, subcommand, parameters):
        raise WrongUsage(
            f"`airflow {command} {subcommand}` asks before it acts, and on Composer nobody can answer. "
            "To go ahead, add --yes to its own arguments, after `--`."
        )
    # Sent once only: a repeat after a lost reply could trigger or clear twice.
    request = {"command": command, "subcommand": subcommand, "parameters": parameters}
    started = api.act("executeAirflowCommand", request, repeatable=False)
    if not started.get("executionId"):
        raise Failure(f"Composer did not start the command: {started.get('error') or 'it gave no reason'}")
    execution = {key: started.get(key, "") for key in ("executionId", "pod", "podNamespace")}
    try:
        return _follow(api, execution, on_line)
    except KeyboardInterrupt:
        with suppress(ApiError):
            api.act("stopAirflowCommand", execution, repeatable=False)
        raise


def _asks_first(command: str, subcommand: str, parameters: Sequence[str]) -> bool:
    if {"-y", "--yes", "-h", "--help", "--dry-run"} & {*parameters}:
        return False
    asking = ("dags delete", "tasks clear", "db clean", "db drop-archived")
    return f"{command} {subcommand}" in asking or "--reset-dagruns" in parameters


def _follow(api: ComposerApi, execution: Json, on_line: Callable[[str], None]) -> int:
    next_line = 1
    while True:
        for _ in polls("", SILENT, TIME_LIMIT, clock=api.clock):
            reply = _poll(api, {**execution, "nextLineNumber": next_line})
            if reply.get("output") or reply.get("outputEnd"):
                break
        else:
            raise Failure(f"The command has printed nothing for {duration(TIME_LIMIT)}. {_STILL_RUNNING}")
        for line in sorted(reply.get("output", ()), key=lambda line: line["lineNumber"]):
            on_line(line.get("content", ""))
            next_line = line["lineNumber"] + 1
        if reply.get("outputEnd"):
            ending = reply.get("exitInfo", {})
            if ending.get("error"):
                on_line(ending["error"])
            return int(ending.get("exitCode") or bool(ending.get("error")))


def _poll(api: ComposerApi, request: Json) -> Json:
    """Like gcloud, it bears with errors of any kind for a while: the command runs on, whatever becomes of a poll."""
    poll = partial(api.act, "pollAirflowCommand", request, repeatable=False)
    try:
        return retrying.retry(poll, clock=api.clock, again=lambda problem: isinstance(problem, ApiError))
    except ApiError as problem:
        raise Failure(f"{problem} {_STILL_RUNNING}") from None


def preinstalled_packages(api: ComposerApi) -> dict[str, str]:
    """Name to version, as a worker has them, without the custom packages: those hide the image's own versions."""
    lines: list[str] = []
    if run_airflow_command(api, ["list-packages", "pip list"], lines.append):
        raise Failure(f"{api.composer.name} could not list its packages: {' '.join(lines[-3:])}")
    custom = {package_name(name) for name in api.get().entries("packages")}
    installed = as_pins(row[:2] for row in map(str.split, lines) if len(row) >= 2 and row[1][0].isdigit())
    if not installed:
        raise Failure(f"{api.composer.name} listed no packages: {' '.join(lines[-3:]) or 'it printed nothing'}")
    return {name: version for name, version in installed.items() if name not in custom}
