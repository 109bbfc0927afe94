"""`.airflowignore` lines that do not do what they seem to, and files whose status differs between two versions."""

import re
from collections.abc import Iterator

from msgspec import Struct

from composerkit.checks.dags.discovery import Files, airflow_version, dialect_of, loadable_files
from composerkit.checks.dags.ignore import IGNORE_FILE, BadPattern, Dialect, IgnoreFiles, IgnoreLine, lines_of, matcher
from composerkit.checks.dags.inventory import static_dags
from composerkit.core.data.names import IMPORT_ROOTS, folders_above
from composerkit.core.findings import Finding, Location, error, warning
from composerkit.core.wording import some
from composerkit.definitions.model import Environment

_LOOKS_LIKE_REGEXP = re.compile(r"\\[.dw]|^\^|\$$|\.\+|\(.*\|.*\)|^\.\*[_/-]")
_LOOKS_LIKE_GLOB = re.compile(r"^[!/]|[\w-]\*\.\w+$")
_TRUE_GLOB = Dialect("glob", (3, 2, 0))
_SWITCH = "or set core.dag_ignore_file_syntax"


class Flip(Struct, frozen=True):
    """A file that one Airflow loads and the other ignores."""

    name: str
    ignored_after: bool
    line_before: IgnoreLine | None  # the lines that decide
    line_after: IgnoreLine | None


def ignore_flips(files: Files, before: Environment, after: Environment) -> list[Flip]:
    """Both environments must declare a version."""
    old, new = airflow_version(before), airflow_version(after)
    assert old is not None
    assert new is not None
    was, now = IgnoreFiles(files, dialect_of(before, old)), IgnoreFiles(files, dialect_of(after, new))
    return [
        Flip(name, now.ignores(name), was.deciding_line(name), now.deciding_line(name))
        for name in sorted(loadable_files(files, before, old) | loadable_files(files, after, new))
        if was.ignores(name) != now.ignores(name)
    ]


def ignore_findings(files: Files, env: Environment) -> Iterator[Finding]:
    version = airflow_version(env)
    names = [name for name in files if name.endswith(f"/{IGNORE_FILE}") and name.startswith(IMPORT_ROOTS)]
    if version and names:
        review = _Review(files, dialect_of(env, version), sorted(loadable_files(files, env, version)))
        for name in names:
            for line in lines_of(name, files[name]):
                yield from review.findings(line, Location(files[name].relative, line.number))


