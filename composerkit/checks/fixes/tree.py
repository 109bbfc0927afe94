"""Finds the edits for a whole tree: which DAGs each file serves, and what is therefore certain in it."""

import ast
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from composerkit.catalog import Target
from composerkit.checks.analysis.declarations import Declaration
from composerkit.checks.analysis.imports import module_name
from composerkit.checks.analysis.names import keyword
from composerkit.checks.analysis.parsing import compile_error, parse
from composerkit.checks.dags.discovery import TEMPLATE_ENDINGS, Files, loaded_files, switch
from composerkit.checks.dags.inventory import default_zone
from composerkit.checks.dags.program import FactCache, Program
from composerkit.checks.fixes.calls import call_edits, factories_in, option_edits, past_edits, schedule_edits
from composerkit.checks.fixes.context_keys import context_edits, uses_in
from composerkit.checks.fixes.dates import MENTION, Dates, dates_for
from composerkit.checks.fixes.imports import (
    MORE_MOVES,
    airflow_imports,
    airflow_names,
    import_edits,
    named_through_packages,
)
from composerkit.checks.fixes.ruff_fixes import Move, moves_of, ruff_edits
from composerkit.checks.fixes.source import Edit, Module, apply
from composerkit.checks.fixes.templates import string_edits, template_edits
from composerkit.definitions import Environment

Allows = Callable[[str, Edit], bool]  # takes an object name

_NO_TEMPLATES = (".py", ".md", ".rst", ".zip")
_IGNORES_THE_FIRST = "ignore_first_depends_on_past_by_default"
_MOST_ROUNDS = 5  # a moved class may have a renamed argument, which Ruff sees only afterwards
# Stands for the DAGs that a library or a subclass makes.
_UNKNOWN = Declaration(
    line=0,
    schedule_line=0,
    dag_id=None,
    certain=False,
    schedule=False,
    schedule_omitted=False,
    schedule_zone=False,
    start=None,
    has_end=False,
    catchup=None,
)


