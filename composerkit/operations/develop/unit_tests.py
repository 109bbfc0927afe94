"""Run the project's pytest suite in an environment's Airflow."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from composerkit.airflow.settings import folder_environ
from composerkit.airflow.venvs.uv import run_uv
from composerkit.airflow.venvs.venv import Venv, require_posix
from composerkit.checks.dags.discovery import Files
from composerkit.core.data.files import scratch_folder, write_atomically
from composerkit.core.data.names import IMPORT_FOLDERS
from composerkit.core.errors import NO_TESTS, Failure, refuse_errors
from composerkit.core.progress import Progress
from composerkit.definitions import Environment
from composerkit.operations.check.venv import venv_for
from composerkit.operations.develop.workspace import (
    call,
    describe_tree,
    new_airflow,
    task_settings,
)
from composerkit.platforms.local.home import Home
from composerkit.sources.scan import scan


def run_tests(env: Environment, args: Sequence[str], cwd: Path, progress: Progress) -> None:
    """Fails unless a test has passed and none has failed."""
    found = scan(env.root, env.sources)
    refuse_errors(found.findings)
    require_posix()
    with scratch_folder() as scratch:
        airflow, home = venv_for(env, progress, scanned=found.files), Home(env.root, env.name)
        home.make()
        tree = home.path / "tree"
        settings = task_settings(env, {} if env.protected else env.connections, placeholders=True)
        with FileLock(home.path / "venv.lock"):
            _link(found.files, tree)
            venv = _stable_venv(env, airflow, Venv(home.path / "venv"), progress)
            # An editor starts the interpreter with none of our variables, and must not get ~/airflow.
            defaults = folder_environ(home.path / "editor", tree, {})
            _connect(env, venv, airflow, tree, describe_tree(env, found.files, tree, defaults))
        environ = venv.activated(new_airflow(env, airflow, settings, scratch, tree, progress))
        outcome = scratch / "outcome"
        plugin = ["-p", "composerkit_outcome", f"--composerkit-outcome={outcome}"]
        code = call([venv.python, "-m", "pytest", *plugin, *args], environ, cwd)
        require_passed(code, outcome)


def require_passed(code: int, outcome: Path) -> None:
    """`outcome` is what our plugin wrote. A run that only lists tests leaves none."""
    seen = outcome.read_text().split() if outcome.exists() else ["ran"]
    if "interrupted" in seen:
        raise KeyboardInterrupt
    if code not in (0, NO_TESTS):
        raise Failure(f"pytest ended with code {code}.")
    if code or "ran" not in seen:
        raise Failure("No test ran: pytest found none, or skipped them all.")


def _link(files: Files, tree: Path) -> None:
    """Links, so that an editor's run sees each save and coverage names the project's files."""
    wanted = {str(tree / name): file.path for name, file in files.items() if not name.endswith("/")}
    for folder, _, names in os.walk(tree, topdown=False):
        for path in (os.path.join(folder, name) for name in names):
            if os.path.islink(path) and os.readlink(path) == wanted.get(path):
                del wanted[path]
            else:
                os.unlink(path)
        if not os.listdir(folder):
            os.rmdir(folder)
    (tree / "dags").mkdir(parents=True, exist_ok=True)
    for path, original in wanted.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.symlink(original, path)


def _stable_venv(env: Environment, airflow: Venv, venv: Venv, progress: Progress) -> Venv:
    """Holds only the test packages, at Airflow's versions of what they share, so DAGs cannot come to rely on them."""
    wanted = "\n".join([str(airflow.path), str(venv.path), *env.test_packages])
    if venv.python.exists() and venv.installed.exists() and venv.installed.read_text("utf-8") == wanted:
        return venv
    progress.note(f"Installing the test packages in {venv.path.relative_to(env.root)}")
    shutil.rmtree(venv.path, ignore_errors=True)
    pins = airflow.installed.as_uri()  # uv splits a plain path at its spaces
    install = ["pip", "install", "--python", venv.python, "--constraints", pins, "--", "pytest", *env.test_packages]
    for step in (["venv", "--no-project", "--python", airflow.python, venv.path], install):
        done = run_uv(["--quiet", *map(str, step)], pip_conf=env.pip_conf, cwd=env.root, requirements=env.test_packages)
        if done.returncode:
            raise Failure(f"the test packages could not be installed beside Airflow:\n{done.stderr}")
    venv.installed.write_text(wanted, "utf-8")
    return venv


def _connect(env: Environment, venv: Venv, airflow: Venv, tree: Path, description: Path) -> None:
    """Editors read the plain lines of a .pth file. The project's own folders come last, for files that are new."""
    ours, theirs = venv.site_packages, airflow.site_packages
    own = [env.root / source.path for source in env.sources if source.to.strip("/") in IMPORT_FOLDERS]
    lines = [
        theirs,
        f"import site; site.addsitedir({str(theirs)!a})",
        *(tree / name for name in IMPORT_FOLDERS),
        *filter(Path.is_dir, own),
        f"import composerkit_own_files; composerkit_own_files.adopt({str(description)!a})",
    ]
    for name in ("own_files.py", "outcome.py"):
        write_atomically(ours / f"composerkit_{name}", (Path(__file__).parent / "child" / name).read_bytes())
    write_atomically(ours / "composerkit.pth", "".join(f"{line}\n" for line in lines).encode())
