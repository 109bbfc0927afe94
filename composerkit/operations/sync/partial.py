"""Ship some files of the project over the live release, and leave the rest of it as it is."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from composerkit.core.data.names import is_under
from composerkit.core.errors import WrongUsage
from composerkit.core.findings import Finding
from composerkit.core.wording import some
from composerkit.definitions.requirements.paths import lost_paths
from composerkit.operations.common.context import Context
from composerkit.operations.common.guards import refusal
from composerkit.operations.common.publish import ReleasePlan
from composerkit.operations.sync.operation import Sync
from composerkit.releases.drift import drift_of
from composerkit.releases.formats.layout import requirements_name
from composerkit.releases.formats.manifest import File
from composerkit.releases.formats.state import State
from composerkit.releases.packs.spool import Spool
from composerkit.releases.packs.unpacking import read_files, unpack_into
from composerkit.releases.planning.plan import WantedFiles
from composerkit.releases.view import BucketView
from composerkit.storage.base import NotFound


class PartialSync(Sync):
    """A live file under one of the paths goes if the project no longer has it."""

    def __init__(self, context: Context, paths: Sequence[Path]) -> None:
        # Being behind a colleague is no harm here, since only the named files are written.
        super().__init__(context.with_waivers(context.waivers.adding("--allow-older")))
        self._paths = [Path(os.path.relpath(path, context.env.root)).as_posix() for path in paths]
        self._live: set[str] = set()

    def names(self) -> Iterable[str]:
        return self._live.union(self.files)

    def wanted(self, view: BucketView) -> WantedFiles:
        env = self.context.env
        live = view.live(env.owner)
        if self.context.is_protected(view.state):
            raise refusal("partial-protected", f"{env.name} is protected, so it takes only a whole commit.")
        if not live.files:
            raise refusal("partial-base", f"{env.owner} has no live release in {env.name}. Sync everything first.")
        self._live = set(live.files)
        named: set[str] = set()
        for path in self._paths:
            if not (found := self._shipped_from(path) | self._gone_from(path)):
                raise WrongUsage(f"the sources of {env.name} ship no file at {path}, and none is live from there.")
            named |= found
        # A running deploy looks like drift, and so may a listing that is older than the journal. Both are seen anew.
        drifted = [drift.name for drift in drift_of(view, env.owner) if drift.name not in named]
        if drifted and view.ordered and not view.state.running:
            raise refusal(
                "partial-base",
                f"{some(drifted)} differs from the live release, and a release would overwrite it. "
                "Name it too, or sync everything.",
            )
        everything = super().wanted(view)
        files = {name: file for name, file in live.files.items() if name not in named}
        files |= {name: file for name, file in everything.files.items() if name in named}
        self._require_named_files(view, files, named)
        return replace(
            everything,
            files=files,
            dags={key: dag for key, dag in live.dags.items() if dag.file not in named}
            | {key: dag for key, dag in everything.dags.items() if dag.file in named},
            config=live.config,
            origin=everything.origin and replace(everything.origin, dirty=True),
            prefixes=(),
            partial=True,
        )

    def _require_named_files(self, view: BucketView, files: dict[str, File], named: set[str]) -> None:
        """The requirements may name a file by its path, and only one of the two may be among the paths."""
        name, everything = requirements_name(self.context.env.owner), self._live.union(self.files)
        if name not in files or everything == files.keys():
            return
        if name in named:
            text = self.files[name].read()
        elif not view.is_lost(files[name]):
            text = read_files(self.bucket.store, {name: files[name]})[name]
        else:
            try:
                text = self.bucket.store.read_bytes(name)
            except NotFound:
                return  # it is refused as drift
        if lost := lost_paths(text, everything, files):
            message = f"the requirements would name {some(lost)}, which the release would lack. Sync the two together."
            raise refusal("partial-base", message)

    def _shipped_from(self, path: str) -> set[str]:
        return {name for name, file in self.files.items() if _is_at(file.relative, path)}

    def _gone_from(self, path: str) -> set[str]:
        """Where sources nest, a live file counts as the innermost one's."""
        sources = sorted(self.context.env.sources, key=lambda source: -len(source.to.strip("/")))
        folders = [source for source in sources if (self.context.env.root / source.path).is_dir()]
        places = {
            name: filter(None, (each.path_of(name) for each in folders)) for name in self._live - self.files.keys()
        }
        return {name for name, found in places.items() if (was := next(found, None)) and _is_at(was, path)}

    def _syntax_findings(self, names: list[str]) -> list[Finding]:
        named = {name for path in self._paths for name in self._shipped_from(path)}
        return super()._syntax_findings([name for name in names if name in named])

    def _supply(self, files: dict[str, File], spool: Spool) -> None:
        kept = {name: file for name, file in files.items() if file.place}
        unpack_into(self.bucket.store, kept.values(), spool)
        super()._supply({name: file for name, file in files.items() if name not in kept}, spool)

    def _noted(self, plan: ReleasePlan) -> State:
        return plan.view.state  # with no file to change, the live files stay those of their own commit


def _is_at(file: str, path: str) -> bool:
    return path == "." or is_under(file, path)
