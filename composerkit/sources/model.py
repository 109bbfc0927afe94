"""What a project maps into a bucket, and the files that this selects."""

from os.path import basename
from posixpath import normpath
from typing import Annotated, Literal

from msgspec import Struct, field

from composerkit.core.data.names import is_under
from composerkit.core.findings import Finding, Location


class Source(Struct, frozen=True, kw_only=True):
    """An entry of a definition's `sources`. The described fields are its keys."""

    path: Annotated[str, "A folder or a file, relative to the project's root."] = field(name="from")
    to: Annotated[
        str,
        "Where it goes in the bucket. This is `dags`, `plugins`, `data`, or a path below one of them. A single file "
        "keeps its name if `to` is one of those three or ends in `/`.",
    ]
    include: Annotated[
        tuple[str, ...],
        "If you give these patterns, only the files that match are deployed. They use gitignore syntax, relative to "
        "`from`.",
    ] = ()
    exclude: Annotated[
        tuple[str, ...], "Patterns for the files and folders to leave out. They win over `include`."
    ] = ()
    built: Annotated[
        tuple[str, ...], "Patterns for files that git ignores and that must be deployed all the same."
    ] = ()
    location: Location = Location("environments/base.yaml")

    @property
    def file_object(self) -> str:
        """The object's name, where `from` is a single file."""
        to = self.to.strip("/")
        return f"{to}/{basename(self.path)}" if self.to.endswith("/") or "/" not in to else to

    def path_of(self, name: str) -> str | None:
        """Where in the project an object would come from, if it lies under `to`."""
        to = self.to.strip("/")
        return normpath(self.path + name.removeprefix(to)) if is_under(name, to) else None


DEFAULT_SOURCES = tuple(Source(path=folder, to=folder) for folder in ("dags", "plugins"))


class Content(Struct, frozen=True, array_like=True, gc=False):
    """SHA-256 names the bytes. MD5 and CRC32C, in base64, are what a bucket's listing can be compared with."""

    sha256: str
    md5: str
    crc32c: str
    size: int

    @property
    def checksums(self) -> tuple[str, str]:
        return self.md5, self.crc32c


class SourceFile(Struct, frozen=True, gc=False):
    path: str  # on this machine
    relative: str  # to the project, with forward slashes
    content: Content
    executable: bool
    data: bytes | None  # the very bytes that were hashed, for small files while a memory budget lasts
    built: bool = False  # git ignores it, and it ships all the same
    blob: str | None = None  # git's SHA-1 of a small file past that budget, which saves reading it again

    def read(self) -> bytes:
        if self.data is not None:
            return self.data
        with open(self.path, "rb") as stream:
            return stream.read()


LeftOutReason = Literal["ignored", "secret", "credentials", "link", "packages"]


class LeftOut(Struct, frozen=True, gc=False):
    """A file that its source selects, and that is left out by default. A folder's `path` and `name` end in a slash."""

    path: str  # relative to the project, and fit to print
    name: str  # the object that it would have been
    reason: LeftOutReason


class Tree(Struct, frozen=True):
    files: dict[str, SourceFile]  # by object name
    findings: list[Finding]
    left_out: tuple[LeftOut, ...] = ()  # without caches and the like


class Checkout(Struct, frozen=True, kw_only=True):
    """What git says of the project."""

    commit: str
    branch: str | None
    subject: str
    remote: str | None  # host/path, the same for SSH and HTTPS, with no credential
    author: str | None  # the configured user, not the commit's
    ancestors: tuple[str, ...] = ()  # the nearest few commits before this one, newest first
    time: int | None = None  # of the commit, in seconds since 1970
    keeps_modes: bool = True  # the executable bits on this disk are git's
