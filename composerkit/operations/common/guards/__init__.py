"""Every guard. The commands' flags, the refusals and the manual's table all come from this one list."""

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from composerkit.core.errors import Refusal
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
    refuses: str  # for the manual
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
    return Refusal(message, objections=[objection(guard_id, message)])


GUARDS = (
    Guard(
        id="lock",
        scope="lock",
        refuses="Any change, after `lock ENV` and until `unlock ENV`",
        flag="--ignore-lock",
        help="Go ahead although the environment is locked.",
        check=commits.locked,
    ),
    Guard(
        id="other-lock", scope="lock", refuses="Replacing a lock that another person set, or that has another message"
    ),
    Guard(
        id="other-remote",
        scope="owner",
        refuses="An owner name that is used from another git remote",
        flag="--take-over",
        help="Take from this owner the files, settings or name that you now use.",
        names_owner=True,
        check=commits.other_remote,
    ),
    Guard(
        id="conflict",
        scope="owner",
        refuses="Other content for a file that another owner deploys",
        flag="--take-over",
        names_owner=True,
        check_files=files.conflicts,
    ),
    Guard(
        id="unknown-owner",
        scope="owner",
        refuses="Taking over from, or retiring, an owner that the bucket does not have",
        check_files=files.unknown_owners,
    ),
    Guard(
        id="file-and-folder",
        scope="owner",
        refuses="A name that would be both a file and a folder",
        check_files=files.files_in_the_way,
    ),
    Guard(
        id="uncommitted",
        scope="commit",
        refuses="Files or settings that are not a commit's, on a protected environment",
        flag="--allow-dirty",
        help="Go ahead with uncommitted changes on a protected environment.",
        check=commits.uncommitted,
    ),
    Guard(
        id="rolled-back",
        scope="commit",
        refuses="A commit that was rolled back",
        flag="--redeploy",
        help="Go ahead with a commit that was rolled back.",
        check=commits.rolled_back,
    ),
    Guard(
        id="older",
        scope="commit",
        refuses="A commit that is older than the live one",
        flag="--allow-older",
        help="Go ahead with a commit that is older than the live one.",
        check=commits.older,
    ),
    Guard(
        id="diverged",
        scope="commit",
        refuses="A commit that is not known to descend from the live one, on a protected environment",
        flag="--allow-diverged",
        help="Go ahead with a commit that is not known to descend from the live one.",
        check=commits.diverged,
    ),
    Guard(
        id="incomplete",
        scope="files",
        refuses="Git LFS pointers; an incomplete checkout, where it removes a file or the environment is protected",
        flag="--allow-incomplete",
        help="Deploy from a checkout that lacks files of its commit.",
        check_files=files.incomplete,
    ),
    Guard(
        id="mass-delete",
        scope="files",
        refuses="Removing more than half of the live release, from three files up",
        flag="--allow-mass-delete",
        help="Remove most of the live release.",
        check_files=files.mass_delete,
    ),
    Guard(
        id="stayed-home",
        scope="files",
        refuses="Removing a live file only because it now stays home",
        check_files=files.stayed_home,
    ),
    Guard(id="dag-id", scope="files", refuses="A DAG id that another owner uses", check_files=files.dag_ids),
    Guard(
        id="worker-settings",
        scope="files",
        refuses="A setting for workers that another owner gives another value",
        check_files=files.worker_settings,
    ),
    Guard(
        id="unowned",
        scope="files",
        refuses="Removing objects that nobody owns; they are listed and left",
        flag="--prune",
        help="Also remove objects that nobody owns under the mapped folders.",
    ),
    Guard(
        id="left-over",
        scope="files",
        refuses="Removing another owner's files; they are left",
        flag="--retire",
        help="Take over everything of this owner, and remove what you do not deploy.",
        names_owner=True,
    ),
    Guard(
        id="damaged",
        scope="files",
        refuses="Deploying over a damaged manifest",
        flag="--repair",
        help="Store the release anew, in place of a damaged manifest or pack.",
    ),
    Guard(id="partial-protected", scope="sources", refuses="`sync ENV PATH...` on a protected environment"),
    Guard(
        id="partial-base",
        scope="sources",
        refuses="`sync ENV PATH...` with no live release, or where other files have drifted from it",
    ),
    Guard(id="watch-protected", scope="sources", refuses="`sync --watch` on a protected environment"),
    Guard(
        id="watch-undoes",
        scope="sources",
        refuses="`sync --watch` without `--yes`, where a save undoes a colleague's unmerged work",
        check_files=files.undoing_unasked,
    ),
    Guard(
        id="syntax",
        scope="sources",
        refuses="A Python file that does not compile",
        flag="--skip-syntax-check",
        help="Deploy Python files that do not compile here.",
    ),
    Guard(
        id="other-sources",
        scope="promotion",
        refuses="A promotion between environments that map other files",
        flag="--allow-other-sources",
        help="Promote although the two environments map other files.",
    ),
    Guard(
        id="source-empty", scope="promotion", refuses="Promoting from an environment where this owner has nothing live"
    ),
    Guard(
        id="source-unfinished",
        scope="promotion",
        refuses="Promoting from an environment whose last deploy has not finished",
    ),
    Guard(
        id="source-drifted",
        scope="promotion",
        refuses="Promoting from an environment that has drifted from its release",
    ),
    Guard(id="source-partial", scope="promotion", refuses="Promoting a release that `sync ENV PATH...` made"),
    Guard(id="source-commit", scope="promotion", refuses="Promoting another commit than the one that `--commit` names"),
    Guard(id="purge-unfinished", scope="purge", refuses="Purging a file that an unfinished deploy ships"),
    Guard(
        id="purge-live",
        scope="purge",
        refuses="Purging a file that is still live",
        flag="--keep-live",
        help="Keep the version that is live, and remove all the others.",
    ),
    Guard(
        id="vanished-dags",
        scope="deploy",
        refuses="DAGs that vanish although their files are unchanged",
        flag="--allow-vanished",
        help="Let DAGs vanish although their files are unchanged.",
        check_files=files.vanished_dags,
    ),
    Guard(
        id="old-errors",
        scope="deploy",
        refuses="Calling a release live while its files have import errors from before",
        flag="--allow-old-errors",
        help="Accept import errors that Airflow showed before this run.",
    ),
    Guard(
        id="unowned-settings",
        scope="settings",
        refuses="Removing settings that nobody owns; they are listed and left",
        flag="--prune",
        help="Also remove overrides, variables and packages that nobody owns.",
    ),
    Guard(id="not-running", scope="settings", refuses="Changing a Composer environment that is hibernated or in ERROR"),
    Guard(
        id="running-tasks",
        scope="tasks",
        refuses="A step that would kill running tasks, on a protected environment",
        flag="--interrupt-tasks",
        help="Do not wait for running tasks: kill them.",
    ),
    Guard(id="destroy-protected", scope="destroy", refuses="Deleting a protected environment", check=destroy.protected),
    Guard(
        id="destroy-shared",
        scope="destroy",
        refuses="Deleting an environment that another owner deploys to",
        flag="--take-over",
        help="Go ahead although this owner deploys there too.",
        names_owner=True,
        check=destroy.shared,
    ),
    Guard(
        id="upgrade-owner",
        scope="upgrade",
        refuses="Changing another owner's image, or giving up their upgrade",
        flag="--take-over",
        help="Take the image, or an unfinished upgrade to abandon, from this owner.",
        names_owner=True,
    ),
    Guard(id="cannot-pause", scope="upgrade", refuses="An upgrade on Composer while its DAGs cannot be listed"),
    Guard(id="new-environment", scope="upgrade", refuses="Moving to an environment that is in use or not ready"),
    Guard(id="too-old", scope="upgrade", refuses="Moving to Airflow 3 from a release that must be upgraded first"),
    Guard(id="up-running", scope="upgrade", refuses="Upgrading the database of a running `up`"),
    Guard(
        id="broken-dags",
        scope="upgrade",
        refuses="An upgrade after which DAGs stop importing",
        flag="--allow-broken-dags",
        help="Upgrade although DAGs stop importing.",
    ),
    Guard(
        id="uncommitted-edit",
        scope="fix",
        refuses="`--fix` on a file that has uncommitted changes",
        flag="--edit-uncommitted",
        help="With --fix: also edit files that have uncommitted changes, and keep a copy of each.",
    ),
)
