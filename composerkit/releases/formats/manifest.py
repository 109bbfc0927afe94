"""A manifest: everything that one release of one owner consists of, and how to undo it."""

from collections.abc import Collection, Iterator, Mapping
from typing import Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.data import versioned
from composerkit.core.data.settings import assignments
from composerkit.releases.formats import codec
from composerkit.releases.formats.layout import PLAIN_PACK
from composerkit.releases.formats.state import Origin, UndoStep
from composerkit.sources.model import Content
from composerkit.storage.base import NotFound, Store

REPAIR_ADVICE = "Its owner can store the release again with `composerkit sync ENV --repair`."
FORMAT = 1
FORMAT_WITH_PLAIN_PACKS = 2  # only a manifest that names one has it, so that older readers take all the others


class MissingManifest(codec.Damaged):
    pass


class Place(Struct, frozen=True, array_like=True, gc=False):
    """Where a file's bytes are kept: a range of one of the owner's packs."""

    pack: str
    start: int
    end: int

    @property
    def plain(self) -> bool:
        """Whether the pack is the file itself, so that the bucket can copy one to the other."""
        return self.pack.endswith(PLAIN_PACK)


class File(Struct, frozen=True, array_like=True, gc=False):
    content: Content
    executable: bool = False
    wave: int = 0  # lower waves are written first: modules and assets before the DAG files that use them
    place: Place | None = None  # None until the bytes are packed


class Dag(Struct, frozen=True, omit_defaults=True):
    """What a plan tells of a DAG. Values are text for people, and None where they are not known."""

    file: str  # object name
    schedule: str | None = None
    start_date: str | None = None
    catchup: bool | None = None
    generated: bool = False  # only an import shows its id


class Config(Struct, frozen=True, omit_defaults=True):
    """What every worker is given. `${env:NAME}` references are kept as such."""

    overrides: dict[str, dict[str, str]] = {}
    env: dict[str, str] = {}
    variables: dict[str, str] = {}

    @classmethod
    def from_keys(cls, values: Mapping[tuple[str, ...], str]) -> Self:
        config = cls({}, {}, {})
        for (kind, *names), value in values.items():
            level = config.overrides.setdefault(names[0], {}) if kind == "overrides" else getattr(config, kind)
            level[names[-1]] = value
        return config

    def changes_to(self, other: "Config") -> dict[str, tuple[str, ...]]:
        """By a name for people, the keys of each setting that is added, changed or removed."""
        return {".".join(keys): keys for keys, _ in self.by_keys().items() ^ other.by_keys().items()}

    def by_keys(self) -> dict[tuple[str, ...], str]:
        """Each value under its keys in a definition."""
        return dict(assignments(self.overrides, self.env, self.variables))


class Undo(Struct, frozen=True, kw_only=True):
    """What a release found: the manifest before it, and where the bucket differed from that."""

    previous: str | None = None
    origin: Origin | None = None
    ran: tuple[str, ...] = ()  # every commit that the previous files were deployed from
    then: UndoStep | None = None  # what a further rollback undoes
    files: dict[str, File | None] = {}  # edited or (None) deleted by hand, taken over, or saved from a lost pack
    unowned: dict[str, File] = {}  # adopted, overwritten or pruned


class FileVersion(Struct, frozen=True, array_like=True):
    """The version of a project's file that a setting stood in."""

    path: str
    sha256: str
    size: int


class Work(Struct, frozen=True, omit_defaults=True):
    """The files and worker settings that one person was the last to change, from one commit."""

    who: str
    commit: str
    files: tuple[str, ...]
    branch: str | None = None
    dirty: bool = False
    settings: dict[str, FileVersion] = {}


class Lineage(Struct, frozen=True, omit_defaults=True):
    """What the deployer's clone knew, for the guards of a later deploy from a clone that does not."""

    ancestors: str = ""  # of the release's commit: abbreviated, with spaces between
    complete: bool = msgspec.field(default=False, name="whole")  # it has no others
    work: tuple[Work, ...] = ()  # newest first


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    files: dict[str, File] = {}
    dags: dict[str, Dag] = {}
    config: Config = Config()
    undo: Undo = Undo()
    lineage: Lineage | None = msgspec.field(default=None, name="pedigree")
    partial: bool = False  # some files of a project, laid over the release before
    purged: tuple[str, ...] = ()  # files that the release shipped, and that a purge has taken out or replaced

    def held_files(self) -> Iterator[tuple[str, File]]:
        """The release's files, and those that it displaced."""
        for files in (self.files, self.undo.files, self.undo.unowned):
            yield from ((name, file) for name, file in files.items() if file)

    def packs(self) -> set[str]:
        return {file.place.pack for _, file in self.held_files() if file.place}

    def without(self, names: Collection[str]) -> Self:
        return replace(
            self,
            files={name: file for name, file in self.files.items() if name not in names},
            dags={dag_id: dag for dag_id, dag in self.dags.items() if dag.file not in names},
        )

    def to_bytes(self) -> bytes:
        plain = any(pack.endswith(PLAIN_PACK) for pack in self.packs())
        return codec.compress(msgspec.json.encode(replace(self, format=FORMAT_WITH_PLAIN_PACKS if plain else FORMAT)))


NOTHING = Manifest()


def read_manifest(store: Store, name: str) -> Manifest:
    url = f"{store.url}/{name}"
    try:
        return versioned.decode(codec.decompress(store.read_bytes(name)), Manifest, url, FORMAT_WITH_PLAIN_PACKS)
    except NotFound:
        raise MissingManifest(f"The manifest {url} is missing. {REPAIR_ADVICE}") from None
    except ValueError as problem:
        raise codec.Damaged(f"The manifest {url} is damaged ({problem}). {REPAIR_ADVICE}") from problem
