"""The two things that a diff compares: files, each with the settings and packages that go with them."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.errors import Failure, refuse_errors
from composerkit.core.wording import some
from composerkit.definitions import Environment, Project
from composerkit.definitions.requirements.reader import parse_requirements, read_requirements
from composerkit.operations.common.context import Context
from composerkit.operations.sync.operation import with_requirements
from composerkit.platforms import kind_of
from composerkit.releases.drift import drift_of
from composerkit.releases.formats.layout import requirements_name
from composerkit.releases.formats.manifest import File, Manifest
from composerkit.releases.formats.state import Origin
from composerkit.releases.history.entries import kept_release, manifest_of
from composerkit.releases.packs.unpacking import read_files
from composerkit.releases.view import BucketView, matches
from composerkit.sources.content import held_file
from composerkit.sources.git.checkout import has_commit, tracked
from composerkit.sources.git.export import export
from composerkit.sources.model import Content, SourceFile, Tree
from composerkit.sources.scan import scan
from composerkit.storage.base import Store

LARGEST_READ = 32 << 20  # of a stored file; a larger one is a jar or data


class Side(Struct, frozen=True):
    name: str  # for people, such as "release 4"
    env: Environment
    files: dict[str, SourceFile]  # by object name
    unread: dict[str, Content] = {}  # stored files that are too large to fetch
    notes: list[str] = []
    assumed: list[str] = []  # notes on its settings
    by_hand: list[str] = []  # the objects that the bucket no longer holds as the release has them


def working_tree(env: Environment, name: str = "the working tree", tree: Tree | None = None) -> Side:
    tree = tree or scan(env.root, env.sources)
    refuse_errors(tree.findings)
    return Side(name, env, with_requirements(env, tree))


def commit_side(new: Side, commit: str, scratch: Path) -> Side:
    """What git does not hold is taken from the working tree."""
    name = f"commit {commit[:8]}"
    try:
        env = _definition_at(new.env, commit, scratch)
        if env is None:
            return Side(
                name,
                new.env,
                {},
                notes=[f"{name.capitalize()} does not define {new.env.name}, so everything counts as new."],
            )
        side = working_tree(env, name)
    except Failure as problem:
        failure = Failure(f"Nothing was compared, since {name} cannot be read: {problem}")
        failure.findings = problem.findings
        raise failure from None
    built = {key: file for key, file in new.files.items() if file.built and key not in side.files}
    notes = (
        [f"The built files {some(sorted(built))} are not in git, so both sides use the working tree's."]
        if built
        else []
    )
    return replace(side, files=side.files | built, notes=notes)


def release_side(context: Context, number: int | None, scratch: Path, known: Mapping[str, SourceFile]) -> Side:
    """The live release, if `number` is None. What `known` has too is not fetched."""
    env, state = context.env, context.state()
    owner = state.owner(env.owner)
    if number is not None:
        entry = kept_release(context.bucket.journal, number, of=env.owner)
        assert entry.release
        release, manifest = entry.release, manifest_of(context.bucket, entry)
        origin = release.origin
    elif owner.live:
        release, manifest = owner.live, context.bucket.manifest(owner.live.manifest)
        origin = (None if kind_of(env).pulls_releases else owner.settings_origin) or owner.origin
    else:
        return Side(
            "nothing", env, {}, notes=[f"{env.name} has no release of {env.owner} yet, so everything counts as new."]
        )
    files = fetched(context.bucket.store, manifest.files, known)
    then, assumed = _definition_of(env, manifest, origin, scratch)
    listed = files[name].read() if (name := requirements_name(env.owner)) in files else b""
    if not parse_requirements(listed, then.target).same_as(read_requirements(then)):
        (path := scratch / "requirements.txt").write_bytes(listed)
        then = replace(then, requirements=path)
    notes = [f"A purge took {some(manifest.purged)} out of release {release.number}."] if manifest.purged else []
    unread = {name: file.content for name, file in manifest.files.items() if name not in files}
    return Side(f"release {release.number}", then, files, unread, notes, assumed)


def noting_hand_edits(context: Context, live: Side, new: Side) -> Side:
    """Their code is not run, since nobody has reviewed it."""
    return replace(live, by_hand=sorted(_hand_edits(context, context.bucket.observe(new.files), new)))


def _hand_edits(context: Context, view: BucketView, new: Side) -> set[str]:
    """With the objects of nobody's that a sync would overwrite."""
    edited = {drift.name for drift in drift_of(view, context.env.owner) if drift.kind != "gzip-encoded"}
    return edited | (new.files.keys() & view.unowned())


def with_hand_edits(context: Context, live: Side, new: Side) -> Side:
    """The live release as the bucket holds it now."""
    view, store = context.bucket.observe(new.files), context.bucket.store
    edited = _hand_edits(context, view, new)
    files = {name: file for name, file in live.files.items() if name not in edited}
    unread = {name: content for name, content in live.unread.items() if name not in edited}
    there = {name: view.objects[name] for name in sorted(edited) if name in view.objects}
    files |= {
        n: new.files[n] for n, stored in there.items() if n in new.files and matches(stored, new.files[n].content)
    }
    unread |= {
        n: Content("", "", "", each.size) for n, each in there.items() if n not in files and each.size > LARGEST_READ
    }
    wanted = [name for name in there if name not in files and name not in unread]
    files |= {name: held_file(name, data) for name, data in store.read_many(wanted).items()}
    if not edited:
        return live
    note = f"Changed in the bucket by hand, or by a deploy that did not finish: {some(sorted(edited))}."
    return Side(f"the bucket ({live.name}, with hand edits)", live.env, files, unread, [*live.notes, note])


def fetched(
    store: Store, listed: Mapping[str, File], known: Mapping[str, SourceFile] | None = None
) -> dict[str, SourceFile]:
    same = {
        name: replace(file, executable=listed[name].executable)
        for name, file in (known or {}).items()
        if name in listed and listed[name].content == file.content
    }
    rest = {name: file for name, file in listed.items() if name not in same and file.content.size <= LARGEST_READ}
    return same | {
        name: SourceFile("", name, rest[name].content, rest[name].executable, data)
        for name, data in read_files(store, rest).items()
    }


def _definition_of(
    env: Environment, manifest: Manifest, origin: Origin | None, scratch: Path
) -> tuple[Environment, list[str]]:
    """A release stores the settings of self-hosted workers. The image, and Composer's settings, are in its commit."""
    then = None
    if origin and not origin.dirty and has_commit(env.root, origin.commit):
        with suppress(Failure):
            then = _definition_at(env, origin.commit, scratch)
    unknown = "version of Airflow" if kind_of(env).pulls_releases else "image and settings"
    notes = (
        []
        if then
        else [f"This clone does not have the release's commit, so both sides use the working tree's {unknown}."]
    )
    if not kind_of(env).pulls_releases:
        return then or env, notes
    config = manifest.config
    return replace(then or env, overrides=config.overrides, env=config.env, variables=config.variables), notes


def _definition_at(env: Environment, commit: str, scratch: Path) -> Environment | None:
    project = Project(export(env.root, commit, scratch.resolve() / "commit"), is_copy=True)
    if env.name not in project.names:
        return None
    for path in env.files:  # such as a dotenv file that git ignores
        if path.is_file() and path.is_relative_to(env.root) and path.suffix not in (".yaml", ".yml"):
            name = path.relative_to(env.root).as_posix()
            if not (project.root / name).exists() and not tracked(env.root, [name]):
                (project.root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, project.root / name)
    return project.load(env.name)
