"""What shows that a release has reached Airflow. A clean parse does not: it may be of the files that were there."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice

from composerkit.airflow.rest.parsing import ParseSnapshot
from composerkit.core.errors import Failure
from composerkit.operations.common.context import Context
from composerkit.operations.common.requirements import installed_from
from composerkit.releases.formats import layout
from composerkit.releases.formats.codec import Damaged
from composerkit.releases.formats.manifest import NOTHING, Manifest
from composerkit.releases.formats.state import Owner, Release
from composerkit.releases.packs.unpacking import read_files
from composerkit.releases.planning.undo import same_content
from composerkit.worker.trees.contents import VERSION, find_state, kept_releases, newest_in

_RELEASES_COMPARED = 10


class Arrival:
    """Of all that differs from the last release that was shown to arrive. `was` is the owner before the deploy."""

    def __init__(self, context: Context, release: Release, was: Owner) -> None:
        self._context, self._bucket, self._release, self._was = context, context.bucket, release, was
        self._file_by_file = not context.platform.pulls_releases
        self._in_bundle: dict[str, int | None] = {}

    def bundled(self, seen: ParseSnapshot) -> dict[str, int | None]:
        """By each version of the DAG bundle, this owner's release in it. A worker may hold back one owner alone."""
        for version in {dag.bundle_version or "" for dag in seen.dags.values()} - self._in_bundle.keys():
            if VERSION.fullmatch(version):
                self._in_bundle[version] = self._release_in(version)
        return dict(self._in_bundle)

    def evidence(self, seen: ParseSnapshot, new_code: Collection[str]) -> tuple[str | None, list[str]]:
        """What proves the arrival; or None, and what nothing shows. `new_code` are files that Airflow shows as ours."""
        if self._context.platform.is_local:
            return "platform", []
        names = self._changed()
        shown = self._told_apart(names.intersection(new_code))
        if self._file_by_file:  # Composer, whose API has confirmed the settings
            gone = {dag.file for dag in self._base.dags.values()} - self._manifest.files.keys()
            names -= gone - {dag.file for dag in seen.dags.values()}
            if self._context.platform.installs_packages:
                names.discard(layout.requirements_name(self._release.owner))
            lacking = sorted(names - shown)
            return None if lacking else "source" if shown else "platform", lacking

        # Workers switch whole releases, so one file speaks for the rest, but not for what takes a restart.
        bundled = self.bundled(seen)
        own = [dag for dag in seen.dags.values() if dag.file in self._manifest.files] or seen.dags.values()
        in_bundle = {bundled.get(dag.bundle_version or "") for dag in own}
        proof = "bundle" if self._release.number in in_bundle else "source" if shown or not names else None
        covered = ("dags/",) if bundled else ("dags/", layout.DATA)
        lacking = sorted({*self._packages, *(name for name in names if not (proof and name.startswith(covered)))})
        settings = sorted({name for old in self._earlier for name in old.config.changes_to(self._manifest.config)})
        return None if settings or lacking else proof, [*settings, *lacking]

    def serving(self, seen: ParseSnapshot, code: Mapping[str, str]) -> int | None:
        """The owner's release that Airflow shows: by the bundle, or else the newest that has the `code` of files."""
        bundled = self.bundled(seen)
        if numbers := [number for dag in seen.dags.values() if (number := bundled.get(dag.bundle_version or ""))]:
            return min(numbers)
        releases = kept_releases(self._bucket.journal, self._release.number) if code else []
        for release in islice((each for each in releases if each.owner == self._release.owner), _RELEASES_COMPARED):
            theirs = self._code_in(self._bucket.manifest(release.manifest), code)
            if all(name in theirs and same_code(theirs[name], text) for name, text in code.items()):
                return release.number
        return None

    @cached_property
    def _manifest(self) -> Manifest:
        return self._bucket.manifest(self._release.manifest)

    @cached_property
    def _base(self) -> Manifest:
        was = self._was
        # Composer goes on copying by itself, so what a deploy could not see there is not held against the next.
        name = was.live.manifest if self._file_by_file and was.live and was.is_confirmed else was.proven
        with suppress(Damaged):  # retention has dropped it
            return self._bucket.manifest(name) if name else NOTHING
        return NOTHING

    @cached_property
    def _earlier(self) -> list[Manifest]:
        """What Airflow may still have. A worker may also have stopped at the release before this one."""
        if self._was.is_proven and self._was.live == self._release:
            return []
        return [self._base, self._bucket.manifest_before(self._manifest)]

    @cached_property
    def _packages(self) -> list[str]:
        """The changed files that workers install from, wherever they lie."""
        return installed_from(self._bucket.store, self._release.owner, self._manifest.files, self._changed())

    def _changed(self) -> set[str]:
        now, others = self._manifest.files, [old.files for old in self._earlier]
        return {
            name for old in others for name in old.keys() | now.keys() if not same_content(old.get(name), now.get(name))
        }

    def _told_apart(self, names: set[str]) -> set[str]:
        """Those whose code Airflow would not show just the same if nothing had arrived."""
        ours, old = self._code_in(self._manifest, names), self._code_in(self._base, names)
        return {name for name in ours if name not in old or not same_code(old[name], ours[name])}

    def _code_in(self, manifest: Manifest, names: Collection[str]) -> dict[str, str]:
        files = {name: manifest.files[name] for name in names if name in manifest.files}
        with suppress(Damaged):
            return {name: data.decode(errors="replace") for name, data in read_files(self._bucket.store, files).items()}
        return {}

    def _release_in(self, version: str) -> int | None:
        if newest_in(version) == self._release.number:
            return self._release.number
        try:
            live = find_state(self._bucket.journal, version).owner(self._release.owner).live
        except Failure:
            return None
        return live.number if live else 0


def same_code(one: str, other: str) -> bool:
    """Airflow reads a file as text, which may change line ends, a byte-order mark and other scripts."""

    def letters(text: str) -> bytes:
        return b"\n".join(text.encode("ascii", errors="ignore").splitlines()).strip()

    return letters(one) == letters(other)
