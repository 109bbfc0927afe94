"""A misspelt rule under `silence`, or in an ignore comment, silences nothing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from composerkit.catalog.rules import find_rule, near_miss
from composerkit.checks.definitions.silence import entries_of, lines_in, names_in_comments
from composerkit.core.findings import Finding, Location, warning
from composerkit.definitions import Environment
from composerkit.sources.model import Source, Tree

_LARGEST = 1 << 20  # bytes; a larger file is data
_PROSE = (".md", ".rst")  # where such a comment is only an example


def unknown_rule_findings(envs: Sequence[Environment], trees: Mapping[tuple[Source, ...], Tree]) -> list[Finding]:
    named = {(rule, env.where("silence")) for env in envs for rule, _ in entries_of(env)}
    for file, data in _files(envs, trees):
        for number, line in enumerate(lines_in(data) if b"composerkit:" in data else (), 1):
            named.update((name, Location(file, number)) for name in names_in_comments(line))
    return [
        warning("unknown-rule", f"There is no rule `{name}`, so this silences nothing.{near_miss(name)}", where)
        for name, where in named
        if not find_rule(name) or (name.startswith("AIR") and name.endswith("x"))  # the manual's way to write several
    ]


def _files(envs: Sequence[Environment], trees: Mapping[tuple[Source, ...], Tree]) -> Iterator[tuple[str, bytes]]:
    """A file that cannot be read is another rule's finding."""
    root = envs[0].root
    for path in {path for env in envs for path in env.files if path.is_relative_to(root)}:
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= _LARGEST:
                yield path.relative_to(root).as_posix(), path.read_bytes()
    for sources in {env.sources for env in envs}:
        for name, file in trees[sources].files.items():
            if file.content.size <= _LARGEST and not name.startswith("data/") and not name.endswith(_PROSE):
                with suppress(OSError):
                    yield file.relative, file.read()
