"""A tree as Airflow would run it: the files that it loads, what they import, and what runs at parse time."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from composerkit.checks.analysis.batch import read_each
from composerkit.checks.analysis.facts import Facts, read_facts
from composerkit.checks.analysis.imports import modules_along, python_files
from composerkit.checks.analysis.scopes import MODULE
from composerkit.checks.dags.discovery import Files
from composerkit.core.findings import Location

FactCache = dict[tuple[str, str], Facts]  # by object name and hash, so that environments share the parsing
Scope = tuple[str, str]  # object name, and a function or MODULE

_MOST_REEXPORTS = 5


class Program:
    def __init__(self, files: Files, loaded: set[str], cache: FactCache) -> None:
        self.files = files
        self.loaded = {name for name in loaded if name.endswith(".py")}
        self._cache = cache
        self._along: dict[str, list[tuple[str, str]]] = {}

    @cached_property
    def modules(self) -> dict[str, Facts]:
        """The loaded files, and all that they import at any time."""
        wanted, modules = self.loaded, dict[str, Facts]()
        while wanted:
            modules |= self._facts_of(wanted)
            wanted = {module for name in wanted for module in self._imported_by(modules[name])} - modules.keys()
        return modules

    def at(self, name: str, line: int = 0, column: int = 0) -> Location:
        return Location(self.files[name].relative, line, column)

    def builds_a_dag(self, name: str) -> bool:
        """Whether running this file makes a DAG, other than by importing a file that does."""
        return any(scope in self.modules[file].builders for file, scope in self._reached({name}, imports=False))

    def parse_time(self) -> dict[Scope, str]:
        """The scopes that run while a file is loaded, each with one such file."""
        return self._reached(self.loaded, imports=True)

    def loaded_importer(self, name: str) -> str | None:
        """A loaded file that imports this one, directly or not. Only the files that mention a module are parsed."""
        chain = [name]
        for module in chain:
            word = module.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2].encode()
            for other in (other for other, source in self._sources.items() if word in source and other not in chain):
                if module in self._imported_by(self._facts_of([other])[other]):
                    if other in self.loaded:
                        return other
                    chain.append(other)
        return None

    @cached_property
    def _sources(self) -> dict[str, bytes]:
        return {name: self.files[name].read() for name in python_files(self.files)}

    def _facts_of(self, names: Iterable[str]) -> dict[str, Facts]:
        keys = {name: (name, self.files[name].content.sha256) for name in sorted(names)}
        unread = {name: self.files[name].read() for name, key in keys.items() if key not in self._cache}
        self._cache.update({keys[name]: facts for name, facts in read_each(read_facts, unread).items()})
        return {name: self._cache[key] for name, key in keys.items()}

    def _imported_by(self, facts: Facts) -> set[str]:
        return {module for _, path in facts.imports for module, _ in self._modules_along(path)}

    def _reached(self, names: set[str], *, imports: bool) -> dict[Scope, str]:
        loaders = {(name, MODULE): name for name in sorted(names)}
        queue = list(loaders)
        for scope in queue:
            for target in self._run_by(*scope):
                if target not in loaders and (imports or target[1] != MODULE):
                    loaders[target] = loaders[scope]
                    queue.append(target)
        return loaders

    def _modules_along(self, path: str) -> list[tuple[str, str]]:
        if path not in self._along:
            self._along[path] = list(modules_along(path, self.files))
        return self._along[path]

    def _run_by(self, name: str, scope: str) -> Iterator[Scope]:
        facts = self.modules[name]
        for where, path in facts.imports:
            if where == scope:
                yield from ((module, MODULE) for module, _ in self._modules_along(path))
        for callee in sorted(facts.calls.get(scope, ())):
            callee = callee.replace("()", "")
            if not callee.startswith("."):
                yield from self._imported(callee, _MOST_REEXPORTS)
                continue
            # A name is looked up from the innermost function outwards, and `self.x` in the enclosing class.
            local, outer = callee.removeprefix(".self").removeprefix(".cls"), scope
            while not (found := self._defined(name, (outer + local).lstrip("."))) and outer:
                outer = outer.rpartition(".")[0]
            yield from found

    def _imported(self, path: str, hops: int) -> list[Scope]:
        for name, rest in self._modules_along(path)[-1:]:
            if name in self.modules:
                first, dot, others = rest.partition(".")
                if hops and (origin := self.modules[name].aliases.get(first)):
                    return self._imported(origin + dot + others, hops - 1)
                return self._defined(name, rest)
        return []

    def _defined(self, name: str, function: str) -> list[Scope]:
        scopes = function, f"{function}.__init__", f"{function}.__post_init__"
        return [(name, scope) for scope in scopes if scope in self.modules[name].calls]
