"""What one check leaves for the next."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from composerkit.checks.dags.program import FactCache
from composerkit.checks.dags.rules.review import Passed
from composerkit.checks.deep.loader import Loader
from composerkit.core.data.cache import keep, recall
from composerkit.core.findings import Finding
from composerkit.definitions import Environment
from composerkit.sources.model import Tree


class Memory:
    def __init__(self, loader: Loader | None = None) -> None:
        self.loader = loader or Loader()
        self.facts: FactCache = {}
        self.passed: Passed = {}
        self.hashes: dict[str, Any] = {}
        self.scanned: list[str] = []  # the paths of the last check's files
        self.answers: dict[object, list[Finding]] = {}  # of the package resolver

    def saw(self, trees: Iterable[Tree]) -> None:
        self.scanned = [file.path for tree in trees for file in tree.files.values()]

    def forget_other_facts(self, trees: Iterable[Tree]) -> None:
        current = {(name, file.content.sha256) for tree in trees for name, file in tree.files.items()}
        for key in self.facts.keys() - current:
            del self.facts[key]

    @contextmanager
    def facts_on_disk(self, env: Environment) -> Iterator[None]:
        """Only a process's first check has use for them."""
        if self.facts:
            yield
            return
        key = f"facts {env.owner} {env.root.name}"
        self.facts |= recall(key) or {}
        before = set(self.facts)
        yield
        if not before >= self.facts.keys():
            keep(key, self.facts)
