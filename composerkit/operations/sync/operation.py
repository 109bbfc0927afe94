"""Make the bucket match the sources, as one release."""

import os
import shutil
import weakref
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from typing import IO

from msgspec import Struct
from msgspec.structs import replace

from composerkit.checks.definitions import silenced
from composerkit.checks.definitions.ignored_values import requirements_to_ship
from composerkit.core.data.names import is_under
from composerkit.core.errors import Refusal, refuse_errors
from composerkit.core.findings import Finding, error
from composerkit.core.threads import background
from composerkit.definitions.model import Environment
from composerkit.definitions.reading.nodes import relative_name
from composerkit.operations.common.context import Context
from composerkit.operations.common.provenance import Provenance, is_definition, read_commit
from composerkit.operations.common.publish import Publish, ReleasePlan
from composerkit.platforms import kind_of
from composerkit.releases.formats import layout
from composerkit.releases.formats.manifest import Config, Dag, File, Manifest
from composerkit.releases.packs.spool import Spool
from composerkit.releases.planning.plan import WantedFiles
from composerkit.releases.view import BucketView, matches
from composerkit.sources.content import held_file
from composerkit.sources.git.commit import Difference, is_on_disk
from composerkit.sources.model import Checkout, SourceFile, Tree
from composerkit.storage.base import Changed, Stored

ASSETS, DAG_FILES = 0, 1  # the waves in which files are written


def worker_config(env: Environment) -> Config:
    """Composer's workers get theirs from the service, so nothing is stored for them."""
    return Config(env.overrides, env.env, env.variables) if kind_of(env).pulls_releases else Config()


class _Scan(Struct):
    files: dict[str, SourceFile]
    findings: list[Finding]
    provenance: Provenance
    syntax: dict[tuple[str, ...], Future[list[Finding]]] = {}  # by the names that are checked
    dag_files: set[str] | None = None


