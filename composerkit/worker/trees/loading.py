"""The files that Airflow takes in only when it starts: the plugins, and what its packages are installed from."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from composerkit.core.data.names import REQUIREMENTS
from composerkit.releases.formats.manifest import File
from composerkit.worker.trees.contents import digest


def plugins_digest(files: Mapping[str, File]) -> str:
    return _digest_of({name: file for name, file in files.items() if name.startswith("plugins/")})


def packages_digest(tree: Path, files: Mapping[str, File]) -> str:
    """Empty without requirements. A file that they name can change while they stay the same."""
    return _digest_of({name: files[name] for name in (*requirement_lists(files), *shipped_packages(tree, files))})


def requirement_lists(files: Mapping[str, File]) -> list[str]:
    return sorted(name for name in files if name.startswith(REQUIREMENTS))


def shipped_packages(tree: Path, files: Mapping[str, File]) -> list[str]:
    """Those of the files that the requirements among them name by a path, as they stand in the tree."""
    if not (lists := requirement_lists(files)):
        return []
    from composerkit.definitions.requirements.lines import RequirementLine, decode, logical_lines
    from composerkit.definitions.requirements.paths import objects_named

    lines: list[RequirementLine] = []
    for name in lists:
        with suppress(FileNotFoundError):  # the files may be those of an earlier tree
            lines += logical_lines(decode((tree / name).read_bytes()), name)
    return objects_named(lines, files)


def _digest_of(files: Mapping[str, File]) -> str:
    return digest({name: (file.content.sha256, file.executable) for name, file in files.items()})
