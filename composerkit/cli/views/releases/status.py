"""Status and history as text."""

from collections import defaultdict

from composerkit.cli.output import say, show_table
from composerkit.cli.style import Styled
from composerkit.cli.views.releases.changes import folded, show_changes, show_dag_changes, show_unowned
from composerkit.cli.views.releases.health import show_health
from composerkit.core.wording import counted, some, utc
from composerkit.operations.common.nodes import NodeStatus
from composerkit.operations.status import Event, OwnerStatus, ReleaseDetail, Status
from composerkit.releases.formats.state import NOT_PROVEN, Release

_DRIFT = {
    "edited": "edited by hand",
    "deleted": "deleted by hand",
    "gzip-encoded": "stored gzip-encoded",
    "unfinished": "changed by the unfinished deploy",
}


def show_status(status: Status, *, verbose: bool, local: bool) -> None:
    say(Styled(status.environment, "bold"), f" ({status.bucket}){', protected' if status.protected else ''}")
    if lock := status.lock:
        say(f'Locked by {lock.actor} since {utc(lock.since)}: "{lock.message}"', color="red")
    if drain := status.drain:
        say(
            f"Draining: {drain}, and last reported at {utc(drain.renewed)}. "
            f"If that command has died, `composerkit env apply {status.environment}` gives the pools their slots back.",
            color="red",
        )
    if status.upgrading_to:
        again = f"`composerkit env upgrade {status.environment} --to {status.upgrading_to}` continues it"
        say(f"An upgrade to {status.upgrading_to} has not ended, and may hold DAGs paused; {again}.", color="yellow")
    for owner in status.owners:
        _show_owner(owner, verbose)
    if status.lost_state:
        say(status.lost_state, color="red")
    elif not status.owners:
        say("Nothing has been deployed here.")
    show_unowned(status.unowned, verbose=verbose)
    if status.owners and status.drifted:
        say("The bucket differs from the live releases. Run a sync to fix that.", color="yellow")
    elif any(owner.live for owner in status.owners):
        say("No drift.", color="green")
    _show_nodes(status.nodes, [owner.live for owner in status.owners if owner.live], verbose=verbose)
    if status.health:
        show_health(status.health, status.environment, local=local)
    else:
        say("Airflow's health was not checked. That takes a running `up`, or `airflow_url` in the definition.")


def show_events(events: list[Event]) -> None:
    if not events:
        say("Nothing has been deployed here.")
        return
    header = ("release", "time (UTC)", "owner", "action", "who", "commit", "files", "note", "pipeline")
    rows = [
        (
            _number(event),
            f"{event.time:%Y-%m-%d %H:%M:%S}",
            event.owner or "",
            Styled(_action(event), "red" if event.broke else None if event.finished else "yellow"),
            event.actor.who.partition("@")[0],
            event.origin or "",
            _size(event.release) if event.release else "",
            " ".join((event.message or "").split()),
            event.actor.pipeline or "",
        )
        for event in events
    ]
    used = [index for index in range(len(header)) if any(row[index] != "" for row in rows)]
    show_table([header[index] for index in used], [[row[index] for index in used] for row in rows])


def show_release(detail: ReleaseDetail, *, verbose: bool) -> None:
    show_events([detail.event])
    show_changes(detail.changes, verbose=verbose)
    show_dag_changes(detail.dags, verbose=verbose)


def _show_owner(owner: OwnerStatus, verbose: bool) -> None:
    if live := owner.live:
        commit = f", commit {owner.origin}" if owner.origin else ""
        made = f"{_kind(live)}, by {live.actor} at {utc(live.time)}"
        say(f"{owner.owner}: release {live.number}{commit}, {counted(owner.files, 'file')} ({made})")
        if owner.verified is False:
            say("  No deploy has verified that Airflow parses this release.", color="yellow")
        elif owner.verified and not owner.proven:
            say(f"  It was {NOT_PROVEN}.")
    else:
        say(f"{owner.owner}: no live release")
    if begun := owner.unfinished:
        state = "is running, or has died" if owner.running else "stopped before it finished"
        say(f"  Release {begun.number}, begun by {begun.actor} at {utc(begun.time)}, {state}.", color="yellow")
    if owner.purging:
        say(f"  A purge of {some(owner.purging)} has not ended. If it died, run it again.", color="yellow")
    for pack in owner.lost_packs:
        say(f"  ! {pack}  (missing or truncated, so this release cannot be pulled or promoted)", color="red")
    for kind, words in _DRIFT.items():
        for line in folded([drift.name for drift in owner.drift if drift.kind == kind], verbose=verbose):
            say(f"  ! {line}  ({words})", color="yellow")


def _number(event: Event) -> str | Styled:
    if not event.release:
        return ""
    return Styled(f"{event.release.number}*", "green") if event.live else str(event.release.number)


def _kind(release: Release) -> str:
    if not release.by_deploy:
        return release.kind
    return "deploy" if release.kind == "sync" else f"{release.kind} by deploy"


def _action(event: Event) -> str:
    action = _kind(event.release) if event.release else event.action
    if event.release and event.release.partial:
        action += " (partial)"
    if not event.finished:
        return f"{action} (unfinished)"
    return f"{action} (broke)" if event.broke else action


def _size(release: Release) -> str:
    return f"+{release.added} ~{release.changed} -{release.removed}"


def _show_nodes(nodes: list[NodeStatus], live: list[Release], *, verbose: bool) -> None:
    """`live` has each owner's release. Nodes that fare alike share their lines."""
    alike: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for node in nodes:
        runs = f", and runs on {_releases(node.runs)}" if node.runs != node.serves else ""
        troubles = [f"It {node.trouble}"] if node.trouble else []
        troubles += [f"{owner} waits: {reason}" for owner, reason in node.waiting.items()]
        if not troubles and not (len(node.serves) == len(live) and all(map(node.has, live))):
            troubles = ["It does not have the live release yet."]
        alike[f"serves {_releases(node.serves)}{runs}", *troubles].append(node.label)
    if nodes:
        say(f"{counted(len(nodes), 'node')}:")
    for (facts, *troubles), labels in alike.items():
        for names in labels if verbose or len(labels) <= 5 else [f"each of {some(labels)}"]:
            say(f"  {names} {facts}")
        for trouble in troubles:
            say(f"    ! {trouble}", color="yellow")


def _releases(numbers: dict[str, int]) -> str:
    return ", ".join(f"release {number} of {owner}" for owner, number in sorted(numbers.items())) or "no release"
