"""Whether what a command ships, files and settings alike, is a commit's. Every command asks here."""

import os
import re
from collections.abc import Mapping
from typing import Self

from msgspec import Struct

from composerkit.core.errors import Refusal
from composerkit.core.redacting import without_credentials
from composerkit.core.wording import some
from composerkit.definitions.model import Environment
from composerkit.definitions.project import BASE, FOLDER, defined_by
from composerkit.definitions.reading.nodes import relative_name
from composerkit.definitions.requirements.reader import read_requirements
from composerkit.platforms import kind_of
from composerkit.releases.formats.state import Origin
from composerkit.sources import ci
from composerkit.sources.content import held_file
from composerkit.sources.git.checkout import read_checkout
from composerkit.sources.git.commit import CommitTree, Difference, is_on_disk, read_commit_tree
from composerkit.sources.model import Checkout, SourceFile

_ABBREVIATED = 12
_LONGEST_SUBJECT = 100
# A definition that has none of these keys, here or in the commit, has no say in what a release holds.
_KEYS_ON_COMPOSER = rb"""\b(sources|requirements)["']?\s*:"""
_KEYS_ELSEWHERE = rb"""\b(sources|requirements|overrides|env|env_file|variables|variables_file)["']?\s*:"""


class Provenance(Struct, frozen=True):
    checkout: Checkout | None
    difference: Difference

    @property
    def origin(self) -> Origin | None:
        if (checkout := self.checkout) is None:
            # Cloud Build may bring only the files. The guards get its commit, though nothing proves them to be it.
            run = ci.current()
            if run.system == "cloudbuild" and run.commit:
                return Origin(commit=run.commit, branch=run.branch, dirty=True)
            return None
        return Origin(
            commit=checkout.commit,
            branch=checkout.branch,
            subject=without_credentials(checkout.subject)[:_LONGEST_SUBJECT],
            dirty=bool(self.difference),
            ancestors=tuple(commit[:_ABBREVIATED] for commit in checkout.ancestors),
            time=checkout.time,
        )


def provenance_of_settings(env: Environment) -> Provenance:
    """For a command that applies the definition, and ships no files."""
    settings, (checkout, tree) = SettingsFiles.read(env), read_commit(env)
    return Provenance(checkout, Difference() if tree is None else settings.compare(tree, applied=True))


def read_commit(env: Environment) -> tuple[Checkout, CommitTree] | tuple[None, None]:
    if (checkout := read_checkout(env.root)) is None:
        return None, None
    return checkout, read_commit_tree(env.root, checkout.commit, modes=checkout.keeps_modes)


class SettingsFiles(Struct, frozen=True):
    """The files that an environment is defined by. Read them right after the definition is loaded."""

    env: Environment
    files: dict[str, SourceFile]
    requirements: set[str]

    @classmethod
    def read(cls, env: Environment) -> Self:
        requirements = {relative_name(path, env.root) for path in read_requirements(env).files}
        files = {}
        for name in sorted({*(relative_name(path, env.root) for path in env.files), *requirements}):
            if (path := env.root / name).is_file():
                files[name] = held_file(name, path.read_bytes(), path)
        return cls(env, files, requirements)

    @property
    def definitions(self) -> set[str]:
        return {name for name in self.files if is_definition(self.env, name)}

    def require_unchanged(self) -> None:
        """The definition is read once, so a plan cannot be made anew from files that have changed since."""
        if changed := [name for name, file in self.files.items() if not is_on_disk(file)]:
            raise Refusal(f"{some(changed)} changed while this command ran. Run it again.")

    def compare(self, tree: CommitTree, *, applied: bool, files: Mapping[str, SourceFile] | None = None) -> Difference:
        """With `applied`, all settings count; else those that a release carries. `files` are the scanned sources."""
        env, found, pulled = self.env, Difference(), kind_of(self.env).pulls_releases
        keys = b"" if applied else _KEYS_ELSEWHERE if pulled else _KEYS_ON_COMPOSER
        pip_conf = env.pip_conf and relative_name(env.pip_conf, env.root)
        for name, file in self.files.items():
            if is_definition(env, name):
                tree.compare_file(file, own := Difference(), may_be_ignored=False)
                if own and (re.search(keys, file.read()) or re.search(keys, tree.read(name))):
                    found.changed.add(name)
            elif name in self.requirements:
                tree.compare_file(file, found, may_be_ignored=False)
            elif applied or (pulled and name != pip_conf):
                # Secrets are kept out of git in such files, or written there by the pipeline.
                tree.compare_file(file, found, may_be_ignored=True)
        gone = (name for name in tree.names_in(FOLDER) if not os.path.lexists(env.root / name))
        found.changed.update(name for name in gone if is_definition(env, name))
        if files is not None:
            tree.compare_sources(env.possible_sources, files, found)  # a sparse checkout may have left one out
        return found


def is_definition(env: Environment, name: str) -> bool:
    folder, _, file = name.rpartition("/")
    return folder == FOLDER and defined_by(file) in (env.name, BASE)
