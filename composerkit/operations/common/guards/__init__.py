"""Every guard. The commands' flags, the refusals and the manual's table all come from this one list."""

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from composerkit.core.errors import Refusal, refusal_of
from composerkit.core.guards import Objection
from composerkit.operations.common.guards import commits, destroy, files
from composerkit.operations.common.guards.intent import Doubt, FilesIntent, Intent

__all__ = ["GUARDS", "Guard", "Intent", "Judgement", "Scope", "judge", "objection", "refusal"]

# What an operation does decides which guards it passes, and which flags its command has.
Scope = Literal[
    "lock",
    "owner",
    "commit",
    "files",
    "sources",
    "purge",
    "promotion",
    "deploy",
    "settings",
    "tasks",  # only the wait for them can tell, so a guard of this scope has no check
    "destroy",
    "upgrade",
    "fix",
]


class Guard(Struct, frozen=True, kw_only=True):
    id: str
    scope: Scope
    refuses: str  # when it does, for the manual
    flag: str | None = None
    help: str = ""
    names_owner: bool = False  # the flag takes an owner's name, which the check looks at itself
    # A guard has neither where only the work itself can tell; that then calls `objection`.
    check: Callable[[Intent], Iterable[str]] | None = None
    check_files: Callable[[FilesIntent], Iterable[str]] | None = None

    def messages(self, intent: Intent) -> Iterable[str]:
        if self.check_files and isinstance(intent, FilesIntent):
            return self.check_files(intent)
        return self.check(intent) if self.check else ()


class Judgement(Struct, frozen=True):
    objections: tuple[Objection, ...] = ()
    warnings: tuple[str, ...] = ()


def judge(intent: Intent, *scopes: Scope) -> Judgement:
    objections, warnings = [], []
    for guard in GUARDS:
        if guard.scope not in scopes or (guard.flag and intent.waivers.waives(guard.flag)):
            continue
        for message in guard.messages(intent):
            if isinstance(message, Doubt):
                warnings.append(str(message))
            else:
                objections.append(Objection(guard.id, message, guard.flag))
    return Judgement(tuple(objections), tuple(warnings))


def objection(guard_id: str, message: str) -> Objection:
    flags = {guard.id: guard.flag for guard in GUARDS}
    return Objection(guard_id, message, flags[guard_id])


def refusal(guard_id: str, message: str) -> Refusal:
    """To raise, where the work cannot even be planned."""
    return refusal_of(objection(guard_id, message))


