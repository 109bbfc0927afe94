"""The checks of a plan for files. Every command's help loads this, so it imports little."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from composerkit.core.findings import did_you_mean
from composerkit.core.guards import Waivers
from composerkit.core.wording import counted, some
from composerkit.operations.common.guards.intent import Doubt, FilesIntent
from composerkit.releases.planning.clashes import same_dag_ids
from composerkit.sources import ci

if TYPE_CHECKING:
    from composerkit.releases.planning.plan import FilePlan
    from composerkit.sources.model import LeftOutReason

FEWEST_FOR_MASS_DELETE = 3  # renaming the only file or two is no accident

_CAUSES: dict[LeftOutReason, tuple[str, str]] = {
    "ignored": ("git ignores them", "commit them or list them under `built`"),
    "credentials": ("they are named like credentials", "list them by name under `built`"),
    "link": ("they are links to files that are left out", "list the links by name under `built`"),
}


def conflicts(intent: FilesIntent) -> Iterator[str]:
    for other, names in intent.plan.conflicts.items():
        yield (
            f"{other} deploys other content to {some(names)}. "
            f"Use other names, or pass --take-over {other} if the files have moved to this repository."
        )


def unknown_owners(intent: FilesIntent) -> Iterator[str]:
    owner, waivers = intent.env.owner, intent.waivers
    others = [name for name in intent.state.owners if name != owner]
    for name in waivers.take_over:
        if name not in (*others, owner):
            yield f"this bucket has no owner named {name}.{did_you_mean(name, others)}"
    for name in waivers.retire:
        if name == owner:
            yield f"{owner} is this project's own name; --retire takes the name that it had before."
        elif name not in (*intent.plan.retired, *intent.state.retired):
            yield (
                f"this bucket has no owner named {name}, and no record of retiring one. "
                f"Correct --retire, or leave it out.{did_you_mean(name, others)} "
                "If its history was lost and workers still keep its files, add --repair."
            )


def files_in_the_way(intent: FilesIntent) -> Iterator[str]:
    way_out = "Rename yours, or remove the other (--prune)."
    if intent.wanted.kind == "rollback":
        way_out = "Remove the one that is in the bucket, and roll back again."
    for file, inside in intent.plan.in_the_way:
        yield f"{file} would be both a file and the folder of {inside}. {way_out}"


def incomplete(intent: FilesIntent) -> Iterator[str]:
    """What a checkout lacks was not deleted by anybody, so it must not leave an environment."""
    env, found, leaving = intent.env, intent.wanted.difference, intent.plan.named("remove", "leave")
    if found.pointers:
        yield (
            f"this checkout has Git LFS pointers in place of {some(sorted(found.pointers))}. "
            "Install git-lfs and run `git lfs pull`, or pass --allow-incomplete."
        )
    if found.absent:
        lack = f"checkout lacks {some(sorted(found.absent))}, which its commit has"
        mend = f"Run `git sparse-checkout disable` or {ci.current().submodule_advice}"
        if leaving or intent.protected:
            harm = f"{counted(len(leaving), 'live file')} would be removed" if leaving else f"{env.name} is protected"
            yield f"this {lack}, and {harm}. {mend}, or pass --allow-incomplete."
        else:
            yield Doubt(f"This {lack}. {mend}.")
    if intent.wanted.origin is None and intent.state.owner(env.owner).guarded_origin and leaving:
        yield (
            f"these files have no commit to show that they are complete, and {some(leaving)} would be removed. "
            "Deploy from a git clone, or pass --allow-incomplete."
        )


def mass_delete(intent: FilesIntent) -> Iterator[str]:
    """Each save of a watch is a small plan, so a watch also counts from the largest release that it has seen."""
    env, live, wanted = intent.env, intent.view.live(intent.env.owner).files, intent.wanted.files
    if is_most(gone := len(live.keys() - wanted.keys()), len(live)):
        yield (
            f"this removes {gone:,} of the {counted(len(live), 'file')} that {env.owner} has live. "
            "Check `sources`, or pass --allow-mass-delete."
        )
    elif intent.watching and intent.plan.named("remove", "leave"):
        most = max(intent.watching.most_live, live_before(intent.plan, len(wanted), intent.waivers))
        if is_most(most - len(wanted), most):
            yield (
                f"this leaves {len(wanted):,} of the {most:,} files that {env.owner} had live during this watch. "
                f"Put them back, or run `composerkit sync {env.name} --allow-mass-delete`."
            )


def is_most(gone: int, of: int) -> bool:
    return gone >= FEWEST_FOR_MASS_DELETE and gone * 2 > of


def live_before(plan: FilePlan, wanted: int, waivers: Waivers) -> int:
    """How many files the owner had. --prune and --retire remove what was never its own, so their plans do not tell."""
    if waivers.prune or waivers.retire:
        return 0
    return wanted + len(plan.named("remove", "leave")) - len(plan.named("add"))


def left_out(intent: FilesIntent) -> Iterator[str]:
    removed = intent.plan.named("remove")
    for reason, (cause, way_out) in _CAUSES.items():
        names = {each.name for each in intent.wanted.left_out if each.reason == reason}
        folders = tuple(name for name in names if name.endswith("/"))
        if lost := [name for name in removed if name in names or name.startswith(folders)]:
            yield (
                f"this removes live files that are still in the sources, only because {cause}: {some(lost)}. "
                f"To keep deploying them, {way_out} in their source. "
                "To remove them from the bucket, add them to the source's `exclude`, or delete them here."
            )


def dag_ids(intent: FilesIntent) -> Iterator[str]:
    owner = intent.env.owner
    for other in sorted(intent.state.owners.keys() - {owner}):
        kept = intent.view.live(other).without(set(intent.plan.taken.get(other, ())))
        for dag_id, ours, theirs in same_dag_ids(intent.wanted.dags, kept.dags):
            yield (
                f"the DAG id `{dag_id}` in {ours} ({owner}) is already used by {theirs} ({other}), "
                "and Airflow would switch between the two. Give one of them another id."
            )


def vanished_dags(intent: FilesIntent) -> Iterator[str]:
    live, wanted = intent.view.live(intent.env.owner), intent.wanted
    vanished = [
        f"{dag_id} ({dag.file})"
        for dag_id, dag in live.dags.items()
        if dag_id not in wanted.dags
        and dag.file in wanted.files
        and wanted.files[dag.file].content == live.files[dag.file].content
    ]
    if vanished and wanted.imported:
        yield (
            f"these DAGs would vanish although their files are unchanged: {some(vanished, 10)}. "
            "Look for a broken configuration file or a missing variable, or pass --allow-vanished."
        )


def worker_settings(intent: FilesIntent) -> Iterator[str]:
    """Workers run with every owner's settings together, so two owners cannot differ on one."""
    owner, view, config = intent.env.owner, intent.view, intent.wanted.config
    others = {name: view.live(name).config for name in view.state.owners if name not in (owner, *intent.plan.retired)}
    if not (others and (config.overrides or config.env or config.variables)):
        return
    from composerkit.worker.settings import new_clashes

    for other, theirs in sorted(others.items()):
        both = " and ".join(sorted([owner, other]))
        for name in sorted(new_clashes(view.live(owner).config, config, theirs)):
            yield (
                f"{both} set {name} to different values, and workers can have only one. "
                "Agree on it, or leave it to one owner."
            )


def undoing_unasked(intent: FilesIntent) -> Iterator[str]:
    if intent.undoes and intent.watching and not intent.watching.may_undo:
        yield (
            f"--watch cannot ask for confirmation. {' '.join(map(str, intent.undoes))} Merge that work, or confirm "
            f"once by running `composerkit sync {intent.env.name}`."
        )
