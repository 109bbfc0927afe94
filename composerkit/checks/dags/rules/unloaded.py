"""Files that build a DAG, and that Airflow passes over without a word.

They are read and never run, since a file that Airflow does not load may be a script that does real work.
"""

import re
import zlib
from collections.abc import Iterator
from io import BytesIO
from zipfile import BadZipFile, ZipFile

from composerkit.airflow.venvs.packages import imported_packages
from composerkit.checks.analysis.imports import top_level_names
from composerkit.checks.dags.discovery import Files, airflow_version, dialect_of, loadable_files
from composerkit.checks.dags.ignore import IgnoreFiles
from composerkit.checks.dags.program import FactCache, Program
from composerkit.core.findings import Finding, warning
from composerkit.definitions.model import Environment
from composerkit.sources.content import held_file
from composerkit.sources.model import SourceFile

_READS_ALL_OF_A_ZIP = (3, 4, 0)
_LARGEST_MEMBER = 2_000_000
_RELATIVE = re.compile(r"from[ \t]*\.")
_SAFE_MODE = "safe mode skips a file that lacks the word `airflow` or `dag`. Add a comment such as `# Airflow DAG`."


def unloaded_findings(program: Program, env: Environment, cache: FactCache) -> Iterator[Finding]:
    if not (version := airflow_version(env)):
        return
    ignored = IgnoreFiles(program.files, dialect_of(env, version)).ignores
    names = [name for name in program.files if name.startswith("dags/") and not ignored(name)]
    for name in _passed_over(program, names, cache):
        yield warning("dag-not-loaded", f"This builds a DAG that Airflow never loads: {_SAFE_MODE}", program.at(name))
    for archive in (name for name in names if name.endswith(".zip")):
        members = _members(program.files[archive])
        safe = loadable_files(members, env, version)
        loaded = {name for name in safe if name.count("/") == 1 or version >= _READS_ALL_OF_A_ZIP}
        for name in _passed_over(Program(members, loaded, cache), list(members), cache):
            why = "it reads only the top level of a zip file. Move it there." if name in safe else _SAFE_MODE
            message = f"{members[name].relative} in here builds a DAG that Airflow never loads: {why}"
            yield warning("dag-not-loaded", message, program.at(archive))


def _passed_over(program: Program, names: list[str], cache: FactCache) -> list[str]:
    unused = {name for name in names if name.endswith(".py") and name not in program.modules}
    if not unused:
        return []
    own = top_level_names(program.files)
    suspects = {
        name for name in unused if _may_build_a_dag(program.files[name].read().decode("utf-8-sig", "replace"), own)
    }
    return sorted(filter(Program(program.files, suspects, cache).builds_a_dag, suspects))


def _may_build_a_dag(text: str, own_packages: set[str]) -> bool:
    """By a name that has the word in it, or through the project's modules. This spares parsing all the others."""
    if "import" not in text:
        return False
    return "dag" in text.lower() or bool(_RELATIVE.search(text)) or not own_packages.isdisjoint(imported_packages(text))


def _members(archive: SourceFile) -> Files:
    """Its Python files, as a DAGs folder of their own."""
    try:
        with ZipFile(BytesIO(archive.read())) as opened:
            wanted = (m for m in opened.infolist() if m.filename.endswith(".py") and m.file_size <= _LARGEST_MEMBER)
            sources = {member.filename: opened.read(member) for member in wanted}
    except (BadZipFile, RuntimeError, zlib.error):  # damaged or encrypted, which the deep check reports
        return {}
    return {f"dags/{name}": held_file(name, data) for name, data in sources.items()}
