"""Each job runs the commands that a person would type, and gives its exit code."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import psutil

from composerkit.core.data.files import OWN_FOLDER, hide_from_git, scratch_folder
from composerkit.core.errors import NO_TESTS, Failure, Refusal, WrongUsage, shell_status
from composerkit.core.progress import SILENT
from composerkit.definitions import Project
from composerkit.definitions.project import FOLDER
from composerkit.sources import ci
from composerkit.sources.ci.login import log_in
from composerkit.sources.git.command import Git, git_root

PYTHON = (sys.executable, "-P", "-m")  # a module in the project must not stand in for the toolkit's
KIT = (*PYTHON, "composerkit")
CHECKED = "--skip-deep-check"  # an earlier stage has run it
_OUTCOME_PLUGIN = "composerkit.operations.develop.child.outcome"
_USES_AIRFLOW = re.compile(rb"(?:import |from |importorskip\(.)airflow\b")


class Jobs:
    def __init__(self, project: Project, show: Callable[[str], None]) -> None:
        self._project, self._show, self._run = project, show, ci.current()
        self._environ = dict(os.environ)

    def ruff(self) -> int:
        ruff = (*PYTHON, "ruff", "check", "--extend-select", "I")
        if self._run.annotates:
            return self.call(*ruff, "--output-format", "github")
        self.call(*ruff, "--exit-zero", "--output-format", "gitlab", "--output-file", self._reports / "findings.json")
        return self.call(*ruff)

    def check(self, *, deep: bool) -> int:
        check = (*KIT, "check", "--code-quality", self._reports / "findings.json")
        if not deep:
            return self.call(*check) or self.call(*KIT, "generate", "--check")
        status = self.call(*check, "--deep")
        if status == 0 and self._run.system == "gitlab":
            self._cache_database_for_tests()
        return status

    def unit_tests(self) -> int:
        selection = ("--ignore", _integration_tests())
        if name := self._airflow_for_tests():
            return self.call(*KIT, "test", name, "--", "--junitxml", self._reports / "junit.xml", *selection)
        from composerkit.operations.develop.unit_tests import require_passed

        with scratch_folder() as scratch:
            outcome = scratch / "outcome"
            status = self._pytest("-p", _OUTCOME_PLUGIN, f"--composerkit-outcome={outcome}", *selection)
            if status == NO_TESTS and not any(b"def test" in text for text in self._unit_test_code()):
                self._show("The project has no unit tests.")
            else:
                require_passed(status, outcome)
        return 0

    def integration_tests(self, envs: Sequence[str]) -> int:
        """The project's own, and then a sync of the first environment's sources to an emulator."""
        if "://" in (emulator := os.environ.get("COMPOSERKIT_EMULATOR", "")):
            self._environ["STORAGE_EMULATOR_HOST"] = emulator
        if (self._project.root / _integration_tests()).exists() and (status := self._pytest(_integration_tests())):
            return status
        self._environ["KIT_FROM"] = envs[0] if envs else ""
        alone = ("--noconftest", "-c", os.devnull, "-p", "no:cacheprovider", "-p", "composerkit.testing")
        return self.call(*PYTHON, "pytest", "-q", "-s", *alone, "--pyargs", "composerkit.testing.trial_sync")

    def plan(self, envs: Sequence[str]) -> int:
        """For a merge request. A failure outweighs a refusal."""
        statuses, texts = zip(*map(self._plan, envs), strict=True)
        self._report("plan.txt", "".join(texts))
        return Failure.exit_code if set(statuses) - {0, Refusal.exit_code} else int(max(statuses))

    def diff(self, env: str) -> int:
        """For a merge request."""
        if not self._run.base:
            raise WrongUsage(
                "This job compares a merge request with its target branch, but the CI variables name no merge request."
            )
        return self._diff(env, f"--base={self._run.base}")

    @property
    def diff_report(self) -> Path:
        return self._reports / "diff.md"

    def deploy(self, env: str) -> int:
        return self.call(*KIT, "deploy", "--yes", CHECKED, *_flags("DEPLOY_FLAGS"), "--", env)

    def promote(self, env: str, source: str | None, *, dry_run: bool) -> int:
        release = ("--from", source, "--commit", self._commit) if source else ()
        mode = "--dry-run" if dry_run else "--yes"
        # On Cloud Build a promotion is a build of its own, so only a release from another environment has been checked.
        checked = (CHECKED,) if source or self._run.system != "cloudbuild" else ()
        status = self.call(*KIT, "deploy", mode, *checked, *_flags("PROMOTE_FLAGS"), *release, "--", env)
        if dry_run and status in (0, Refusal.exit_code):
            self._diff(env)  # it says what it could not compare, and holds no promotion back
        return status

    def rollback(self, env: str) -> int:
        # With the commit named, a retry is refused rather than going one release further back.
        to = os.environ.get("ROLLBACK_TO")
        target = ("--", env, to) if to else ("--commit", self._commit, "--", env)
        return self.call(*KIT, "rollback", "--yes", *_flags("ROLLBACK_FLAGS"), *target)

    def upgrade(self, env: str) -> int:
        """A job cannot commit, so what the upgrade changed in the definitions is left as a patch."""
        target = ("--to", to) if (to := os.environ.get("UPGRADE_TO")) else ()
        status = self.call(*KIT, "env", "upgrade", "--yes", *_flags("UPGRADE_FLAGS"), *target, "--", env)
        root = self._project.root
        if git_root(root):
            Git(root, "add", "--intent-to-add", FOLDER).output()  # a side-by-side upgrade writes a new definition
            self._report("upgrade.patch", Git(root, "diff", "--", ".").output())
        return status

    @contextmanager
    def logged_in(self) -> Iterator[None]:
        with scratch_folder() as folder:
            self._environ |= log_in(folder)
            yield

    def call(self, *command: str | Path) -> int:
        try:
            status = subprocess.Popen(command, cwd=self._project.root, env=self._environ).wait()
        except KeyboardInterrupt:
            # A cancelled job's signal may reach only this process, and a deploy has its lease to give back.
            # It may also come before Popen has returned, so the command is found among the children.
            _, running = psutil.wait_procs(psutil.Process().children(), 1)
            for process in running:
                with suppress(psutil.NoSuchProcess):
                    process.terminate()
            psutil.wait_procs(running)
            raise
        return shell_status(status)

    def _plan(self, name: str) -> tuple[int, str]:
        """Whoever may look a Composer environment up may also change its Airflow, so a branch gets the bucket alone."""
        env = self._project.read(name)[0] if name in self._project.names else None
        files_only = bool(env and env.composer and env.bucket)
        command = ("sync", "--dry-run") if files_only else ("deploy", "--dry-run", CHECKED)
        done = self._captured(*command, "--", name, stderr=subprocess.STDOUT)
        note = ""
        if files_only:
            note = f"This is the plan for {name}'s files. Its settings were not compared.\n"
        elif env and env.composer and done.returncode == Failure.exit_code:
            note = (
                f"Give the plan account no role in Composer, since any would let a branch change Airflow. Name "
                f"{name}'s `bucket` in {env.where().file}, and the plan needs only to read that.\n"
            )
        return done.returncode, done.stdout + note

    def _diff(self, env: str, *options: str) -> int:
        done = self._captured("diff", "--markdown", *options, "--", env)
        # An earlier comment must not stand for this commit.
        self._report(self.diff_report.name, done.stdout or "**Nothing was compared.** The job's log says why.\n")
        return done.returncode

    def _captured(self, *args: str, stderr: int | None = None) -> subprocess.CompletedProcess[str]:
        """For a report, which must stay plain text where FORCE_COLOR is set for the job's log."""
        root, pipe, environ = self._project.root, subprocess.PIPE, self._environ | {"NO_COLOR": "1"}
        return subprocess.run(
            (*KIT, *args), cwd=root, env=environ, stdout=pipe, stderr=stderr, encoding="utf-8", errors="replace"
        )

    def _airflow_for_tests(self) -> str | None:
        """The environment to test in, if the tests need an Airflow. Others may use the toolkit, which is not there."""
        lacking = find_spec("airflow") is None and any(map(_USES_AIRFLOW.search, self._unit_test_code()))
        envs = sorted(self._project.readable(), key=lambda env: env.name != "local")
        return next((env.name for env in envs if env.target and (env.test_packages or lacking)), None)

    def _unit_test_code(self) -> Iterator[bytes]:
        root = self._project.root
        paths = (path for path in root.glob("tests/**/*.py") if not path.is_relative_to(root / _integration_tests()))
        return (path.read_bytes() for path in paths)

    def _cache_database_for_tests(self) -> None:
        """Only the deep check's job saves the cache, so the tests would otherwise migrate one in every pipeline."""
        from composerkit.operations.check.venv import venv_for
        from composerkit.operations.develop.workspace import empty_database

        with suppress(Failure):  # the tests' job meets it again, and reports it
            if name := self._airflow_for_tests():
                empty_database(venv_for(self._project.load(name)), SILENT)

    def _pytest(self, *args: str) -> int:
        return self.call(sys.executable, "-m", "pytest", "--junitxml", self._reports / "junit.xml", *args)

    def _report(self, name: str, text: str) -> None:
        (self._reports / name).write_text(text, encoding="utf-8", newline="")
        self._show(text)
        if text and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
            with open(summary, "a", encoding="utf-8") as page:
                as_code = [f"### {name}\n\n", *(f"    {line}\n" for line in text.splitlines())]
                page.writelines(["\n", text] if name.endswith(".md") else as_code)

    @cached_property
    def _reports(self) -> Path:
        state = (git_root(self._project.root) or self._project.root) / OWN_FOLDER
        hide_from_git(state)
        (state / "reports").mkdir(exist_ok=True)
        return state / "reports"

    @property
    def _commit(self) -> str:
        if not self._run.commit:
            raise WrongUsage(
                "This job acts on its pipeline's commit, but the CI variables name no commit. Run it in a pipeline."
            )
        return self._run.commit


def _flags(variable: str) -> list[str]:
    return os.environ.get(variable, "").split()


def _integration_tests() -> str:
    return os.environ.get("KIT_INTEGRATION") or "tests/integration"
