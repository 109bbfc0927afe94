"""The health part of `status`."""

from collections.abc import Iterable, Sequence

from composerkit.cli.output import say
from composerkit.cli.style import Styled, state
from composerkit.core.wording import counted, some
from composerkit.platforms.health import RECENT_HOURS, Health

MOST_ERRORS = 10


def show_health(health: Health, environment: str, *, local: bool) -> None:
    if health.state:
        say("Composer: ", state(health.state), f", {health.image}")
    if health.workloads:
        tallies = ([f"{kind} ", *_tally(states, "/")] for kind, states in health.workloads.items())
        say("  Workloads: ", *_joined(tallies, ", "))
    if health.airflow:
        say(f"Airflow {health.airflow} at {health.url}")
    if health.components:
        parts = ([state(status, f"{name} {status}")] for name, status in health.components.items())
        say("  Components: ", *_joined(parts, ", "))
    if health.recent_runs:
        say(f"  Runs in the last {RECENT_HOURS} hours: ", *_tally(health.recent_runs, ", "))
    if health.failed_dags:
        failed = some([f"{dag_id} ({count:,})" for dag_id, count in health.failed_dags.items()], MOST_ERRORS)
        command = f"composerkit status {environment} {next(iter(health.failed_dags))}{' --local' if local else ''}"
        say(f"  Failed: {failed}. `{command}` says why.", color="red")
    if errors := health.import_errors:
        say(f"  {counted(len(errors), 'import error')}:", color="red")
        for broken in errors[:MOST_ERRORS]:
            say(f"    {broken.file}: {broken.error}")
            if broken.frame:
                say(f"      {broken.frame.with_source}", wrap=False)
        if len(errors) > MOST_ERRORS:
            say(f"    and {len(errors) - MOST_ERRORS:,} more, which --json lists")
    if health.unreachable:
        say(f"Health unknown: {health.unreachable}", color="yellow")


def _tally(counts: dict[str, int], separator: str) -> list[str | Styled]:
    """A count of none has no colour, since a red "0 failed" would alarm."""
    phrases = ([state(name, f"{number:,} {name}") if number else f"0 {name}"] for name, number in counts.items())
    return _joined(phrases, separator)


def _joined(phrases: Iterable[Sequence[str | Styled]], separator: str) -> list[str | Styled]:
    return [part for phrase in phrases for part in (separator, *phrase)][1:]