class Sync(Publish):
    """The project's files as a release. Refuses a definition or a tree with errors."""

    _scanned: _Scan | None = None
    _stale = False  # a file has changed since the scan

    @property
    def files(self) -> dict[str, SourceFile]:
        return self._scan().files

    @property
    def checkout(self) -> Checkout | None:
        return self._scan().provenance.checkout

    def names(self) -> Iterable[str]:
        return self.files

    def plan(self) -> ReleasePlan:
        if self._stale:
            self.settings.require_unchanged()
            self.context.forget_tree()
            self._scanned, self._stale = None, False
        self.bucket.watch_packs(self.context.env.owner)
        if not self._scanned:
            self._scan(look_ahead=True)
            if objects := self.bucket.listed_ahead():
                self.work_ahead(self._to_write(objects))
        return super().plan()

    def work_ahead(self, likely: tuple[str, ...]) -> None:
        """Starts on what a plan needs if it writes these files, while the bucket has yet to answer."""
        if likely:
            self._dag_files()
            self._check_syntax(likely)

    def hold(self) -> None:
        """Copies aside the files that are not in memory, so that what is checked and confirmed is what ships."""
        import tempfile

        folder = tempfile.mkdtemp(prefix="composerkit-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        for number, (name, file) in enumerate(self.files.items()):
            if file.data is None:
                self.files[name] = replace(file, path=shutil.copyfile(file.path, os.path.join(folder, str(number))))
                if not is_on_disk(self.files[name]):
                    raise Refusal(f"{file.relative} changed while it was read. Run this again.")

    def wanted(self, view: BucketView) -> WantedFiles:
        env, scan = self.context.env, self._scan()
        live = view.live(env.owner)
        syntax = self._check_syntax(self._to_write(view.objects))
        waves, dags = self._inspect(live)
        return WantedFiles(
            kind="sync",
            files={
                name: File(file.content, _executable(file, live.files.get(name)), waves.get(name, ASSETS))
                for name, file in scan.files.items()
            },
            supply=self._supply,
            dags=dags,
            config=worker_config(env),
            origin=scan.provenance.origin,
            difference=scan.provenance.difference,
            findings=(*scan.findings, *syntax.result()),
            prefixes=mapped_prefixes(env),
            left_out=self.context.tree.left_out,
        )

    def _scan(self, *, look_ahead: bool = False) -> _Scan:
        if self._scanned:
            return self._scanned
        context, env, settings = self.context, self.context.env, self.settings
        commit = background(read_commit, env)
        if look_ahead:
            self.bucket.look_ahead(context.selection.names)  # the bucket answers while the files are hashed
        tree = context.tree
        findings = refuse_errors(
            [*release_findings(context), *_bucket_among_sources(env, tree), *silenced(env, tree.findings)]
        )
        files = with_requirements(env, tree)
        checkout, committed = commit.result()
        found = Difference() if committed is None else settings.compare(committed, applied=False, files=tree.files)
        if committed is not None and env.generate and (env.protected or not env.has_scratch_bucket):
            from composerkit.operations.generate.uncommitted import compare_generated

            if compare_generated(env, committed, found):  # then any key of the definition may have a say
                found.changed.update(settings.compare(committed, applied=True).changed & settings.definitions)
        self._scanned = _Scan(files, findings, Provenance(checkout, found))
        return self._scanned

    def _to_write(self, objects: Mapping[str, Stored]) -> tuple[str, ...]:
        return tuple(name for name, file in self.files.items() if not matches(objects.get(name), file.content))

    def _check_syntax(self, names: tuple[str, ...]) -> Future[list[Finding]]:
        checks = self._scan().syntax
        if names not in checks:
            checks[names] = background(self._syntax_findings, list(names))
        return checks[names]

    def _dag_files(self) -> set[str]:
        from composerkit.checks.dags.discovery import loaded_files

        scan = self._scan()
        if scan.dag_files is None:
            scan.dag_files = {name for name in loaded_files(scan.files, self.context.env) if name.startswith("dags/")}
        return scan.dag_files

    def _syntax_findings(self, names: list[str]) -> list[Finding]:
        if not names or self.context.waivers.waives("--skip-syntax-check"):
            return []
        from composerkit.checks.dags.syntax import syntax_findings

        return silenced(self.context.env, syntax_findings(self.files, names, self.context.env))

    def _inspect(self, live: Manifest) -> tuple[dict[str, int], dict[str, Dag]]:
        """Which files are DAG files, and which DAGs they hold. What the live release knows is not worked out again."""
        files = self.files
        same = {name for name, old in live.files.items() if (new := files.get(name)) and new.content == old.content}
        if len(same) == len(files) == len(live.files):
            return {name: file.wave for name, file in live.files.items()}, live.dags

        from composerkit.checks.dags.inventory import static_dags

        loaded = self._dag_files()
        waves = dict.fromkeys(loaded, DAG_FILES)
        known = {name for name in same & loaded if live.files[name].wave == DAG_FILES}
        kept = {key: dag for key, dag in live.dags.items() if dag.file in (loaded if dag.generated else known)}
        return waves, kept | static_dags(self.files, loaded - known, self.context.env)

    def _supply(self, files: dict[str, File], spool: Spool) -> None:
        for name, wanted in files.items():
            file = self.files[name]
            if file.data is not None:
                spool.keep(file.content, file.data)
            elif wanted.content not in spool:
                spool.add_verified(file.content, partial(self._copy, file))

    def _copy(self, file: SourceFile, target: IO[bytes]) -> None:
        if not is_on_disk(file, target.write):
            self._stale = True
            raise Changed(f"{file.relative} changed while it was read.")


def with_requirements(env: Environment, tree: Tree) -> dict[str, SourceFile]:
    """All the files of a release."""
    files = dict(tree.files)
    if env.requirements and (data := requirements_to_ship(env)) is not None:
        relative = relative_name(env.requirements, env.root)
        files[layout.requirements_name(env.owner)] = held_file(relative, data, env.requirements)
    return files


def mapped_prefixes(env: Environment) -> tuple[str, ...]:
    return tuple(f"{source.to}/" for source in env.sources)


def release_findings(context: Context) -> list[Finding]:
    """A secret in a definition is in git already. One in a dotenv or Variables file would leak with the release."""
    env = context.env
    shared = env.bucket_is_url and context.platform.pulls_releases
    return [
        replace(found, severity="error", message=f"{found.message} A release would store it in the bucket.")
        if shared and found.rule == "secret-in-clear" and not is_definition(env, found.location.file)
        else found
        for found in context.definition_findings
    ]


def _bucket_among_sources(env: Environment, tree: Tree) -> Iterator[Finding]:
    if not env.bucket_folder:
        return
    bucket = relative_name(env.bucket_folder, env.root)
    if bucket == "." or any(is_under(file.relative, bucket) for file in tree.files.values()):
        message = "This folder holds files of the sources. Put the bucket elsewhere, such as under `.composerkit/`."
        yield error("bucket-in-sources", message, env.where("bucket"))


def _executable(file: SourceFile, old: File | None) -> bool:
    """Windows has no such bit, so a sync from there leaves it as it is."""
    return old.executable if old and os.name == "nt" else file.executable
