"""Buckets: Cloud Storage, a local folder, or whatever else fsspec reaches."""

from composerkit.core.waiting import SYSTEM_CLOCK, Clock
from composerkit.storage.address import folder_of
from composerkit.storage.base import Store

__all__ = ["Store", "open_store"]


def open_store(url: str, *, create: bool = False, clock: Clock = SYSTEM_CLOCK) -> Store:
    """Returns at once; a bucket that cannot be used says so at the first call.

    `create` lets a local folder be made by the first write, and read as empty until then.
    """
    if url.startswith("gs://"):
        from composerkit.storage.gcs.store import GcsStore

        return GcsStore(url, clock)
    if folder_of(url) is None:
        from composerkit.storage.filesystem import FilesystemStore

        return FilesystemStore(url)
    from composerkit.storage.folder import FolderStore

    return FolderStore(url, create=create)
