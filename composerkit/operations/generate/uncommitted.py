"""Generated files that git ignores are in no commit, so they stand for the files that they are made from."""

import posixpath
import re

from composerkit.core.errors import Refusal
from composerkit.core.wording import some
from composerkit.definitions import Environment, Project
from composerkit.definitions.reading.nodes import FindingLog, relative_name
from composerkit.operations.generate.parameters import parameter_files
from composerkit.sources.content import held_file
from composerkit.sources.git.commit import CommitTree, Difference
from composerkit.sources.git.ignored import Ignores


def compare_generated(env: Environment, tree: CommitTree, found: Difference) -> bool:
    """Refuses such files where they are missing or out of date. Says whether the environment has any."""
    root = env.root.resolve()
    with Ignores(str(root)) as ignores:
        ignored = [one for one in env.generate if ignores.ignores(str(root / re.sub(r"\{\{.*?\}\}", "x", one.to)))]
        if not ignored:
            return False
        from composerkit.operations.generate.operation import generate

        paths = [change.path for change in generate(Project(env.root), write=False).changes]
        stale = [path for path in paths if _is_in_sources(env, path) and ignores.ignores(str(root / path))]
    if stale:
        raise Refusal(f"generated files are missing or out of date: {some(stale)}. Run `composerkit generate`.")
    for generator in ignored:
        template = env.root / generator.template
        parameters = parameter_files(generator, env.root, FindingLog()) if generator.parameters else []
        # A template may include those beside it.
        for path in {*template.parent.glob(f"*{template.suffix}"), template, *parameters}:
            if path.is_file():
                file = held_file(relative_name(path, env.root), path.read_bytes(), path)
                tree.compare_file(file, found, may_be_ignored=True)
        if generator.parameters and not (env.root / generator.parameters).is_file():
            folders = {posixpath.split(relative_name(path, env.root))[0] for path in parameters}
            committed = (name for folder in folders for name in tree.names_in(folder))
            found.changed.update(name for name in committed if not (env.root / name).exists())
    return True


def _is_in_sources(env: Environment, path: str) -> bool:
    return any((env.root / path).is_relative_to(env.root / source.path) for source in env.sources)
