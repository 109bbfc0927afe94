"""Keeps a folder at the bucket's live release. Whatever goes wrong, the last good tree stays in place."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.data.files import PRIVATE, write_atomically
from composerkit.core.errors import Failure
from composerkit.core.progress import SILENT, Progress
from composerkit.releases.formats.manifest import Config
from composerkit.releases.formats.state import State
from composerkit.releases.journal import Journal
from composerkit.storage.base import Store
from composerkit.worker import settings
from composerkit.worker.heads import HeadFollower
from composerkit.worker.health import note_poll
from composerkit.worker.hook import Hook
from composerkit.worker.trees.building import fill, has_room, seal
from composerkit.worker.trees.contents import Contents, version_of
from composerkit.worker.trees.folder import Folder
from composerkit.worker.trees.holding import Choice, hold_back
from composerkit.worker.trees.loading import packages_digest
from composerkit.worker.trees.record import RECORD, TreeRecord, read_record, write_document
from composerkit.worker.trees.succession import next_contents, require_a_release, salvaged, warn_of_kept
from composerkit.worker.trees.tree import ReleaseTree, read_tree
from composerkit.worker.trees.validate import LARGEST_TREE, validate

_REST_PER_CHECK = 100  # looking the tree over for damage takes at most a hundredth of the time
_RETRY_HELD = 60  # seconds until a release that is held back is tried again, unless the bucket changes

# Is shown a tree before the switch, and says whether to switch now. Its Failure holds back the owner that caused it.
Admit = Callable[[Path, Contents], bool]


class PollerOptions(Struct, frozen=True, kw_only=True):
    env_file: bool = True
    install: Path | None = None  # Airflow's Python
    pip_conf: Path | None = None
    hook: str | None = None
    keep: int = 5  # old trees
    max_size: int = LARGEST_TREE


class Served(Struct, frozen=True, kw_only=True):
    switched: bool
    declined: bool = False  # a newer tree was not admitted
    journal: int  # the head that was seen
    live: str  # the version of that head
    tree: ReleaseTree
    choice: Choice

    @property
    def record(self) -> TreeRecord:
        return self.tree.record

    @property
    def version(self) -> str:
        return self.record.version


class Poller:
    def __init__(
        self, store: Store, folder: Path, options: PollerOptions | None = None, progress: Progress = SILENT
    ) -> None:
        self._journal, self._store, self._progress = Journal(store), store, progress
        self._folder = Folder(Path(folder).resolve())
        self._options = options or PollerOptions()
        self._hook = Hook(self._options.hook, self._folder) if self._options.hook else None
        self._tree: ReleaseTree | None = None  # as last found sound
        self._next_check = 0.0
        self._installed: tuple[str, Contents] | None = None  # what this process has seen to, with its digest
        self._holding: tuple[str, float, Choice] | None = None  # the live version, until when, and what is served
        self._heads = HeadFollower(self._journal)
        self._admit: Admit | None = None
        self._served: Served | None = None

    @property
    def has_hook(self) -> bool:
        return self._hook is not None

    def served(self) -> Served | None:
        """What the folder holds, with no request."""
        if self._served or not (tree := read_tree(self._folder.current)):
            return self._served
        return Served(switched=False, journal=0, live=tree.record.version, tree=tree, choice=Choice(tree.contents))

    def put(self, served: Served) -> Served:
        """Goes back to an earlier tree, whatever is live."""
        self._admit = self._holding = None
        with self._folder.turn():
            return self._take(served.choice, read_tree(self._folder.current), served.journal, served.live)

    def poll(self, admit: Admit | None = None, *, skip: str | None = None) -> Served:
        """One request when nothing has changed, or while the live version is `skip`. Raises Failure."""
        self._admit = admit
        try:
            with self._folder.turn():
                served = self._update(skip)
            if self._hook:
                self._hook.catch_up()
            self._note(None)
        except (Failure, OSError) as problem:
            message = f"{self._folder.path} could not be updated: {problem}"
            failure = problem if isinstance(problem, Failure) else Failure(message)
            with suppress(Failure, OSError):
                self._note(str(failure))
            raise failure from failure.__cause__
        return served

    def _note(self, error: str | None) -> None:
        with self._folder.turn():
            note_poll(self._folder.path, error)

    def _update(self, skip: str | None) -> Served:
        # The head is read within the turn, so a slower poller cannot bring back an older release.
        folder, record = self._folder, read_record(self._folder.current)
        head = self._heads.head(afresh=not self._tree or self._tree.record != record)
        version = version_of(head.state)
        if version == skip and self._served:
            return replace(self._served, switched=False)
        require_a_release(self._store.url, version, folder)
        tree = self._tree if self._tree and self._tree.record == record else read_tree(folder.current)
        if self._hook:
            self._hook.start_from(record)

        try:
            return self._take(self._choose(head.state, tree), tree, head.number, version)
        except Failure as problem:
            self._holding, before = None, tree.contents if tree else None
            choice = hold_back(self._journal, head.state, before, problem, lambda each: self._rehearse(each, tree))
        self._holding = version, time.monotonic() + _RETRY_HELD, choice
        return self._take(choice, tree, head.number, version)

    def _choose(self, state: State, tree: ReleaseTree | None) -> Choice:
        version, known = version_of(state), tree.contents if tree else None
        if self._holding and self._holding[0] == version and time.monotonic() < self._holding[1]:
            return self._holding[2]
        if known and known.version == version:
            return Choice(known)
        return Choice(next_contents(self._journal, state, known, self._progress))

    def _take(self, choice: Choice, tree: ReleaseTree | None, journal: int, live: str) -> Served:
        folder, contents = self._folder, choice.contents
        config, disagreements = _merged(contents)
        env_file = self._env_file(choice)
        switched = not (tree and tree.contents.version == contents.version and self._is_sound(tree, env_file))
        if tree and not switched:
            self._install(folder.current, choice.working, tree, None if choice.stuck else tree.record.packages)
            if not self._tree:
                if self._admit:  # a new process may be unable to run what the last one left
                    self._admit(folder.current, choice.working)
                folder.gather_data(self._progress)
        else:
            with folder.draft() as draft:
                contents, admitted = self._build(draft, choice, tree, env_file)
                if tree and not admitted and tree.contents.version != contents.version:
                    before = self._served.choice if self._served else Choice(tree.contents)
                    self._served = Served(
                        switched=False, declined=True, journal=journal, live=live, tree=tree, choice=before
                    )
                    return self._served
                packages, token = packages_digest(draft, contents.files), _settings_token(config, env_file, tree)
                sealed = seal(draft, contents, tree, packages=packages, settings=token)
                write_document(draft / RECORD, record := replace(sealed.record, held=choice.held))
                folder.switch_to(draft, self._progress)
            tree = replace(sealed, path=folder.current, record=record)
            self._warn_of(config, disagreements)
        if is_news := choice.held != tree.record.held:
            tree = replace(tree, record=replace(tree.record, held=choice.held))
            write_document(folder.current / RECORD, tree.record)
        if switched or is_news or not self._tree:
            warn_of_kept(contents, self._progress)
            for owner, held in choice.held.items():
                self._progress.warn(held.sentence(owner))
        self._tree = tree
        folder.prune(self._options.keep, self._progress)
        choice = replace(choice, contents=tree.contents)
        self._served = Served(switched=switched, journal=journal, live=live, tree=tree, choice=choice)
        return self._served

    def _env_file(self, choice: Choice) -> bytes | None:
        if not self._options.env_file:
            return None
        written = settings.env_file(_merged(choice.working)[0])
        if not choice.stuck:
            return written
        old = _read(self._folder.current / settings.ENV_FILE) or b""
        return settings.with_old_lines(written, old, _merged(choice.contents)[0])

    def _is_sound(self, tree: ReleaseTree, env_file: bytes | None) -> bool:
        if env_file is not None and env_file != _read(tree.path / settings.ENV_FILE):
            return False
        if (start := time.monotonic()) < self._next_check:
            return True
        # No file is flushed to disk before a switch, so each new process reads them all, in case of a power cut.
        if damage := tree.damage(thorough=self._tree is None):
            self._progress.warn(f"In {tree.path}, {damage}. Rebuilding it.")
            return False
        if self._tree:
            self._next_check = start + (time.monotonic() - start) * _REST_PER_CHECK
        return True

    def _rehearse(self, choice: Choice, previous: ReleaseTree | None) -> None:
        env_file = self._env_file(choice)
        with self._folder.draft() as draft:
            self._build(draft, choice, previous, env_file)

    def _build(
        self, draft: Path, choice: Choice, previous: ReleaseTree | None, env_file: bytes | None
    ) -> tuple[Contents, bool]:
        """What the draft holds, and whether it is admitted."""
        folder, contents = self._folder, choice.contents
        validate(contents, self._options.max_size)
        for old in reversed(folder.old_trees()):
            if not has_room(folder.path, contents):
                folder.discard(old, self._progress)
        if contents.kept_parts():
            contents = salvaged(contents, list(self._nearby(previous)), self._progress)
        fill(draft, contents, lambda: self._store, self._nearby(previous))
        if env_file is not None:
            write_atomically(draft / settings.ENV_FILE, env_file, mode=PRIVATE)
        working = replace(choice, contents=contents).working
        self._install(draft, working, previous)
        return contents, self._admit is None or self._admit(draft, working)

    def _nearby(self, previous: ReleaseTree | None) -> Iterator[ReleaseTree]:
        if previous:
            yield previous
        yield from filter(None, map(read_tree, self._folder.old_trees()))

    def _install(self, tree: Path, contents: Contents, previous: ReleaseTree | None, known: str | None = None) -> None:
        """Once in each process too: a new container has the old folder and none of the packages.

        `known` is the digest of the packages, where a record has it.
        """
        if not self._options.install:
            return
        packages = packages_digest(tree, contents.files) if known is None else known
        installed, before = self._installed or (None, previous.contents if previous else contents)
        if packages == installed:
            return
        from composerkit.worker.packages import install

        changed = install(tree, contents, self._options.install, self._options.pip_conf, before=before)
        self._installed = packages, contents
        if changed:
            self._progress.note(f"Installed the requirements of version {contents.version}.")
            if self._hook:
                self._hook.packages_changed()

    def _warn_of(self, config: Config, disagreements: list[str]) -> None:
        for disagreement in disagreements:
            self._progress.warn(f"{disagreement}; workers take the first one's.")
        for omission in settings.left_out(config) if self._options.env_file else ():
            self._progress.warn(omission)


def _merged(contents: Contents) -> tuple[Config, list[str]]:
    return settings.merge({owner: part.config for owner, part in contents.parts.items()})


def _settings_token(config: Config, env_file: bytes | None, previous: ReleaseTree | None) -> str:
    """Anyone may read the record, and a secret can be guessed from its hash, so this is a token, new on a change."""
    environ = settings.environ_of(config)
    if not environ:
        return ""
    if previous:
        before = _merged(previous.contents)[0]
        if settings.environ_of(before) == environ and env_file in (None, _read(previous.path / settings.ENV_FILE)):
            return previous.record.settings
    return os.urandom(6).hex()


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
