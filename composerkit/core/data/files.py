"""Writing files on this machine."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

OWN_FOLDER = ".composerkit"  # in a project, for what git must not get
PRIVATE = 0o600


def write_atomically(path: Path, data: bytes, *, mode: int | None = None) -> None:
    """A reader sees the old file or the new one. A link is replaced, and not followed.

    Without a `mode` the umask decides. With one, nobody else can open the file before it has that mode.
    """
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        draft.touch(0o666 if mode is None else PRIVATE, exist_ok=False)
        draft.write_bytes(data)
        if mode is not None:
            draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It goes with the block. Links are resolved, since programs name its files by their real paths."""
    from tempfile import TemporaryDirectory  # a sync has no use for it

    with TemporaryDirectory(prefix="composerkit-", ignore_cleanup_errors=True) as folder:
        yield Path(folder).resolve()


def hide_from_git(folder: Path) -> None:
    """Makes the folder if need be, and has git ignore all that it holds."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ".gitignore").write_text("*\n", encoding="utf-8")


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path
