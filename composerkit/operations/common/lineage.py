"""Who changed which live file, and from which history: what a release records of it, and what a later plan undoes."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.threads import background
from composerkit.core.wording import some
from composerkit.definitions.model import Environment
from composerkit.releases.formats.layout import requirements_name
from composerkit.releases.formats.manifest import Config, FileVersion, Lineage, Manifest, Work
from composerkit.releases.formats.state import Origin, Owner
from composerkit.releases.planning.plan import WRITES, FilePlan, WantedFiles
from composerkit.sources.git.checkout import ancestry, has_commit, is_ancestor, main_lines, past_versions, tracked

MOST_ANCESTORS = 5000  # 26 kB of a manifest
_ABBREVIATED = 10
_REMOVALS_KEPT = 20  # work that left no file behind is remembered among this many newest


class Undone(Struct, frozen=True):
    """Another person's unmerged work, which a plan undoes."""

    who: str
    branch: str | None
    commit: str
    files: list[str]
    settings: list[str]

    def __str__(self) -> str:
        place = f"branch {self.branch}" if self.branch else f"commit {self.commit[:8]}"
        what = some([*self.files, *(f"the setting {name}" for name in self.settings)], 10)
        return f"This undoes unmerged work that {self.who} deployed from {place}: {what}."


def undone_by(
    env: Environment, owner: Owner, live: Manifest, origin: Origin, plan: FilePlan, config: Config, who: str
) -> list[Undone]:
    """Work is merged if this commit or the default branch has its commit or, as after a squash, its bytes."""
    touched, reset = {*plan.named(*WRITES, "remove")}, live.config.changes_to(config).keys()
    others = [work for work in _work_in(owner, live) if work.who != who]
    others = [work for work in others if not (touched.isdisjoint(work.files) and reset.isdisjoint(work.settings))]
    others = [work for work in others if work.dirty or not origin.contains(work.commit)]
    if not others:
        return []
    tips = _tips(env.root, origin)
    others = [work for work in others if work.dirty or not any(is_ancestor(env.root, work.commit, t) for t in tips)]
    merged = _committed(env, live, tips, {name for work in others for name in touched.intersection(work.files)})
    undone: dict[tuple[str, str | None], Undone] = {}
    for work in others:
        names = touched.intersection(work.files) - merged
        unmerged = {file for file in {*work.settings.values()} if not _was_committed(env.root, tips, file)}
        settings = {name for name, file in work.settings.items() if name in reset and file in unmerged}
        if names or settings:
            entry = undone.setdefault((work.who, work.branch), Undone(work.who, work.branch, work.commit, [], []))
            entry.files[:] = sorted({*entry.files, *names})
            entry.settings[:] = sorted({*entry.settings, *settings})
    return list(undone.values())


def lineage_of(env: Environment, owner: Owner, live: Manifest, wanted: WantedFiles, who: str) -> Lineage | None:
    if (origin := wanted.origin) is None:
        return None
    history = background(ancestry, env.root, origin.commit, MOST_ANCESTORS)
    written = {name for name, file in wanted.files.items() if _differs(live, name, file.content.sha256)}
    removed = live.files.keys() - wanted.files.keys()
    # Dropping a file that this history never had is nobody's work.
    can_tell = removed and has_commit(env.root, origin.commit)
    ours = written | (_committed(env, live, [origin.commit], removed) if can_tell else set())
    reset = live.config.changes_to(wanted.config)
    settings = _as_written(env, reset, wanted.config)
    own = Work(who, origin.commit, tuple(sorted(ours)), origin.branch, origin.dirty, settings)
    work = [own] if ours or settings else []
    touched = written | removed
    for earlier in _work_in(owner, live):
        names = tuple(name for name in earlier.files if name not in touched)
        kept = {name: file for name, file in earlier.settings.items() if name not in reset}
        if work and replace(work[-1], files=(), settings={}) == replace(earlier, files=(), settings={}):
            work[-1] = replace(earlier, files=(*work[-1].files, *names), settings=work[-1].settings | kept)
        elif kept or (names and (len(work) < _REMOVALS_KEPT or any(name in wanted.files for name in names))):
            work.append(replace(earlier, files=names, settings=kept))

    commits, complete = history.result()
    known = dict.fromkeys(commit[:_ABBREVIATED] for commit in (*commits, *origin.ancestors))
    before = owner.live and owner.live.origin
    if not complete and before and live.lineage and before.commit[:_ABBREVIATED] in known:
        known |= dict.fromkeys(live.lineage.ancestors.split())  # a shallow clone adds to what the bucket knows
    return Lineage(" ".join(list(known)[:MOST_ANCESTORS]), complete, tuple(work))


