"""What the journal says: each entry carries the bucket's whole small state."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

from msgspec import Struct, field
from msgspec.structs import replace

ReleaseKind = Literal["sync", "rollback", "promote"]
EntryKind = Literal["begin", "renew", "commit", "abort", "note", "lock", "unlock", "settings", "clean"]

NONE_CONFIRMED = 0  # releases count from 1. Unlike None, it says that a deploy has tried
NOT_PROVEN = "parsed with no new error; arrival not proven"


def now() -> datetime:
    """For people to read. No decision rests on this machine's clock."""
    return datetime.now(UTC).replace(microsecond=0)


class Actor(Struct, frozen=True):
    who: str
    pipeline: str | None = None

    def __str__(self) -> str:
        return f"{self.who} ({self.pipeline})" if self.pipeline else self.who


class Origin(Struct, frozen=True, kw_only=True):
    """The commit that files came from."""

    commit: str
    branch: str | None = None
    subject: str = ""
    dirty: bool = False
    ancestors: tuple[str, ...] = ()  # abbreviated; they order two commits for a clone that has only one of them
    time: int | None = None  # of the commit, in seconds since 1970

    def is_named(self, sha: str) -> bool:
        return self.commit.startswith(sha.lower())

    def descends_from(self, commit: str) -> bool:
        return commit.startswith(self.ancestors)

    def contains(self, commit: str) -> bool:
        return self.commit == commit or self.descends_from(commit)

    def __str__(self) -> str:
        return f"{self.commit[:8]}+changes" if self.dirty else self.commit[:8]


def clean_commits(*origins: Origin | None) -> tuple[str, ...]:
    """With uncommitted changes, it was not the commit that ran."""
    return tuple(origin.commit for origin in origins if origin and not origin.dirty)


class Release(Struct, frozen=True, kw_only=True):
    number: int
    owner: str
    kind: ReleaseKind
    time: datetime
    actor: Actor
    origin: Origin | None
    source: str | None  # for people: what a rollback or a promotion took its files from
    manifest: str
    added: int
    changed: int
    removed: int
    by_deploy: bool = False  # made by `deploy`, its automatic rollback too
    partial: bool = False  # as its manifest says


class UndoStep(Struct, frozen=True):
    """A release whose manifest says how to undo it."""

    number: int
    manifest: str
    commit: str | None = None  # that it deployed


class Owner(Struct, frozen=True, kw_only=True):
    remote: str | None = None
    live: Release | None = None
    origin: Origin | None = None  # the live commit; it moves on past the release's own when no file changes
    last_origin: Origin | None = None  # the live commit before a rollback to files that have none
    ran: tuple[str, ...] = ()  # every commit that the live files were deployed from; a rollback bars them all
    ran_before: tuple[str, ...] = ()  # the same for the files before, since cleaning may drop their notes
    shared: tuple[str, ...] | None = None  # objects that another owner held too at its last deploys; None if not known
    unfinished: tuple[Release, ...] = ()  # begun since `live`, oldest first
    undoable: UndoStep | None = None
    undid: str | None = None  # if the live release is a rollback, the commit of the deploy that was last before it
    confirmed: int | None = None  # the last release that a deploy saw Airflow parse, or NONE_CONFIRMED
    proven: str | None = None  # the manifest of the last release that a deploy also showed to have arrived
    proof: str | None = None  # what showed that of the confirmed release
    broke: tuple[int, ...] = ()  # the kept releases that a deploy saw break in Airflow
    accepted_errors: tuple[str, ...] = ()  # its files that already failed to import then
    rolled_back: tuple[str, ...] = ()
    oldest_kept: int = 0
    since_cleaning: int = 0
    cleaned: datetime | None = None
    look_again: bool = False  # the last cleaning left releases that time alone will drop, or may have died halfway
    settings: tuple[str, ...] = ()  # the environment's settings that it owns: names, never values
    settings_origin: Origin | None = None  # the commit that they were last applied from

    @property
    def is_confirmed(self) -> bool:
        """Whether a deploy has seen Airflow parse the live release, under the settings of now."""
        return self.live is not None and self.live.number == self.confirmed

    @property
    def is_proven(self) -> bool:
        return self.is_confirmed and self.proof is not None

    @property
    def guarded_origin(self) -> Origin | None:
        """The commit that the guards compare a new one with."""
        return self.origin or self.last_origin

    @property
    def unfinished_deploys(self) -> list[Release]:
        """Less the rollbacks, which are finished rather than undone."""
        return [release for release in self.unfinished if release.kind != "rollback"]

    @property
    def commit_to_undo(self) -> str | None:
        """That of the deploy which a rollback would undo. The live commit may be a later one that changed no file."""
        broken = self.unfinished_deploys
        if not broken and self.undoable and self.undoable.commit:
            return self.undoable.commit
        last = broken[-1] if broken else self.live
        return last.origin.commit if last and last.origin else None


class Lock(Struct, frozen=True):
    actor: Actor
    since: datetime
    message: str


class State(Struct, frozen=True, kw_only=True):
    releases: int = 0  # the last number given out
    protected: bool = False
    lock: Lock | None = None
    deploying: str | None = None  # the owner whose last unfinished release holds the lease
    owners: dict[str, Owner] = {}
    purging: dict[str, tuple[str, ...]] = {}  # by owner, the paths of a purge that has begun and not ended
    purges: int = 0  # counts the times that manifests were rewritten, so that readers forget theirs
    retired: tuple[str, ...] = ()  # so that --retire can be repeated, and workers drop an owner from a lost history
    began_with_files: bool = False  # the first release found some, so there may have been a history before this one

    @property
    def newest_live(self) -> int:
        """The highest number among the owners' live releases, or 0."""
        return max((owner.live.number for owner in self.owners.values() if owner.live), default=0)

    def owner(self, name: str) -> Owner:
        return self.owners.get(name) or Owner()

    def with_owner(self, name: str, **changes: Any) -> Self:
        return replace(self, owners={**self.owners, name: replace(self.owner(name), **changes)})

    @property
    def running(self) -> Release | None:
        return self.owners[self.deploying].unfinished[-1] if self.deploying else None


class Entry(Struct, frozen=True, kw_only=True):
    format: int
    number: int
    token: str  # makes each writer's bytes its own, so that a lost reply is told from a lost race
    kind: EntryKind
    time: datetime
    actor: Actor
    state: State = field(default_factory=State)
    owner: str | None = None
    message: str | None = None
    release: Release | None = None
    needs: tuple[str, ...] = ()  # the manifests and packs without which `release` could not be restored or undone
    purged: tuple[str, ...] = ()  # the paths, on the note that ends a purge

    def brief(self) -> Self:
        """Without the other owners' state, which is most of an entry in a shared bucket."""
        owners = {name: owner for name, owner in self.state.owners.items() if name == self.owner}
        return replace(self, state=State(releases=self.state.releases, owners=owners))
