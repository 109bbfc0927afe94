"""Plans the edits, refuses where git could not undo them, and writes them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp

from msgspec import Struct

from composerkit.checks.diff.comparison import line_diff
from composerkit.checks.diff.masking import Masker
from composerkit.core.data.files import OWN_FOLDER, hide_from_git, write_atomically
from composerkit.core.errors import refuse_errors
from composerkit.core.wording import some
from composerkit.definitions import Environment, Project
from composerkit.definitions.secrets import redactor_for
from composerkit.operations.common.context import Context
from composerkit.operations.common.guards import objection
from composerkit.operations.common.operation import Operation, Outdated, Plan, R
from composerkit.operations.fix.definition import add_providers, move_options
from composerkit.operations.fix.draft import Draft, EditedFile
from composerkit.sources.content import held_file
from composerkit.sources.git.commit import Difference, read_commit_tree


class ShownEdit(Struct, frozen=True):
    file: str
    edits: list[str]
    lines: list[str]  # as a diff, with secrets masked


class FixPlan(Plan, frozen=True, kw_only=True):
    files: list[EditedFile]
    shown: list[ShownEdit]
    unsaved: list[str]  # the files whose present content git does not hold


class Fixed(Struct, frozen=True):
    originals: str | None  # the folder with copies of the files that git could not bring back


class Fix(Operation[FixPlan, R]):
    """It changes files of the project, and so has no bucket, no lock and no question."""

    obeys_lock = False
    asks_if_protected = False

    def plan_of(self, draft: Draft) -> FixPlan:
        context, files = self.context, [file for _, file in sorted(draft.files.items())]
        before = {file.file: file.before for file in files if file.before is not None}
        unsaved = list(before)
        objections = []
        if context.checkout:
            unsaved = _uncommitted(draft.root, context.checkout.commit, before)
            if unsaved and not context.waivers.waives("--edit-uncommitted"):
                message = f"{some(unsaved)} would be edited, with changes that are not committed."
                objections.append(objection("uncommitted-edit", f"{message} Commit them, or pass --edit-uncommitted."))
        elif unsaved:
            draft.warnings.append("The project is in no commit, so a copy of each file is kept before it is edited.")
        mask = Masker(map(redactor_for, draft.peers))
        return FixPlan(
            pending=bool(files),
            objections=tuple(objections),
            warnings=tuple(dict.fromkeys([*draft.warnings, *draft.sharing_warnings()])),
            files=files,
            shown=[_shown(file, mask) for file in files],
            unsaved=unsaved,
        )

    def write(self, plan: FixPlan) -> Fixed:
        root = self.context.env.root.resolve()
        paths = [root / file.file for file in plan.files]
        if [path.read_bytes() if path.exists() else None for path in paths] != [file.before for file in plan.files]:
            raise Outdated
        originals = _keep(root, [file for file in plan.files if file.file in plan.unsaved]) if plan.unsaved else None
        for path, file in zip(paths, plan.files, strict=True):
            write_atomically(path, file.after, mode=None if file.before is None else path.stat().st_mode)
        return Fixed(originals)


class FixForNow(Fix[Fixed]):
    """For the Airflow that each of these environments runs."""

    def __init__(self, context: Context, names: Sequence[str]) -> None:
        super().__init__(context)
        self._names = names

    def plan(self) -> FixPlan:
        return self.plan_of(present_draft(Project(self.context.env.root), self._names))

    def apply(self, plan: FixPlan) -> Fixed:
        return self.write(plan)


def present_draft(project: Project, names: Sequence[str]) -> Draft:
    draft = Draft(project.root, peers_in(project), ahead=False)
    modules: dict[object, set[str]] = {}
    # The newest first: it asks for the most, and a file is edited once.
    for env in sorted(map(project.load, names), key=lambda env: env.target.airflow if env.target else (), reverse=True):
        if env.target:
            if (key := (env.sources, env.target.airflow)) not in modules:
                modules[key] = draft.fix_code(env, env.target).airflow_modules()
            move_options(draft, env)
            add_providers(draft, env, modules[key])
    return draft


def peers_in(project: Project) -> list[Environment]:
    """A definition that cannot be read at all may share any file."""
    peers = []
    for env, findings in map(project.read, project.names):
        if env is None:
            refuse_errors(findings)
        else:
            peers.append(env)
    return peers


def _uncommitted(root: Path, commit: str, files: Mapping[str, bytes]) -> list[str]:
    tree = read_commit_tree(root, commit)

    def differs(name: str) -> bool:
        tree.compare_file(held_file(name, files[name], root / name), found := Difference(), may_be_ignored=False)
        return bool(found)

    return sorted(filter(differs, files))


def _shown(file: EditedFile, mask: Masker) -> ShownEdit:
    before, after = (mask(data.decode("utf-8-sig", "replace")) for data in (file.before or b"", file.after))
    return ShownEdit(file.file, list(dict.fromkeys(file.edits)), line_diff(before, after))


def _keep(root: Path, files: list[EditedFile]) -> str:
    hide_from_git(state := root / OWN_FOLDER)
    folder = Path(mkdtemp(prefix="before-fix-", dir=state))
    for file in files:
        (folder / file.file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file.file).write_bytes(file.before or b"")
    return folder.relative_to(root).as_posix()