def precedes_live(origin: Origin, live: Origin, owner: Owner, lineage: Lineage | None) -> bool | None:
    """Whether a commit is an ancestor of the live one, for a clone that cannot say. None if it may be."""
    released = owner.live and owner.live.origin
    known = {commit[:_ABBREVIATED] for commit in live.ancestors}
    if lineage and released:
        known.update(lineage.ancestors.split())
        if origin.commit[:_ABBREVIATED] in known:
            return True
        if lineage.complete and live.contains(released.commit):
            return False
    made = live.time or (owner.live.time.timestamp() if owner.live else None)
    if made is None or (origin.time and origin.time > made):
        return False
    # Another branch, which left the live commit's history at a place that is known.
    forks = any(commit[:_ABBREVIATED] in known for commit in origin.ancestors)
    return False if forks and origin.branch and live.branch and origin.branch != live.branch else None


def _differs(live: Manifest, name: str, sha256: str) -> bool:
    return name not in live.files or live.files[name].content.sha256 != sha256


def _as_written(env: Environment, settings: Mapping[str, tuple[str, ...]], config: Config) -> dict[str, FileVersion]:
    """Those that have a value, and that stand in a file which git has and so could merge."""
    values = config.by_keys()
    paths = {name: env.where(*keys).file for name, keys in sorted(settings.items()) if keys in values}
    files = {}
    for path in tracked(env.root, {*paths.values()}):
        with suppress(OSError):  # a switch of branch may have taken it away
            data = (env.root / path).read_bytes()
            files[path] = FileVersion(path, hashlib.sha256(data).hexdigest(), len(data))
    return {name: files[path] for name, path in paths.items() if path in files}


def _was_committed(root: Path, tips: list[str], file: FileVersion) -> bool:
    versions = past_versions(root, tips, {file.path: file.size})
    return any(hashlib.sha256(data).hexdigest() == file.sha256 for _, data in versions)


def _work_in(owner: Owner, live: Manifest) -> tuple[Work, ...]:
    """A release that does not say counts as the work of whoever made it."""
    if live.lineage:
        return live.lineage.work
    if not (owner.live and (origin := owner.live.origin)):
        return ()
    return (Work(owner.live.actor.who, origin.commit, tuple(live.files), origin.branch, origin.dirty),)


def _tips(root: Path, origin: Origin) -> list[str]:
    return [*([origin.commit] if has_commit(root, origin.commit) else []), *main_lines(root)]


def _committed(env: Environment, live: Manifest, tips: list[str], names: Collection[str]) -> set[str]:
    """The live objects among these whose bytes the history of these commits holds, in the same place."""
    places = {path: name for name in names if name in live.files for path in _places(env, name)}
    sizes: Mapping[str, int] = {path: live.files[name].content.size for path, name in places.items()}
    return {
        places[path]
        for path, data in past_versions(env.root, tips, sizes)
        if not _differs(live, places[path], hashlib.sha256(data).hexdigest())
    }


def _places(env: Environment, name: str) -> Iterator[str]:
    if name == requirements_name(env.owner) and env.requirements and env.requirements.is_relative_to(env.root):
        yield env.requirements.relative_to(env.root).as_posix()
    yield from filter(None, (source.path_of(name) for source in env.sources))
