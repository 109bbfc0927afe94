"""How much of an earlier state a rollback can restore without breaking a rule between owners.

A sync that breaks one is refused. In an emergency one clash must not block the rest, so that part stays as it is.
"""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from composerkit.airflow.settings import variable_of
from composerkit.checks.analysis.parsing import has_quoted
from composerkit.core.data.names import files_inside_files
from composerkit.core.wording import some
from composerkit.releases.formats.manifest import Config, File, Manifest
from composerkit.releases.planning.clashes import same_dag_ids, with_other_content
from composerkit.releases.view import BucketView, matches
from composerkit.storage.base import Store
from composerkit.worker.settings import environ_of, new_clashes


def restorable(
    store: Store, view: BucketView, owner: str, past: Manifest, unowned: dict[str, File], take_over: Collection[str]
) -> tuple[Manifest, dict[str, File], list[str]]:
    """The manifest and the unowned objects to restore, and a warning for each part that stays."""
    live, files = view.live(owner), unowned | past.files
    reasons = list(_clashes(view, owner, past, files, take_over))
    if view.unreadable():
        reasons += _doubts(store, view, owner, past, files)
    staying = {name for names, _ in reasons for name in names}
    rest, kept = past.without(staying), live.without(live.files.keys() - staying)
    config, settings = _config(view, owner, past.config)
    warnings = [f"{some(sorted(names))} stays as it is, since {why}." for names, why in (*reasons, *settings) if names]
    warnings += [
        f"The manifest of {other} is damaged, so whatever may be theirs is left alone. "
        "They can fix it with sync --repair."
        for other in view.unreadable()
    ]
    restored = replace(past, files=rest.files | kept.files, dags=rest.dags | kept.dags, config=config)
    return restored, {name: file for name, file in unowned.items() if name not in staying}, warnings


_Reason = tuple[Collection[str], str]  # what stays, and why


def _clashes(
    view: BucketView, owner: str, past: Manifest, files: dict[str, File], take_over: Collection[str]
) -> Iterator[_Reason]:
    for other in sorted(view.state.owners.keys() - {owner}):
        taken = files.keys() if other in take_over else ()
        claims = [(name, content) for name, content in view.claims(other) if name not in taken]
        yield with_other_content(files, claims), f"{other} deploys it; --take-over {other} restores it too"
        yield _in_the_way(files, {name for name, _ in claims}), f"{other} has a file or a folder in its way"
        for dag_id, file, _ in same_dag_ids(past.dags, view.live(other).without(taken).dags):
            yield [file], f"{other} now uses the DAG id `{dag_id}`"


def _doubts(store: Store, view: BucketView, owner: str, past: Manifest, files: dict[str, File]) -> Iterator[_Reason]:
    """Without an owner's manifest, any object that nobody else claims may be theirs, and so may a shared one."""
    live, unreadable = view.live(owner), view.unreadable()
    claimed = {name for each in view.state.owners for name, _ in view.claims(each)}
    unknown = view.objects.keys() - claimed
    shared = view.maybe_shared(owner) & live.files.keys()
    names = {name for name in shared if name not in files or files[name].content != live.files[name].content}
    names |= {name for name in unknown & files.keys() if not matches(view.objects[name], files[name].content)}
    yield names | _in_the_way(files, unknown), f"{some(unreadable)} may deploy it"

    if returning := past.dags.keys() - live.dags.keys():
        modules = [name for name in unknown - files.keys() if name.startswith("dags/") and name.endswith(".py")]
        texts = store.read_many(modules).values()
        for dag_id in sorted(returning):
            if any(has_quoted(text, dag_id) for text in texts):
                yield [past.dags[dag_id].file], f"{some(unreadable)} may use the DAG id `{dag_id}`"


def _in_the_way(ours: Collection[str], theirs: set[str]) -> set[str]:
    """Those of our names that would be both a file and a folder beside theirs."""
    pairs = files_inside_files({*ours, *theirs})
    return {name for pair in pairs for name, other in (pair, pair[::-1]) if name in ours and other in theirs}


def _config(view: BucketView, owner: str, past: Config) -> tuple[Config, list[_Reason]]:
    """Workers run with every owner's settings together, so one that another owner now sets differently stays."""
    now, then = environ_of(live := view.live(owner).config), environ_of(past)
    changing = {name for name, value in then.items() if now.get(name) != value}
    reasons: list[_Reason] = []
    for other in sorted(view.state.owners.keys() - {owner}):
        if other in view.unreadable():
            reasons.append((changing, f"{other} may set it for workers"))
        else:
            clashing = new_clashes(live, past, view.live(other).config)
            reasons.append((clashing, f"{other} now sets it to another value for workers"))
    staying = {name for names, _ in reasons for name in names}
    if not staying:
        return past, []
    restored = {keys: value for keys, value in past.by_keys().items() if variable_of(keys) not in staying}
    kept = {keys: value for keys, value in live.by_keys().items() if variable_of(keys) in staying}
    return Config.from_keys(restored | kept), reasons
