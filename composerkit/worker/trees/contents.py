"""One combination of owners' releases, and the short version that is enough to find it again.

A version is the newest release's number and a digest of all the manifests' names. Only a commit changes the
combination, and a release's commit entry holds the whole state and lasts as long as the release does.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import combinations, islice, product

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.errors import Failure
from composerkit.core.threads import run_all
from composerkit.releases.formats.manifest import Config, File, read_manifest
from composerkit.releases.formats.state import Release, State
from composerkit.releases.journal import Journal
from composerkit.storage.base import NotFound, Store
from composerkit.worker.trees.record import FORMAT

VERSION = re.compile(r"([0-9]{1,18})-[0-9a-f]{12}")
_MOST_COMBINATIONS = 20_000


class OwnerRelease(Struct, frozen=True):
    """One owner's release."""

    number: int
    manifest: str
    files: dict[str, File]
    config: Config = Config()
    previous: str | None = None  # the manifest that it followed
    kept: bool = False  # it is from a history that the bucket has lost, and no part of the version's name


class Contents(Struct, frozen=True, kw_only=True, dict=True):
    format: int = FORMAT
    version: str
    parts: dict[str, OwnerRelease]  # by owner

    @cached_property
    def files(self) -> dict[str, File]:
        """Of a shared path, the newest release's file, as in the bucket."""
        files: dict[str, File] = {}
        for part in sorted(self.parts.values(), key=lambda part: (not part.kept, part.number)):
            files |= part.files
        return files

    def live_parts(self) -> dict[str, OwnerRelease]:
        return {owner: part for owner, part in self.parts.items() if not part.kept}

    def kept_parts(self) -> dict[str, OwnerRelease]:
        return {owner: part for owner, part in self.parts.items() if part.kept}


def digest(values: Mapping[str, object]) -> str:
    """Empty for no values."""
    return hashlib.sha256(msgspec.json.encode(sorted(values.items()))).hexdigest()[:12] if values else ""


def version_of(state: State) -> str:
    manifests = {owner: release.manifest for owner, release in live_releases(state).items()}
    return f"{state.newest_live}-{digest(manifests) or '0' * 12}"


def newest_in(version: str) -> int:
    if not (found := VERSION.fullmatch(version)):
        raise Failure(f"{version!r} is not the version of a composerkit release. Start a new run of the DAG.")
    return int(found[1])


def fetch_contents(store: Store, state: State, known: Contents | None = None) -> Contents:
    """Reads only the manifests that `known` lacks."""
    have = {part.manifest: part for part in known.live_parts().values()} if known else {}

    def part(release: Release) -> OwnerRelease:
        if release.manifest in have:
            return have[release.manifest]
        manifest = read_manifest(store, release.manifest)
        return OwnerRelease(release.number, release.manifest, manifest.files, manifest.config, manifest.undo.previous)

    live = live_releases(state)
    parts = run_all(part, live.values(), store.workers)
    return Contents(version=version_of(state), parts=dict(zip(live, parts, strict=True)))


def find_state(journal: Journal, version: str) -> State:
    newest = newest_in(version)
    state = journal.head().state if newest else State()
    if version_of(state) != version:
        state = state_after(journal, newest)
    if version_of(state) != version:
        mixed = islice(_with_owners_held(journal, state, newest), _MOST_COMBINATIONS)
        state = next((each for each in mixed if version_of(each) == version), state)
    if version_of(state) != version:
        raise Failure(
            f"{journal.store.url} does not keep version {version}. "
            "Run the DAG on its latest version, or raise `retention` so that releases last longer."
        )
    return state


def _with_owners_held(journal: Journal, state: State, newest: int) -> Iterator[State]:
    """What a worker may have served in place of `state`, with the fewest owners held back first."""
    live, releases = live_releases(state), kept_releases(journal, newest)
    earlier = {
        owner: [*(each for each in releases if each.owner == owner and each.number < release.number), None]
        for owner, release in live.items()
    }
    for count in range(1, len(live) + 1):
        for held in combinations(live, count):
            for instead in product(*(earlier[owner] for owner in held)):
                yield with_releases(state, {**live, **dict(zip(held, instead, strict=True))})


def kept_releases(journal: Journal, newest: int) -> list[Release]:
    """Every owner's finished releases up to that number, newest first."""
    from composerkit.releases.history import entries  # not on the path of a poll that succeeds

    commits = (entry for _, entry in entries.read_entries(journal) if entry.kind == "commit")
    kept = entries.release_entries(commits, journal.head().state).values()
    return [entry.release for entry in kept if entry.release and entry.release.number <= newest]


def with_releases(state: State, live: Mapping[str, Release | None]) -> State:
    return replace(state, owners={name: replace(owner, live=live.get(name)) for name, owner in state.owners.items()})


def state_after(journal: Journal, release: int) -> State:
    from composerkit.releases.history.entries import end_of_release

    if stored := end_of_release(journal, release):
        with suppress(NotFound):  # retention has just dropped it
            return journal.read(stored).state
    return State()


def live_releases(state: State) -> dict[str, Release]:
    return {name: owner.live for name, owner in sorted(state.owners.items()) if owner.live}


EMPTY = version_of(State())
