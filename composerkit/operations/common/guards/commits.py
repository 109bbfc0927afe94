"""The checks of the lock, of an owner's name, and of the commit that ships."""

from collections.abc import Iterator

from composerkit.core.wording import some, utc
from composerkit.operations.common.guards.intent import Doubt, Intent
from composerkit.sources import ci


def locked(intent: Intent) -> Iterator[str]:
    name = intent.env.name
    if lock := intent.state.lock:
        yield (
            f'{name} has been locked by {lock.actor} since {utc(lock.since)}: "{lock.message}". '
            f"Run `composerkit unlock {name}` once that is over, or pass --ignore-lock."
        )


def other_remote(intent: Intent) -> Iterator[str]:
    owner, remote = intent.env.owner, intent.remote
    known = intent.state.owner(owner).remote
    if known and remote and known != remote and owner not in intent.waivers.take_over:
        yield (
            f"the owner name {owner} belongs to {known}, and this is {remote}. Give this repository an `owner` "
            f"of its own, or pass --take-over {owner} if the repository has moved."
        )


def uncommitted(intent: Intent) -> Iterator[str]:
    commit, name = intent.commit, intent.env.name
    if commit is None:
        return
    found = commit.difference
    if commit.origin is None:
        if commit.live and intent.protected:
            yield (
                f"{name} is protected and runs commit {commit.live}, but these files have no commit. "
                "Deploy from a git clone, or pass --allow-dirty."
            )
        elif commit.live:
            yield Doubt(f"These files have no commit, so they cannot be compared with the live {commit.live}.")
        return
    if commit.promoted and found:
        fault = (
            f"the release is of commit {commit.origin.commit[:8]}, but the settings here are uncommitted or not known "
            f"to be that commit's: {some(sorted(found.changed | found.absent | found.pointers))}. Check out that commit"
        )
    elif commit.promoted and commit.origin.dirty:
        fault = "the release holds uncommitted changes or hand edits. Deploy a clean commit there first"
    elif found.changed:
        fault = f"there are uncommitted changes in {some(sorted(found.changed))}. Commit them"
    elif commit.origin.dirty and not found:
        fault = (
            f"with no .git here, these files cannot be compared with commit {commit.origin.commit[:8]}. "
            f"Fetch it ({ci.current().history_advice})"
        )
    else:
        return
    if intent.protected:
        yield f"{name} is protected, and {fault}, or pass --allow-dirty."


def rolled_back(intent: Intent) -> Iterator[str]:
    origin = intent.commit and intent.commit.origin
    if origin and origin.commit in intent.state.owner(intent.env.owner).rolled_back:
        yield f"commit {origin.commit[:8]} was rolled back. Commit a fix, or pass --redeploy."


def older(intent: Intent) -> Iterator[str]:
    commit = intent.commit
    if not (commit and commit.origin and commit.live):
        return
    if commit.order == "older":
        yield (
            f"commit {commit.origin.commit[:8]} is older than the live {commit.live.commit[:8]}, so a newer deploy has "
            "already run. To go back, use `composerkit rollback`, or pass --allow-older."
        )
    elif intent.protected and not intent.waivers.waives("--allow-diverged"):
        return  # the next guard refuses whatever is in doubt
    elif commit.order == "perhaps-older":
        date = "this commit's date is not later" if commit.origin.time else "this commit's date is not known"
        yield (
            f"the order of {commit.pair} cannot be established from this clone, and {date}. "
            f"Fetch the live commit, with full history ({ci.current().history_advice}), or pass --allow-older."
        )
    elif commit.order == "unknown":
        yield Doubt(f"The order of {commit.pair} cannot be established from this clone.")


def diverged(intent: Intent) -> Iterator[str]:
    commit = intent.commit
    if not (commit and commit.origin and commit.live and intent.protected):
        return
    if commit.order == "diverged":
        yield (
            f"{intent.env.name} is protected, and commit {commit.origin.commit[:8]} does not descend from the live "
            f"{commit.live.commit[:8]}. Fetch and merge that commit, or pass --allow-diverged."
        )
    elif commit.order in ("unknown", "perhaps-older"):
        yield (
            f"the order of {commit.pair} cannot be established from this clone. Fetch and merge the live commit, "
            f"with full history ({ci.current().history_advice}), or pass --allow-diverged."
        )
