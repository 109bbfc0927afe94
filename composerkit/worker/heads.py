"""Following the journal cheaply. A listing costs twelve times a read, and asking for a missing object is free."""

from composerkit.releases.formats import layout
from composerkit.releases.journal import Head, Journal
from composerkit.storage.address import folder_of
from composerkit.storage.base import NotFound, Stored

POLLS_PER_CHECK = 12  # that the known head is still there, since a history may be wiped and begin again at 1
POLLS_PER_LISTING = 100
LONGEST_UNLISTED = 600  # seconds; cleaning may remove the next entry after an hour


class HeadFollower:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._head: Head | None = None
        self._polls = 0

    def head(self, *, afresh: bool = False) -> Head:
        """One request while nothing has changed."""
        known, self._head = self._head, None  # after a failure, the next poll lists
        self._polls += 1
        if afresh or known is None or not self._stands(known):
            known, self._polls = self._journal.head(), 0
        self._head = known
        return known

    def _stands(self, head: Head) -> bool:
        is_folder = folder_of(self._journal.store.url)  # a listing costs nothing there
        if is_folder or self._polls >= POLLS_PER_LISTING or head.seen.age() > LONGEST_UNLISTED:
            return False
        checks = head.number > 0 and self._polls % POLLS_PER_CHECK == 0
        name = layout.entry_name(head.number if checks else head.number + 1)
        try:
            entry = self._journal.read(Stored(name, "", 0, None, None))
        except NotFound:
            return not checks
        return checks and entry.state == head.state
