"""What a task reads only as it runs, as far as it names it: Variables, environment variables and files."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from composerkit.checks.analysis.imports import module_name
from composerkit.checks.deep.child.rehearsal.names import CLOSE, OPEN
from composerkit.checks.deep.records import Description, Part

_VARIABLE = re.compile(rf"{OPEN}var\.(value|json)\.([\w.-]+){CLOSE}")
_PATH = re.compile(r"[\w./-]+")
_QUOTED_MODULE = re.compile(r"""["'](\w+(?:\.\w+)+)["':]""")


class Mentionable(Struct, frozen=True):
    """One side's values of the things that differ."""

    variables: Mapping[str, str]
    env: Mapping[str, str]
    files: Mapping[str, str]  # texts, by object name


class Completer:
    def __init__(self, variables: Mapping[str, str], changed: Mentionable) -> None:
        self._variables, self._changed = variables, changed
        self._files: dict[str, list[str]] = {}
        for name in changed.files:
            self._files.setdefault(name.rpartition("/")[2], []).append(name)
            if module := module_name(name):
                self._files.setdefault(module, []).append(name)
        self.named: set[str] = set()  # the files that some task names

    def completed(self, dag: Description) -> Description:
        return replace(dag, tasks={key: self._part(part, dag) for key, part in dag.tasks.items()})

    def _part(self, part: Part, dag: Description) -> Part:
        templates = {name: _VARIABLE.sub(self._value, text) for name, text in part.templates.items()}
        texts = [*templates.values(), *part.arguments.values()]
        code = "\n".join(dag.sources[key] for key in part.code.values())
        text = "\n".join([*texts, code])
        for name, value in self._changed.variables.items() if "Variable" in code or "var." in text else ():
            if name in text and re.search(rf"""(?:var\.\w+\.|["']){re.escape(name)}\b""", text):
                templates[f"Variable {name}"] = _readable(value)
        for name, value in self._changed.env.items():
            if name in text and re.search(rf"""[$"']\{{?{re.escape(name)}\b""", text):
                templates[f"environment variable {name}"] = value
        for name in self._files_in(text):
            templates[f"file {name}"] = self._changed.files[name]
            self.named.add(name)
        return replace(part, templates=templates)

    def _value(self, found: re.Match[str]) -> str:
        if found[1] == "value":
            return self._variables.get(found[2], found[0])
        name, *keys = found[2].split(".")
        with suppress(LookupError, TypeError, ValueError):
            value = json.loads(self._variables[name])
            for key in keys:
                value = value[int(key) if isinstance(value, list) else key]
            return str(value)
        return found[0]

    def _files_in(self, text: str) -> list[str]:
        """`a/query.sql` is not `b/query.sql`, and a bare `query.sql` may be either."""
        found = []
        for path in _PATH.findall(text) if self._files else ():
            *folders, last = path.rstrip(".").split("/")
            folder = folders[-1].strip(".") if folders else ""
            names = (name for name in self._files.get(last, ()) if name.endswith(f"/{last}"))
            found += [name for name in names if f"/{name}".endswith(f"{folder}/{last}")]
        for module in _QUOTED_MODULE.findall(text) if self._files else ():
            names = (name for key in (module, module.rpartition(".")[0]) for name in self._files.get(key, ()))
            found += [name for name in names if not name.endswith(f"/{module}")]
        return sorted(set(found))


def _readable(value: str) -> str:
    """JSON with a line for each entry."""
    with suppress(ValueError):
        if isinstance(parsed := json.loads(value), dict | list):
            return json.dumps(parsed, indent=2, ensure_ascii=False)
    return value