GUARDS = (
    Guard(
        id="lock",
        scope="lock",
        refuses="The environment is locked. That holds from `lock ENV` until `unlock ENV`.",
        flag="--ignore-lock",
        help="Go ahead although the environment is locked.",
        check=commits.locked,
    ),
    Guard(
        id="other-lock",
        scope="lock",
        refuses="`lock` would replace a lock that another person set, or one with another message. Run `unlock` first.",
    ),
    Guard(
        id="other-remote",
        scope="owner",
        refuses="This owner's name is already used from another git remote, so two repositories may have chosen the "
        "same name.",
        flag="--take-over",
        help="Take the files, settings or name that you now use from this owner.",
        names_owner=True,
        check=commits.other_remote,
    ),
    Guard(
        id="conflict",
        scope="owner",
        refuses="Another owner deploys the same file with other content.",
        flag="--take-over",
        names_owner=True,
        check_files=files.conflicts,
    ),
    Guard(
        id="unknown-owner",
        scope="owner",
        refuses="`--take-over` or `--retire` names an owner that the bucket does not have.",
        check_files=files.unknown_owners,
    ),
    Guard(
        id="file-and-folder",
        scope="owner",
        refuses="One name would be both a file and a folder in the bucket.",
        check_files=files.files_in_the_way,
    ),
    Guard(
        id="uncommitted",
        scope="commit",
        refuses="The environment is protected, and the files or settings differ from the commit.",
        flag="--allow-dirty",
        help="Go ahead with uncommitted changes on a protected environment.",
        check=commits.uncommitted,
    ),
    Guard(
        id="rolled-back",
        scope="commit",
        refuses="The commit was rolled back.",
        flag="--redeploy",
        help="Go ahead with a commit that was rolled back.",
        check=commits.rolled_back,
    ),
    Guard(
        id="older",
        scope="commit",
        refuses="The commit is older than the live one.",
        flag="--allow-older",
        help="Go ahead with a commit that is older than the live one.",
        check=commits.older,
    ),
    Guard(
        id="diverged",
        scope="commit",
        refuses="The environment is protected, and the commit is not known to descend from the live one.",
        flag="--allow-diverged",
        help="Go ahead with a commit that is not known to descend from the live one.",
        check=commits.diverged,
    ),
    Guard(
        id="incomplete",
        scope="files",
        refuses="The sources hold Git LFS pointers instead of files. Or the checkout is incomplete, and either a "
        "live file would be removed or the environment is protected.",
        flag="--allow-incomplete",
        help="Deploy from a checkout that lacks some files of its commit.",
        check_files=files.incomplete,
    ),
    Guard(
        id="mass-delete",
        scope="files",
        refuses="More than half of the live release would be removed, and at least three files.",
        flag="--allow-mass-delete",
        help="Go ahead although most of the live release would be removed.",
        check_files=files.mass_delete,
    ),
    Guard(
        id="left-out",
        scope="files",
        refuses="A live file would be removed only because it is now left out, for example because git ignores it. "
        "To keep it, list it under `built`. To remove it, exclude it or delete your copy.",
        check_files=files.left_out,
    ),
    Guard(
        id="dag-id", scope="files", refuses="Another owner already uses one of your DAG ids.", check_files=files.dag_ids
    ),
    Guard(
        id="worker-settings",
        scope="files",
        refuses="Another owner gives one of your settings for self-hosted workers another value.",
        check_files=files.worker_settings,
    ),
    Guard(
        id="unowned",
        scope="files",
        refuses="Files that nobody owns are listed and left in place. The command goes on.",
        flag="--prune",
        help="Also remove files that nobody owns from the folders that you deploy to, except under data/.",
    ),
    Guard(
        id="left-over",
        scope="files",
        refuses="Another owner's files are left in place, even if that owner is gone. The command goes on.",
        flag="--retire",
        help="Take over all of this owner's files, and remove those that you do not deploy.",
        names_owner=True,
    ),
    Guard(
        id="damaged",
        scope="files",
        refuses="The bucket's record of a release is damaged.",
        flag="--repair",
        help="Store the release again, in place of a damaged record or copy.",
    ),
    Guard(
        id="partial-protected",
        scope="sources",
        refuses="`sync ENV PATH...` would ship only some files to a protected environment.",
    ),
    Guard(
        id="partial-base",
        scope="sources",
        refuses="`sync ENV PATH...` has no live release to build on, other files in the bucket differ from that "
        "release, or the requirements would name a package that it leaves out.",
    ),
    Guard(id="watch-protected", scope="sources", refuses="`sync --watch` was started for a protected environment."),
    Guard(
        id="watch-undoes",
        scope="sources",
        refuses="A save under `sync --watch` would undo a colleague's unmerged work, and the watch was started "
        "without `--yes`.",
        check_files=files.undoing_unasked,
    ),
    Guard(
        id="syntax",
        scope="sources",
        refuses="A changed Python file that Airflow would load does not compile. This can also mean that it needs a "
        "newer Python than the one that runs composerkit.",
        flag="--skip-syntax-check",
        help="Deploy Python files that do not compile on this machine.",
    ),
    Guard(
        id="other-sources",
        scope="promotion",
        refuses="The two environments have different sources or requirements.",
        flag="--allow-other-sources",
        help="Promote although the two environments have different sources or requirements.",
    ),
    Guard(
        id="source-empty",
        scope="promotion",
        refuses="This owner has nothing live in the environment that you promote from.",
    ),
    Guard(
        id="source-unfinished",
        scope="promotion",
        refuses="The last deploy to the environment that you promote from has not finished.",
    ),
    Guard(
        id="source-drifted",
        scope="promotion",
        refuses="The bucket that you promote from differs from its release, so the release is not what was tested "
        "there.",
    ),
    Guard(
        id="source-partial",
        scope="promotion",
        refuses="The release was made by `sync ENV PATH...`. Replace it with a whole sync first.",
    ),
    Guard(
        id="source-commit",
        scope="promotion",
        refuses="The release was made from another commit than the one that `--commit` names.",
    ),
    Guard(id="purge-unfinished", scope="purge", refuses="An unfinished deploy ships the file."),
    Guard(
        id="purge-live",
        scope="purge",
        refuses="The file is still live.",
        flag="--keep-live",
        help="Keep the version that is live, and remove all the others.",
    ),
    Guard(
        id="vanished-dags",
        scope="deploy",
        refuses="A DAG would vanish although its file has not changed, for example because its configuration was "
        "deleted.",
        flag="--allow-vanished",
        help="Let DAGs vanish although their files have not changed.",
        check_files=files.vanished_dags,
    ),
    Guard(
        id="old-errors",
        scope="deploy",
        refuses="Your files already had import errors in Airflow, and no deploy has accepted them. The release "
        "stays, but does not count as live.",
        flag="--allow-old-errors",
        help="Accept the import errors that Airflow showed before this deploy.",
    ),
    Guard(
        id="unowned-settings",
        scope="settings",
        refuses="Settings that nobody owns are listed and left in place. The command goes on.",
        flag="--prune",
        help="Also remove overrides, environment variables and packages that nobody owns.",
    ),
    Guard(
        id="not-running", scope="settings", refuses="The Composer environment is hibernated, or is in the state ERROR."
    ),
    Guard(
        id="running-tasks",
        scope="tasks",
        refuses="The environment is protected, and a step would kill tasks that have not finished in time.",
        flag="--interrupt-tasks",
        help="Kill running tasks instead of waiting for them.",
    ),
    Guard(id="destroy-protected", scope="destroy", refuses="The environment is protected.", check=destroy.protected),
    Guard(
        id="destroy-shared",
        scope="destroy",
        refuses="Another owner deploys to the environment too.",
        flag="--take-over",
        help="Go ahead although this owner deploys there too.",
        names_owner=True,
        check=destroy.shared,
    ),
    Guard(
        id="upgrade-owner",
        scope="upgrade",
        refuses="Another owner manages the image, or started the upgrade that you want to cancel.",
        flag="--take-over",
        help="Take the image from this owner, or cancel an upgrade that it started.",
        names_owner=True,
    ),
    Guard(
        id="cannot-pause",
        scope="upgrade",
        refuses="Airflow on Composer cannot be asked for its DAGs, so they could not be paused.",
    ),
    Guard(
        id="new-environment",
        scope="upgrade",
        refuses="The new environment of a side-by-side upgrade is already in use, or is not ready.",
    ),
    Guard(
        id="too-old",
        scope="upgrade",
        refuses="The current Airflow must be upgraded to a later Airflow 2 before it can move to Airflow 3.",
    ),
    Guard(id="up-running", scope="upgrade", refuses="`up` is still running on the database. Stop it first."),
    Guard(
        id="broken-dags",
        scope="upgrade",
        refuses="DAGs would break under the new Airflow.",
        flag="--allow-broken-dags",
        help="Upgrade although DAGs would break, for code that you can only fix afterwards.",
    ),
    Guard(
        id="uncommitted-edit",
        scope="fix",
        refuses="`--fix` would edit a file that has uncommitted changes.",
        flag="--edit-uncommitted",
        help="With --fix, also edit files that have uncommitted changes, and keep a copy of each.",
    ),
)
