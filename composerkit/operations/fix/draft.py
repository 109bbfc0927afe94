"""The project's files as they would be after the edits. Nothing here writes."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from composerkit.catalog import Target
from composerkit.checks.dags.discovery import Files
from composerkit.checks.fixes.providers import package_of, packages_in
from composerkit.checks.fixes.source import Edit, apply
from composerkit.checks.fixes.tree import TreeFixer
from composerkit.core.errors import refuse_errors
from composerkit.core.wording import some
from composerkit.definitions import Environment
from composerkit.sources.generated import is_generated
from composerkit.sources.git.checkout import is_ignored_project
from composerkit.sources.git.command import git_root
from composerkit.sources.model import SourceFile, Tree
from composerkit.sources.scan import scan

_UNKNOWN = (2, 4)  # what an environment that names no Airflow is taken to run


class EditedFile(Struct, frozen=True):
    file: str  # relative to the project
    before: bytes | None  # None for a new file
    after: bytes
    edits: list[str]


class Draft:
    """`peers` are all the project's environments. With `ahead`, an edit may need a newer Airflow than they run."""

    def __init__(self, root: Path, peers: Sequence[Environment], *, ahead: bool) -> None:
        self.root, self.peers, self._ahead = root.resolve(), peers, ahead
        self._is_ignored = is_ignored_project(self.root)  # then that says nothing of a file
        self.files: dict[str, EditedFile] = {}
        self.warnings: list[str] = []
        self._too_old: dict[str, set[str]] = {}  # by environment: the edited files that it cannot run
        self._trees: dict[object, Tree] = {}
        self._paths: dict[object, set[Path]] = {}
        self._packages: dict[str, set[str]] = {}

    def files_of(self, env: Environment) -> Files:
        if env.sources not in self._trees:
            self._trees[env.sources] = scan(env.root, env.sources)
        return self._trees[env.sources].files

    def fix_code(self, env: Environment, target: Target) -> TreeFixer:
        files = self.files_of(env)
        refuse_errors(self._trees[env.sources].findings)  # nothing is certain of a part of the tree

        def allows(name: str, edit: Edit) -> bool:
            return edit.since <= target.airflow if self._ahead else not self._cannot_run(files[name], edit)

        def modernises(name: str) -> bool:
            return not self._cannot_run(files[name], Edit("", [], (3,)))

        fixer = TreeFixer(files, env, target, allows)
        fixer.fix(modernises)
        for name, data in fixer.texts.items():
            file = files[name]
            relative = self.editable(Path(file.path), built=file.built)
            if relative and relative not in self.files:
                self._put(relative, file.read(), data, fixer.made[name])
                for peer in {peer for edit in fixer.made[name] for peer in self._cannot_run(file, edit)}:
                    self._too_old.setdefault(peer, set()).add(relative)
        if unread := sorted({files[name].relative for name in fixer.unreadable}):
            self.warnings.append(f"Not edited, since they are not valid Python in UTF-8: {some(unread)}.")
        return fixer

    def editable(self, path: Path, *, built: bool = False) -> str | None:
        """The name of the file that a path leads to, or None after a warning."""
        real = path.resolve()
        if not real.is_relative_to(self.root) or git_root(real.parent) != git_root(self.root):
            self.warnings.append(f"{path} needs edits, and lies outside the project or in a submodule. Edit it there.")
            return None
        name = real.relative_to(self.root).as_posix()
        if (built and not self._is_ignored) or is_generated(self.root, name):
            self.warnings.append(f"{name} needs edits, and is generated. Edit what it is made from.")
            return None
        return name

    def text(self, name: str) -> bytes:
        """As edited so far, without a byte-order mark."""
        return (self.files[name].after if name in self.files else self._on_disk(name) or b"").removeprefix(BOM_UTF8)

    def edit(self, name: str, edit: Edit) -> None:
        data, _ = apply(self.text(name), [edit])
        self._put(name, self.files[name].before if name in self.files else self._on_disk(name), data, [edit])

    def sharing_warnings(self) -> list[str]:
        alike: dict[str, list[str]] = {}
        for name, files in sorted(self._too_old.items()):
            alike.setdefault(some(sorted(files)), []).append(name)
        return [
            f"After the edits, {files} will not load under the current Airflow of {', '.join(names)}. "
            "Deploy them there only with the upgrade."
            for files, names in alike.items()
        ]

    def _put(self, name: str, before: bytes | None, data: bytes, edits: Iterable[Edit]) -> None:
        mark = BOM_UTF8 if before and before.startswith(BOM_UTF8) else b""
        earlier = self.files[name].edits if name in self.files else []
        self.files[name] = EditedFile(name, before, mark + data, [*earlier, *(edit.what for edit in edits)])

    def _on_disk(self, name: str) -> bytes | None:
        return (self.root / name).read_bytes() if (self.root / name).exists() else None

    def _cannot_run(self, file: SourceFile, edit: Edit) -> list[str]:
        """The environments that deploy the file, and whose Airflow would not take the edit."""
        path, package, names = Path(file.path).resolve(), package_of(edit.module), []
        for peer in self.peers:
            if peer.sources not in self._paths:
                self._paths[peer.sources] = {Path(each.path).resolve() for each in self.files_of(peer).values()}
            if peer.name not in self._packages:
                self._packages[peer.name] = packages_in(peer) or set()
            version = peer.target.airflow if peer.target else _UNKNOWN
            lacks_it = package and version < (3,) and package not in self._packages[peer.name]
            if path in self._paths[peer.sources] and (version < edit.since or lacks_it):
                names.append(peer.name)
        return names
