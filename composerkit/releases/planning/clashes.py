"""What two owners cannot both have. A sync is refused for it, and a rollback leaves that part as it is."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # every command's help loads this, through the guards
    from composerkit.releases.formats.manifest import Dag, File
    from composerkit.sources.model import Content


def with_other_content(ours: Mapping[str, File], claims: Iterable[tuple[str, Content]]) -> list[str]:
    """Those of our names that the other owner claims for other bytes."""
    return sorted({name for name, content in claims if name in ours and ours[name].content != content})


def same_dag_ids(ours: Mapping[str, Dag], theirs: Mapping[str, Dag]) -> Iterator[tuple[str, str, str]]:
    """Each id that stands in two files, with our file and theirs."""
    for dag_id, dag in theirs.items():
        if dag_id in ours and ours[dag_id].file != dag.file:
            yield dag_id, ours[dag_id].file, dag.file
