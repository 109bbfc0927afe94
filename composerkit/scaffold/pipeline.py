"""The pipeline that `init` writes, for the CI system that the repository uses."""

import json
from collections.abc import Collection
from importlib import metadata
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import jinja2

from composerkit.scaffold.files import TEMPLATES, quoted, rendered, yaml_text
from composerkit.sources.ci import System
from composerkit.sources.git.checkout import https_remote
from composerkit.sources.git.command import git_root, repository_prefix

Choice = System | Literal["none"]

GITLAB, TEMPLATE = ".gitlab-ci.yml", "ci/composerkit.yml"
WORKFLOW = ".github/workflows/composerkit.yml"
URL_VARIABLE = "COMPOSERKIT_URL"
STAGES = ("dev", "staging", "prod")
# In order. What `init` wrote comes before other workflows, which may do no more than label issues.
_SIGNS: tuple[tuple[System, str], ...] = (
    ("gitlab", GITLAB),
    ("github", WORKFLOW),
    ("cloudbuild", "*cloudbuild*.y*ml"),
    ("cloudbuild", "*cloudbuild*.json"),
    ("cloudbuild", "*cloudbuild/*.y*ml"),
    ("github", ".github/workflows/*.y*ml"),
)


def system_in_use(root: Path) -> System:
    folders = (root, git_root(root) or root)
    return next((system for system, sign in _SIGNS for folder in folders if any(folder.glob(sign))), "gitlab")


class Pipeline:
    def __init__(self, root: Path, system: Choice, environments: Collection[str], requirements: Path | None) -> None:
        self._root, self._system, self._requirements = root, system, requirements
        self._stages = [name for name in STAGES if name in environments]
        self._folder, self._url = repository_prefix(root), own_git_url()

    def files(self) -> dict[str, str]:
        if self._system == "gitlab":
            return self._gitlab()
        if self._system == "github":
            return {WORKFLOW: self._render("github")}
        if self._system == "cloudbuild":
            main = self._root / "cloudbuild.yaml"
            is_taken = main.is_file() and b"composerkit" not in main.read_bytes()
            names = {build: f"cloudbuild-{build}.yaml" for build in ("plan", "deploy", "operate")}
            names |= {} if is_taken or (self._root / names["deploy"]).exists() else {"deploy": main.name}
            return {name: self._render("cloudbuild", build) for build, name in names.items()}
        return {}

    def notes(self, created: Collection[str]) -> list[str]:
        written = [name for name in self.files() if name in created and name != TEMPLATE]
        if not written:
            kept = f"{GITLAB} stays as it is. To use composerkit's jobs, include {TEMPLATE}."
            return [kept] if TEMPLATE in created else []
        notes = (
            []
            if self._url
            else [f"The pipeline installs composerkit from a git URL. Write that URL into {', '.join(written)}."]
        )
        if self._folder and self._system == "gitlab":
            notes.append(f"GitLab reads the {GITLAB} at the repository's root: include {self._folder}{GITLAB} there.")
        if self._folder and self._system == "github":
            notes.append(
                f"GitHub reads workflows at the repository's root: move {self._folder}{WORKFLOW} to {WORKFLOW}."
            )
        return notes

    def _gitlab(self) -> dict[str, str]:
        """A copy of the template, and the inputs that fit this project."""
        inputs = {"composerkit": _no_variables(self._url) if self._url else f"${URL_VARIABLE}"}
        inputs |= {"folder": _no_variables(self._folder)} if self._folder else {}
        if self._requirements and self._requirements.is_relative_to(self._root):
            inputs["requirements"] = self._requirements.relative_to(self._root).as_posix()
        inputs |= {name: "" for name in STAGES if name not in self._stages}
        hint = "# Write composerkit's git URL here (https://HOST/PATH.git@TAG), or set this CI/CD variable."
        lines = ([] if self._url else [hint]) + [f"{name}: {yaml_text(value)}" for name, value in inputs.items()]
        values = {
            "template": yaml_text(self._folder + TEMPLATE),
            "inputs": "\n".join(f"      {line}" for line in lines),
        }
        # A wheel holds the template among the others; a checkout holds it once, where users include it from.
        packaged = TEMPLATES / "composerkit.yml"
        template = packaged if packaged.exists() else TEMPLATES.parents[2] / TEMPLATE
        return dict(rendered("gitlab", values)) | {TEMPLATE: template.read_text(encoding="utf-8")}

    def _render(self, system: System, build: str = "") -> str:
        """Both systems use braces themselves. Users' text goes through the filter `text`."""
        jinja = jinja2.Environment(
            "<%", "%>", "<<", ">>", trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
        )
        escape = _no_expressions if system == "github" else _no_variables
        jinja.filters["text"] = lambda text: quoted(escape(text))
        template = jinja.from_string((TEMPLATES / "pipelines" / f"{system}.yml.jinja").read_text(encoding="utf-8"))
        return template.render(
            build=build,
            url=self._url or "",
            folder=self._folder,
            stages=self._stages,
            repository=https_remote(self._root) or "",
        )


def _no_variables(text: str) -> str:
    return text.replace("$", "$$")


def _no_expressions(text: str) -> str:
    return text.replace("${{", "${{ '${{' }}")


def own_git_url() -> str | None:
    """The commit that this composerkit was installed from, so that the jobs run the one that their template fits."""
    try:
        record = json.loads(metadata.distribution("composerkit").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return None
    url, source = urlsplit(record.get("url", "")), record.get("vcs_info", {})
    if source.get("vcs") != "git" or not url.hostname:
        return None
    # A job has no SSH key, and the user's own password must stay out of the repository.
    server = f"https://{url.hostname}" if url.scheme == "ssh" else f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    return f"{server}{url.path}@{source['commit_id']}"
