"""Finds where an existing repository keeps its DAGs, and what they import from beside them."""

import os
import re
from collections import Counter
from pathlib import Path

from composerkit.airflow.venvs.packages import imported_packages
from composerkit.sources.model import Source

_SKIPPED = {"node_modules", "site-packages", "__pycache__", "build", "dist", "docs", "test", "tests"}
_DEFINES_DAG = re.compile(
    rb"\bDAG\(|^[ \t]*from airflow\S* import (?:\([^)]*|.*)\bDAG as |^@(\w+\.)*dag\b", re.MULTILINE
)
_FOR_DEVELOPMENT = {"ci", "dev", "development", "doc", "docs", "lint", "local", "test", "testing", "tests"}
_FOR_AIRFLOW = {"airflow", "composer", "dags", "prod", "production"}


def find_sources(root: Path) -> list[Source]:
    """The DAG folder first. Empty if the repository has no DAGs yet."""
    modules = _python_files(root)
    dag_files = [path for path, code in modules.items() if b"airflow" in code and _DEFINES_DAG.search(code)]
    folder = _dag_folder(root, list(modules), dag_files)
    if folder is None:
        return []
    if folder == root:
        return [Source(path=".", to="dags", include=("*.py", "*.sql", ".airflowignore"), exclude=("tests/",))]

    inside = [code for path, code in modules.items() if path.is_relative_to(folder)]
    imports = Counter(name for code in inside for name in set(imported_packages(code.decode(errors="replace"))))
    own = {path.stem for path in folder.iterdir()}
    # Where most files say `from dags.x import y`, the folder itself has to lie on Airflow's path.
    is_package = folder.name not in own and imports[folder.name] * 2 > len(inside)
    found = {folder: f"dags/{folder.name}" if is_package else "dags"}
    for name in sorted(imports.keys() - own - {"airflow", "plugins"}):
        for package in (folder.parent / name, root / name):
            is_apart = not folder.is_relative_to(package) and f"dags/{name}" not in found.values()
            if is_apart and any(path.parent == package or path.parent.parent == package for path in modules):
                found[package] = f"dags/{name}"
    plugins = folder.parent / "plugins"
    if any(path.is_relative_to(plugins) for path in modules):
        found[plugins] = "plugins"
    return [Source(path=path.relative_to(root).as_posix(), to=to) for path, to in found.items()]


def find_requirements(root: Path) -> list[str]:
    """The one that is likeliest to be Airflow's first, going by its name."""

    def doubt(name: str) -> tuple[bool, bool]:
        words = set(re.findall("[a-z]+", name.lower()))
        return bool(words & _FOR_DEVELOPMENT), not words & _FOR_AIRFLOW

    return sorted(find_near_top(root, "*requirements*.txt"), key=doubt)


def find_near_top(root: Path, pattern: str) -> list[str]:
    paths = (path for depth in (pattern, f"*/{pattern}") for path in sorted(root.glob(depth)))
    return [path.relative_to(root).as_posix() for path in paths]


def _dag_folder(root: Path, modules: list[Path], dag_files: list[Path]) -> Path | None:
    def named_dags(path: Path) -> Path | None:
        parts = [part.lower() for part in path.relative_to(root).parent.parts]
        return root.joinpath(*path.relative_to(root).parts[: parts.index("dags") + 1]) if "dags" in parts else None

    if root / "dags" in map(named_dags, modules):
        return root / "dags"
    for files in (dag_files, modules):  # DAGs that a factory builds leave no `DAG(` to find
        if folders := Counter(filter(None, map(named_dags, files))):
            return folders.most_common(1)[0][0]
    return Path(os.path.commonpath([path.parent for path in dag_files])) if dag_files else None


def _python_files(root: Path) -> dict[Path, bytes]:
    found = {}
    for folder, folders, files in os.walk(root):
        is_venv = "pyvenv.cfg" in files
        folders[:] = [] if is_venv else sorted(n for n in folders if n not in _SKIPPED and not n.startswith("."))
        for path in (Path(folder, name) for name in sorted(files) if name.endswith(".py")):
            if path.is_file() and os.access(path, os.R_OK):
                with path.open("rb") as file:
                    found[path] = file.read(100_000)
    return found
