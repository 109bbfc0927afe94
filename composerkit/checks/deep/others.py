"""Which of the bucket's other files are laid out beside the project's. `child/others.py` keeps those from running."""

import re
from collections.abc import Iterable, Iterator

from composerkit.checks.analysis.imports import module_name
from composerkit.checks.dags.discovery import Files
from composerkit.checks.deep.child.others import folded
from composerkit.core.findings import Finding, Location, warning
from composerkit.sources.model import SourceFile

# What Python or Airflow loads unasked, or in place of a source file.
_RUNS_UNASKED = re.compile(
    r"\.(pyc|pyo|pyd|so|pth|egg|egg-link)$|\.(dist-info|egg-info|egg)/"
    r"|/(sitecustomize|usercustomize|airflow_local_settings)(\.py$|/)",
    re.IGNORECASE,
)


def importable(files: Files, others: Files) -> dict[str, SourceFile]:
    """The others' files, less those that could take the place of the project's."""
    if not others:
        return {}
    taken = set(map(folded, files))
    modules = set(modules_of(files))
    packages = {module[: dot.start()] for module in modules for dot in re.finditer(r"\.", module)}

    def shadows(name: str) -> bool:
        module = module_name(name)
        return module in modules or (module in packages and not name.endswith("/__init__.py"))

    return {
        name: file
        for name, file in others.items()
        if not (folded(name) in taken or _RUNS_UNASKED.search(name) or shadows(name))
    }


def shadow_findings(files: Files, others: Files) -> Iterator[Finding]:
    theirs = modules_of(name for name in others if name not in files)
    for module, name in modules_of(files).items():
        if module in theirs and files[name].content.size:
            message = (
                f"The bucket's {theirs[module]} is also the module `{module}`, and Airflow may import that one. "
                "This check used yours. Rename one of them."
            )
            yield warning("shadowed-module", message, Location(files[name].relative))


def modules_of(names: Iterable[str]) -> dict[str, str]:
    """Object names, by the name that imports them."""
    return {module: name for name in names if (module := module_name(name))}
