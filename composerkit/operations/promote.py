"""Ship one environment's live release to another, byte for byte."""

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from composerkit.core.errors import WrongUsage, refuse, refuse_errors
from composerkit.core.wording import some
from composerkit.definitions.model import Environment
from composerkit.operations.common.context import Context
from composerkit.operations.common.guards import Intent, judge, refusal
from composerkit.operations.common.provenance import SettingsFiles, read_commit
from composerkit.operations.common.publish import Publish
from composerkit.operations.sync.operation import mapped_prefixes, release_findings, worker_config
from composerkit.releases.drift import drift_of
from composerkit.releases.formats import layout
from composerkit.releases.formats.manifest import File
from composerkit.releases.formats.state import Origin
from composerkit.releases.packs.unpacking import unpack_into
from composerkit.releases.planning.plan import WantedFiles
from composerkit.releases.view import Bucket, BucketView
from composerkit.sources.git.checkout import has_commit
from composerkit.sources.git.commit import Difference, read_commit_tree
from composerkit.sources.model import Checkout


class Promote(Publish):
    """The live release of `source`, as a release here. Refuses one that is not exactly what runs there."""

    def __init__(
        self, context: Context, source: Environment, commit: str | None = None, *, applies: bool = False
    ) -> None:
        """`applies` says that the definition is applied to Composer along with it."""
        super().__init__(context)
        self.source, self._commit, self._applies = source, commit, applies

    @cached_property
    def checkout(self) -> Checkout | None:
        return read_commit(self.context.env)[0]

    @cached_property
    def source_bucket(self) -> Bucket:
        return self.context.for_environment(self.source).bucket

    @property
    def files(self) -> dict[str, File]:
        return self._promoted.files

    @property
    def origin(self) -> Origin | None:
        return self._promoted.origin

    def names(self) -> Iterable[str]:
        return self.files

    def wanted(self, view: BucketView) -> WantedFiles:
        origin = replace(self.origin, dirty=True) if self.origin and self._promoted.difference else self.origin
        files = {name: replace(file, place=None) for name, file in self.files.items()}
        return replace(self._promoted, files=files, origin=origin)

    @cached_property
    def _promoted(self) -> WantedFiles:
        """With its files where the source's packs hold them."""
        source, env, waivers, settings = self.source, self.context.env, self.context.waivers, self.settings
        if source.destination == env.destination:
            raise WrongUsage(f"{source.name} and {env.name} deploy to the same place.")
        if _mapping(source) != _mapping(env) and not waivers.waives("--allow-other-sources"):
            raise refusal(
                "other-sources",
                f"{source.name} and {env.name} differ in `sources` or `requirements`, so {env.name} would get files "
                f"meant for {source.name}. Sync {env.name} from the commit instead, or pass --allow-other-sources.",
            )
        findings = release_findings(self.context)
        refuse_errors(findings)
        view, remote = self.source_bucket.observe(), self.checkout.remote if self.checkout else None
        refuse(judge(Intent(env=source, state=view.state, waivers=waivers, remote=remote), "owner").objections)
        manifest, origin = view.live(source.owner), view.state.owner(source.owner).origin
        renamed = {layout.requirements_name(source.owner): layout.requirements_name(env.owner)}
        return WantedFiles(
            kind="promote",
            source=f"{source.name} release {_running_release(source, view, self._commit)}",
            files={renamed.get(name, name): file for name, file in manifest.files.items()},
            supply=lambda needed, spool: unpack_into(
                self.source_bucket.store, (self.files[name] for name in needed), spool
            ),
            dags=manifest.dags,
            config=worker_config(env),
            origin=origin,
            difference=self._compare(settings, origin),
            findings=tuple(findings),
            prefixes=mapped_prefixes(env),
        )

    def _compare(self, settings: SettingsFiles, origin: Origin | None) -> Difference:
        """Files come from the bucket and settings from this disk, yet history names one commit for both."""
        env, carries_settings = self.context.env, self.context.platform.pulls_releases
        if origin is None or not (carries_settings or self._applies):
            return Difference()
        if self.checkout is None or not has_commit(env.root, origin.commit):
            return Difference(settings.definitions)
        tree = read_commit_tree(env.root, origin.commit, modes=self.checkout.keeps_modes)
        return settings.compare(tree, applied=not carries_settings)


def _running_release(source: Environment, view: BucketView, commit: str | None) -> int:
    owner, name = view.state.owner(source.owner), source.name
    if owner.live is None or not view.live(source.owner).files:
        raise refusal("source-empty", f"{source.owner} has nothing live in {name}. Deploy there first.")
    if owner.unfinished:
        number = owner.unfinished[-1].number
        raise refusal("source-unfinished", f"release {number} in {name} has not finished. Let it, or sync again.")
    if view.live(source.owner).partial:
        raise refusal("source-partial", f"release {owner.live.number} in {name} is partial. Sync all of {name} first.")
    if drift := drift_of(view, source.owner):
        raise refusal(
            "source-drifted",
            f"{name} has drifted from release {owner.live.number}, so that release is not what ran there: "
            f"{some([f'{item.name} ({item.kind})' for item in drift])}. Sync {name} again first.",
        )
    if commit and not (owner.origin and owner.origin.is_named(commit) and not owner.origin.dirty):
        runs = f"commit {owner.origin}" if owner.origin else "files with no commit"
        raise refusal("source-commit", f"{name} runs {runs}, not {commit[:8]}. Deploy that commit there first.")
    return owner.live.number


def _mapping(env: Environment) -> object:
    return {(each.path, each.to, each.include, each.exclude, each.built) for each in env.sources}, env.requirements