class TreeFixer:
    """`texts` has the result by object name, without byte-order marks, and `made` what led to it."""

    def __init__(self, files: Files, before: Environment, target: Target, allows: Allows) -> None:
        assert before.target
        self._files, self._before, self._target, self._allows = files, before, target, allows
        self._was_on_2 = before.target.airflow < (3,)
        facts: FactCache = {}
        self._program = Program(files, loaded_files(files, before), facts)
        self.texts: dict[str, bytes] = {}
        self.made: dict[str, list[Edit]] = defaultdict(list)
        self.unreadable: list[str] = []
        self._modules: dict[str, Module] = {}
        for name in sorted(self._program.modules):
            if not self._read(name, files[name].read().removeprefix(BOM_UTF8)):
                self.unreadable.append(name)
        self._imported = {path for facts in self._program.modules.values() for _, path in facts.imports}
        self._import_trees = [Program(files, {name}, facts).modules.keys() for name in self._program.loaded]

    @property
    def dags(self) -> list[Declaration]:
        return self._dags_in(self._program.modules) or ([_UNKNOWN] if self._program.loaded else [])

    def _dags_in(self, names: Iterable[str]) -> list[Declaration]:
        modules = (self._program.modules[name] for name in names)
        return [dag for facts in modules for dag in facts.dags or ([_UNKNOWN] if facts.builders else [])]

    def airflow_modules(self) -> set[str]:
        """Those that the edited code cannot do without."""
        return {path for module in self._modules.values() for _, _, path in airflow_imports(module)}

    def fix(self, modernises: Callable[[str], bool]) -> None:
        """`modernises` says of a file whether to change the names too that still work."""
        uses, factories = uses_in(self._modules), factories_in(self._modules)
        dates = {name: self._dates([name]) for name, module in self._modules.items() if MENTION.search(module.data)}

        def own_edits(module: Module) -> Iterator[Edit]:
            yield from option_edits(module, self._target)
            if self._target.airflow >= (3,):
                yield from call_edits(module, factories, self._modules)
                if self._was_on_2:
                    yield from schedule_edits(module)
                if self._was_on_2 and switch(self._before, "scheduler", _IGNORES_THE_FIRST, default=True):
                    yield from past_edits(module)
                if known := dates.get(module.name):
                    yield from string_edits(module, known, uses)
                    yield from context_edits(module, known, uses)

        pending = list(self._modules)
        for _ in range(_MOST_ROUNDS):
            counts = {name: len(self.made[name]) for name in pending}
            for name in pending:
                while self._make(name, own_edits(self._modules[name])):
                    pass
            if self._target.airflow >= (3,):
                self._ask_ruff(pending, modernises)
            pending = [name for name in pending if len(self.made[name]) > counts[name]]
        if self._target.airflow >= (3,):
            self._fix_template_files()

    def _ask_ruff(self, names: list[str], modernises: Callable[[str], bool]) -> None:
        by_name = defaultdict(list)
        for module, edit in ruff_edits([self._modules[name] for name in names]):
            by_name[module.name].append(edit)
        for name, edits in by_name.items():
            self._make(name, edits)
        paths = {name: airflow_names(self._modules[name]) for name in names}
        moves = moves_of({path for each in paths.values() for path in each}) | MORE_MOVES
        for name in names:
            moved = paths[name] & moves.keys()
            broken = {path for path in moved if not moves[path].still_works}
            broken |= moved & named_through_packages(self._modules[name])
            self._move(name, {path: moves[path] for path in sorted(moved if modernises(name) else broken)})

    def _move(self, name: str, moves: dict[str, Move]) -> None:
        path = module_name(name)

        def is_exported(local: str) -> bool:
            by_name = not self._imported.isdisjoint((f"{path}.{local}", f"{path}.*"))
            others = (module for other, module in self._modules.items() if other != name)
            return by_name or (path in self._imported and any(f".{local}".encode() in each.data for each in others))

        while any(self._make(name, [edit]) for edit in import_edits(self._modules[name], moves, is_exported)):
            pass

    def _make(self, name: str, edits: Iterable[Edit]) -> bool:
        """An edit after which the file would not compile is left out."""
        allowed = [edit for edit in edits if self._allows(name, edit)]
        for attempt in [allowed, *([edit] for edit in allowed)] if allowed else ():
            data, made = apply(self._modules[name].data, attempt)
            if data != self._modules[name].data and not compile_error(data) and self._read(name, data):
                self.texts[name] = data
                self.made[name] += made
                return True
        return False

    def _read(self, name: str, data: bytes) -> bool:
        is_utf_8 = data.decode(errors="ignore").encode() == data
        if tree := parse(data) if is_utf_8 else None:
            self._modules[name] = Module(name, data, tree)
        return tree is not None

    def _fix_template_files(self) -> None:
        dbt = tuple(name.removesuffix("dbt_project.yml") for name in self._files if name.endswith("/dbt_project.yml"))
        names = [name for name in self._files if not name.endswith(_NO_TEMPLATES) and not name.startswith(dbt)]
        names = [name for name in names if self._files[name].content.size < 1_000_000]
        texts = {name: data for name in names if b"{" in (data := self._files[name].read().removeprefix(BOM_UTF8))}
        for name in (name for name, data in texts.items() if MENTION.search(data)):
            users, includers = self._users_of(name, texts)
            dates = self._dates(users) if users else {}
            for includer in includers:  # an included file sees the variables of the one that includes it
                own = re.findall(rb"\{%-?\s*(?:set|with|for)\s+(\w+)", texts[includer])
                dates = {key: value for key, value in dates.items() if key.encode() not in own}
            edits = template_edits(texts[name].decode(errors="replace"), texts[name], dates)
            data, made = apply(texts[name], [edit for edit in edits if self._allows(name, edit)])
            if made:
                self.texts[name], self.made[name] = data, made

    def _users_of(self, name: str, templates: dict[str, bytes]) -> tuple[set[str], list[str]]:
        """The modules that name a file, be it through other files; and those other files."""
        users, chain = set(), [name]
        for link in chain:
            base = link.rpartition("/")[2].encode()
            word = re.compile(rb"(?<![\w.-])%s(?![\w.])" % re.escape(base))
            users |= {
                each for each, module in self._modules.items() if base in module.data and word.search(module.data)
            }
            chain += [
                each for each, data in templates.items() if base in data and word.search(data) and each not in chain
            ]
        if not users and name.endswith(TEMPLATE_ENDINGS):  # it may be named in part, as in f"sql/{table}.sql"
            computed = re.compile(rb"""(?:[}*'"]|%%s)\.%s['"]""" % name.rpartition(".")[2].encode())
            users = {each for each, module in self._modules.items() if computed.search(module.data)}
        return users, chain[1:]

    def _dates(self, names: Collection[str]) -> Dates:
        """What may be replaced in these modules, given every DAG that they help to build."""
        related = {name for tree in self._import_trees if not tree.isdisjoint(names) for name in tree}
        if not self._dags_in(related):
            related = set(self._program.modules)
        dags = self._dags_in(related) or [_UNKNOWN]
        modules = [self._modules[name] for name in related if name in self._modules]
        imports = " ".join(path for module in modules for path in module.names.imports.values() if "airflow." in path)
        if re.search("Dataset|Asset", imports) and any(dag.schedule is False for dag in dags):
            return {}  # on Airflow 3, a run that an asset triggers has no date at all
        intervals = switch(self._before, "scheduler", "create_cron_data_intervals", default=self._was_on_2)
        zone = default_zone(self._before)
        dates = dates_for(dags, intervals=intervals and "timetable" not in imports.lower(), zone=zone)
        own = {name for module in modules for name in _own_variables(module, modules)}
        return {name: date for name, date in dates.items() if name not in own}


def _own_variables(module: Module, related: list[Module]) -> Iterator[str]:
    """The names that the project itself gives to templates: as macros, or when it renders or fills in one."""
    if re.search(rb"""["'.]user_defined_macros\b""", module.data):  # set afterwards, or kept in a dictionary
        yield from (str(each.value) for other in related for each in other.parents if isinstance(each, ast.Constant))
    for call in module.calls:
        if getattr(call.func, "attr", "") in ("replace", "sub") and call.args:
            yield from re.findall(r"\{\W*(\w+)", module.names.text(call.args[0]) or "")
        given = [keyword(call, "user_defined_macros")]
        if getattr(call.func, "attr", "") == "render":
            yield from (each.arg for each in call.keywords if each.arg)
            given += [*call.args[:1], *(each.value for each in call.keywords if not each.arg)]
        for node in filter(None, given):
            if (entries := module.names.entries(node)) is not None:
                yield from entries
            else:
                tables = (each for other in related for each in other.parents if isinstance(each, ast.Dict))
                yield from (str(key.value) for table in tables for key in table.keys if isinstance(key, ast.Constant))
