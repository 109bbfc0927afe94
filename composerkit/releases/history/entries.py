"""The releases that a bucket still keeps, and what each of them changed."""

import math
from bisect import bisect_left
from collections.abc import Iterable

from composerkit.core.errors import WrongUsage
from composerkit.core.threads import run_all
from composerkit.releases.formats import layout
from composerkit.releases.formats.manifest import File, Manifest, MissingManifest
from composerkit.releases.formats.state import Entry, State
from composerkit.releases.journal import Journal
from composerkit.releases.planning.plan import FileChange
from composerkit.releases.planning.undo import files_before, same_content
from composerkit.releases.view import Bucket
from composerkit.storage.base import NotFound, Stored

EVENTS = ("note", "lock", "unlock")
_READERS = 16  # each holds a whole entry for a moment


def read_entries(journal: Journal, listing: Iterable[Stored] | None = None) -> list[tuple[Stored, Entry]]:
    """Newest first, and in brief: each holds the state of its own owner alone."""

    def read(stored: Stored) -> tuple[Stored, Entry] | None:
        try:
            return stored, journal.read_brief(stored)
        except NotFound:
            return None  # cleaned away since the listing

    wanted = journal.listing() if listing is None else listing
    return [pair for pair in run_all(read, wanted, min(journal.store.workers, _READERS)) if pair]


def release_entries(entries: Iterable[Entry], state: State) -> dict[int, Entry]:
    """By release number, newest first: its commit, or its begin if it never finished. Dropped ones are left out."""
    found: dict[int, Entry] = {}
    for entry in entries:
        if entry.release and entry.release.number >= state.owner(entry.release.owner).oldest_kept:
            found.setdefault(entry.release.number, entry)
    return found


def history(journal: Journal, *, limit: int | None = None, since: int = 0) -> list[Entry]:
    """What people did, newest first and in brief: at most `limit` entries, from the one numbered `since` on."""
    state = journal.head().state
    entries: list[Entry] = []
    batch = limit and 2 * limit  # a release has two entries, unless it took long
    while True:
        listed = journal.store.list(layout.JOURNAL, limit=batch, hashes=False)
        before = entries[-1].number if entries else math.inf
        unread = [stored for stored in listed if max(since, 1) <= (layout.entry_number(stored.name) or 0) < before]
        entries += (entry for _, entry in read_entries(journal, unread))
        releases = {entry.number for entry in release_entries(entries, state).values()}
        shown = [entry for entry in entries if entry.number in releases or entry.kind in EVENTS]
        if not limit or not batch or len(shown) >= limit or len(listed) < batch:
            return shown[:limit]
        batch *= 2


def kept_release(journal: Journal, number: int, *, of: str | None = None) -> Entry:
    """Its commit, or its begin if it never finished, in brief. `of` is the owner that it must have."""
    state = journal.head().state
    if found := release_entries((entry for _, entry in _entries_of_release(journal, number)), state).get(number):
        if of not in (None, found.owner):
            raise WrongUsage(f"Release {number} belongs to {found.owner}, and this project is {of}.")
        return found
    problem = "is no longer kept" if number <= state.releases else "does not exist"
    raise WrongUsage(f"Release {number} {problem}. `composerkit history` lists the releases.")


def end_of_release(journal: Journal, number: int) -> Stored | None:
    """The entry that ended it. Where retention has dropped that, it is the next one that is kept."""
    return next((stored for stored, _ in _entries_of_release(journal, number)), None)


def _entries_of_release(journal: Journal, number: int) -> list[tuple[Stored, Entry]]:
    """Newest first. Release numbers only grow, and nothing comes between a release's entries, so a few reads do."""
    listing, found = journal.listing()[::-1], list[tuple[Stored, Entry]]()
    try:
        first = bisect_left(listing, number, key=lambda stored: journal.read_brief(stored).state.releases)
        for stored in listing[first:]:
            found.insert(0, (stored, entry := journal.read_brief(stored)))
            if entry.state.releases != number or entry.kind not in ("begin", "renew"):
                break
    except NotFound:  # cleaned away since the listing
        if journal.listing()[::-1] == listing:
            raise
        return _entries_of_release(journal, number)
    return found


def manifest_of(bucket: Bucket, entry: Entry) -> Manifest:
    """A deploy that died before its manifest was stored wrote no file, and that is no damage."""
    assert entry.release
    try:
        return bucket.manifest(entry.release.manifest)
    except MissingManifest:
        if entry.kind == "commit":
            raise
        raise WrongUsage(f"Release {entry.release.number} stopped before it changed anything.") from None


def changes_in(manifest: Manifest, previous: Manifest) -> list[FileChange]:
    """From what the release found to what it left."""
    undo = manifest.undo
    before: dict[str, File] = undo.unowned | files_before(undo, previous)
    changes = []
    for name in sorted(before.keys() | manifest.files.keys()):
        old, new = before.get(name), manifest.files.get(name)
        reason = "nobody owned it" if name in undo.unowned else None
        if name in undo.files and not same_content(old, previous.files.get(name)):  # else a copy saved from a lost pack
            reason = "it had been changed by hand" if name in previous.files else "taken over"
        if not old or not new:
            changes.append(FileChange("add" if new else "remove", name, reason))
        elif old.content != new.content:
            changes.append(FileChange("change", name, reason))
        elif old.executable != new.executable:
            changes.append(FileChange("mode", name))
        elif reason:
            changes.append(FileChange("adopt", name, reason))
    return changes
