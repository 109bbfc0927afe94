"""Which releases a worker takes when it cannot take them all. An owner whose release fails waits alone."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice, pairwise

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.errors import Failure
from composerkit.core.progress import SILENT
from composerkit.core.redacting import without_credentials
from composerkit.releases.formats.state import Release, State, clean_commits
from composerkit.releases.journal import Journal
from composerkit.storage.base import StoreError
from composerkit.worker.trees.contents import Contents, kept_releases, live_releases, with_releases
from composerkit.worker.trees.record import Held
from composerkit.worker.trees.succession import next_contents

_EARLIER_RELEASES = 3  # that a worker tries of an owner of which it has nothing


class Choice(Struct, frozen=True):
    contents: Contents
    held: dict[str, Held] = {}  # by owner
    stuck: frozenset[str] = frozenset()  # owners whose files stay, although their settings or requirements now fail

    @property
    def working(self) -> Contents:
        """Less the stuck owners."""
        if not self.stuck:
            return self.contents
        parts = {owner: part for owner, part in self.contents.parts.items() if owner not in self.stuck}
        return Contents(version=self.contents.version, parts=parts)


def hold_back(
    journal: Journal, state: State, before: Contents | None, problem: Failure, rehearse: Callable[[Choice], object]
) -> Choice:
    """For a state that failed as a whole with `problem`, which is raised again if there is nothing to gain.

    `rehearse` does all that a switch would, short of switching. The culprit is found by trial, since two owners'
    requirements or file names may fail only together. The later release then waits.
    """
    live = live_releases(state)
    if isinstance(problem, StoreError) or (before and before.live_parts().keys() == live.keys() and len(live) == 1):
        raise problem
    served = {
        owner: replace(live[owner], number=part.number, manifest=part.manifest)
        for owner, part in (before.live_parts() if before else {}).items()
        # Any other part is from a history that the bucket has lost.
        if owner in live and (part.number < live[owner].number or part.manifest == live[owner].manifest)
    }
    trial = _Trial(journal, state, before, served, rehearse)
    trial.admit(served)
    trial.admit({owner: release for owner, release in live.items() if release != served.get(owner)})
    for owner in sorted(live.keys() - trial.taken.keys()):
        for release in islice(_earlier(journal, live[owner], state.owner(owner).rolled_back), _EARLIER_RELEASES):
            if owner not in trial.taken:
                trial.admit({owner: release})
    held = {
        owner: Held(release.number, trial.reasons.get((owner, release.number), str(problem)))
        for owner, release in live.items()
        if trial.taken.get(owner) != release or owner in trial.stuck
    }
    if held.keys() == live.keys() and trial.taken == served:
        raise problem
    return replace(trial.choice({}), held=held)


class _Trial:
    def __init__(
        self,
        journal: Journal,
        state: State,
        before: Contents | None,
        served: Mapping[str, Release],
        rehearse: Callable[[Choice], object],
    ) -> None:
        self._journal, self._state, self._before, self._rehearse = journal, state, before, rehearse
        self.taken, self.stuck = dict(served), set(served)  # what is served stays, whether or not it works
        self.reasons: dict[tuple[str, int], str] = {}  # by owner and release

    def choice(self, more: Mapping[str, Release]) -> Choice:
        state = with_releases(self._state, {**self.taken, **more})
        contents = next_contents(self._journal, state, self._before, SILENT)
        return Choice(contents, stuck=frozenset(self.stuck - more.keys()))

    def admit(self, releases: Mapping[str, Release]) -> None:
        """As many as will work, by halves, so that one culprit among many owners costs few trials."""
        if not releases:
            return
        try:
            self._rehearse(self.choice(releases))
        except StoreError:
            raise
        except Failure as problem:
            owners = sorted(releases, key=lambda owner: releases[owner].number)
            if middle := len(owners) // 2:
                for half in (owners[:middle], owners[middle:]):
                    self.admit({owner: releases[owner] for owner in half})
            else:
                self.reasons[owners[0], releases[owners[0]].number] = without_credentials(str(problem).strip())
        else:
            self.taken |= releases
            self.stuck -= releases.keys()


def _earlier(journal: Journal, live: Release, rolled_back: Collection[str]) -> Iterator[Release]:
    """Newest first, less those that were rolled back. Behind a rollback, only a commit shows that one was not."""
    own = [release for release in kept_releases(journal, live.number) if release.owner == live.owner]
    is_behind = False
    for later, release in pairwise(own):
        is_behind = is_behind or later.kind == "rollback"
        commits = clean_commits(release.origin)
        if later.kind != "rollback" and (not is_behind or (commits and commits[0] not in rolled_back)):
            yield release