class _Review:
    def __init__(self, files: Files, dialect: Dialect, loadable: list[str]) -> None:
        self._files = files
        self._dialect = dialect
        self._airflow = f"Airflow {'.'.join(map(str, dialect.airflow))}"
        self._actual = IgnoreFiles(files, dialect)
        self._loaded = [name for name in loadable if not self._actual.ignores(name)]
        self._folders = {folder for name in self._loaded for folder in folders_above(name)}
        self._misread: dict[IgnoreLine | None, list[str]] = {}  # files that git's rules would treat the other way
        if dialect.syntax == "glob" and dialect.airflow < _TRUE_GLOB.airflow:
            meant = IgnoreFiles(files, _TRUE_GLOB)
            for name in (name for name in loadable if meant.ignores(name) != self._actual.ignores(name)):
                self._misread.setdefault(self._actual.deciding_line(name), []).append(name)
        self._hidden: dict[IgnoreLine | None, list[str]] = {}
        for name in filter(self._actual.ignores, loadable):
            self._hidden.setdefault(self._actual.deciding_line(name), []).append(name)

    def findings(self, line: IgnoreLine, where: Location) -> Iterator[Finding]:
        if not line.pattern.strip("\ufeff \t"):
            return
        if line.pattern.startswith("\ufeff"):
            message = "Airflow takes the byte-order mark as part of this pattern. Save the file as UTF-8 without one."
            yield warning("airflowignore-syntax", message, where)
        elif self._dialect.syntax == "glob":
            yield from self._as_glob(line, where)
        else:
            yield from self._as_regexp(line, where)

    def _as_regexp(self, line: IgnoreLine, where: Location) -> Iterator[Finding]:
        reads = f"{self._airflow} reads `{line.pattern}` as a regular expression"
        missed = self._would_hide(line, _TRUE_GLOB)
        try:
            matcher(line, self._dialect)
        except BadPattern as problem:
            engine = "RE2" if self._dialect.airflow < (3,) else "Python"
            message = f"{reads}, and skips it because {engine} refuses it ({problem}).{self._still(missed)}"
            yield warning("airflowignore-syntax", f"{message} Rewrite it, {_SWITCH}.", where)
            return
        if line.pattern != line.pattern.strip():
            yield warning("airflowignore-syntax", f"{reads}, its outer spaces included. Remove them.", where)
        elif missed or _LOOKS_LIKE_GLOB.search(line.pattern):
            message = f"{reads}, but it is written as a glob.{self._still(missed)} Rewrite it, {_SWITCH}."
            yield warning("airflowignore-syntax", message, where)
        elif line.pattern.isalnum():
            whole_word = re.compile(rf"(?<![a-zA-Z]){line.pattern}s?(?![a-zA-Z])")
            by_chance = [name for name in self._hidden.get(line, []) if not whole_word.search(name.partition("/")[2])]
            if dags := static_dags(self._files, by_chance):
                paths = self._paths(sorted({dag.file for dag in dags.values()}))
                message = f"{reads} that matches inside words, so it hides {paths}. Write `(^|/){line.pattern}\\b`."
                yield warning("airflowignore-hides-dag", message, where)

    def _as_glob(self, line: IgnoreLine, where: Location) -> Iterator[Finding]:
        try:
            matcher(line, self._dialect)
        except BadPattern:
            message = f"`{line.pattern}` is not a valid glob, and Airflow would stop listing files. Correct it."
            yield error("airflowignore-syntax", message, where)
            return
        missed = self._would_hide(line, Dialect("regexp", (3, 2, 0))) if ".*" in line.pattern.lstrip() else []
        if _LOOKS_LIKE_REGEXP.search(line.pattern) or (missed and line.pattern != ".*" and line not in self._hidden):
            message = f"{self._airflow} reads `{line.pattern}` as a glob, but it is written as a regular expression."
            yield warning("airflowignore-syntax", f"{message}{self._still(missed)} Rewrite it, {_SWITCH}.", where)
        elif line.negates and self._dialect.first_match_wins:
            fixed = IgnoreFiles(self._files, _TRUE_GLOB)
            lost = [
                f" Line {decider.number}, `{decider.pattern}`, hides {self._paths(meant)}."
                for decider, names in self._hidden.items()
                if decider and (meant := [name for name in names if fixed.deciding_line(name) == line])
            ]
            message = f"In {self._airflow} the first matching line wins, so `!` cannot undo an earlier one."
            yield warning("airflowignore-version", f"{message}{''.join(lost)} Upgrade, or avoid `!`.", where)
        elif self._dialect.ignores_folder_patterns and (missed := self._would_hide(line, _TRUE_GLOB)):
            message = f"In {self._airflow} a pattern that ends in `/` does not match a folder.{self._still(missed)}"
            if line.pattern.endswith("/"):
                yield warning("airflowignore-version", f"{message} Remove the last slash.", where)
        elif (names := self._misread.get(line)) and not self._dialect.first_match_wins:
            does = "loads" if line.negates else "never loads"
            message = (
                f"Because of `{line.pattern}`, {self._airflow} {does} {self._paths(names)}, unlike Airflow 3.2 "
                "and later. Add a line that names the files themselves."
            )
            yield warning("airflowignore-version", message, where)

    def _would_hide(self, line: IgnoreLine, dialect: Dialect) -> list[str]:
        """The loaded files that this line alone would hide, were it read in another way."""
        try:
            matches = matcher(line, dialect)
        except BadPattern:
            return []
        inside = [name for name in self._loaded if name.startswith(line.folder) and not line.negates]
        folders = (folder for folder in self._folders if folder.startswith(line.folder))
        hidden = tuple(f"{folder}/" for folder in folders if matches(folder, True))
        return [name for name in inside if name.startswith(hidden) or matches(name, False)]

    def _paths(self, names: list[str]) -> str:
        return some([self._files[name].relative for name in names])

    def _still(self, names: list[str]) -> str:
        return f" Airflow still loads {self._paths(names)}." if names else ""
