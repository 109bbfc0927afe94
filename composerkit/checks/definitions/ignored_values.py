"""Keeps values out of the bucket that were kept out of git. No name or shape tells a secret from a setting."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator

from composerkit.core.findings import Finding, Location, error
from composerkit.core.wording import some
from composerkit.definitions import Environment
from composerkit.definitions.project import FOLDER
from composerkit.definitions.reading.nodes import relative_name
from composerkit.definitions.references import REFERENCE
from composerkit.definitions.requirements.reader import read_requirements
from composerkit.releases.formats.manifest import Config
from composerkit.sources.git.checkout import tracked
from composerkit.sources.git.ignored import Ignores

_RULE = "ignored-value"


def ignored_value_findings(env: Environment) -> Iterator[Finding]:
    if env.has_scratch_bucket and not env.protected:
        return  # a bucket in `.composerkit/` is as private as the file itself
    yield from generator_findings(env)
    yield from _requirement_findings(env)
    if env.composer or not env.bucket:
        return  # Composer gets the values through its API
    values = Config(env.overrides, env.env, env.variables).by_keys()
    in_clear = {keys for keys, value in values.items() if REFERENCE.sub("", value)}
    for names in _in_private_files(env, in_clear):
        message = (
            f"This file is kept out of git, and a release would store its values in the bucket: {some(names)}. Write "
            'each as "${env:NAME}" and set NAME on the workers, or move what is not secret to a committed file.'
        )
        yield error(_RULE, message, next(iter(names.values())))


def generator_findings(env: Environment) -> Iterator[Finding]:
    """Generated files are committed and deployed, on any platform."""
    rendered = {("variables", generator.variable) for generator in env.generate if generator.variable}
    for names in _in_private_files(env, rendered):
        message = (
            f"This file is kept out of git, and `generate` would write its {some(names)} into DAG files. "
            "Move the list to a committed file, and let the tasks read any secret when they run."
        )
        yield error(_RULE, message, next(iter(names.values())))


def requirements_to_ship(env: Environment) -> bytes | None:
    """Without the comments of a file that is kept out of git. Those of an included file never ship."""
    requirements = read_requirements(env)
    has_comments = b"#" in (requirements.data or b"")
    if env.requirements and has_comments and _private(env, {relative_name(env.requirements, env.root)}):
        return "".join(f"{line.text}\n" for line in requirements.kept).encode()
    return requirements.data


def _requirement_findings(env: Environment) -> Iterator[Finding]:
    """A token may be in any part of a URL. Names and versions pass, since a build step may compile them."""
    lines = [line for line in read_requirements(env).kept if "://" in line.text]
    private = _private(env, {line.location.file for line in lines})
    for line in lines:
        if line.location.file in private:
            message = (
                "This file is kept out of git, and a release would store this line's URL in the bucket. "
                "Move an index to `pip_conf`, or the line to a committed file with ${NAME} in place of any token."
            )
            yield error(_RULE, message, line.location)


def _in_private_files(env: Environment, wanted: Collection[tuple[str, ...]]) -> list[dict[str, Location]]:
    """For each file that is kept out of git, which of the wanted values it writes, and where."""
    files: defaultdict[str, dict[str, Location]] = defaultdict(dict)
    for keys, location in env.origins.items():  # nested keys too, since a map can be merged from several files
        own = keys[:3] if keys[:1] == ("overrides",) else keys[:2]
        if own in wanted:
            files[location.file].setdefault(".".join(own[1:]), location)
    private = _private(env, files)
    return [names for file, names in files.items() if file in private]


def _private(env: Environment, files: Collection[str]) -> set[str]:
    if not files:
        return set()
    # Most files are committed, which one quick question settles.
    others = set(files) - {file for file in tracked(env.root, files) if not (env.root / file).is_symlink()}
    if not others:
        return others
    root = os.path.realpath(env.root)
    with Ignores(root) as ignores:
        return {file for file in others if _is_private(ignores, root, file)}


def _is_private(ignores: Ignores, root: str, file: str) -> bool:
    if os.path.dirname(file) == FOLDER and ignores.ignores_folder(root):
        return False  # where git ignores the whole project, that says nothing of its definitions
    return ignores.keeps_out(os.path.join(root, file), in_git=ignores.in_git(os.path.join(root, FOLDER)))
