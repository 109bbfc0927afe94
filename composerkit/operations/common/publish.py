"""What sync, rollback and promote share: observe, plan, pass the guards, wait for the turn, apply."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.errors import Failure, refuse, refuse_errors
from composerkit.core.threads import background
from composerkit.core.wording import some
from composerkit.operations.common.audit import audit
from composerkit.operations.common.commit_order import commit_of_files
from composerkit.operations.common.context import Context, actor_of
from composerkit.operations.common.guards import Scope, judge
from composerkit.operations.common.guards.intent import FilesIntent, Watching
from composerkit.operations.common.lineage import Undone, lineage_of, undone_by
from composerkit.operations.common.operation import Operation, Outdated, Plan
from composerkit.operations.common.provenance import Provenance, SettingsFiles
from composerkit.releases.apply import Deployer, apply, noted
from composerkit.releases.formats.codec import Damaged
from composerkit.releases.formats.layout import requirements_name
from composerkit.releases.formats.state import Release, State
from composerkit.releases.journal import Head, Moment, Overtaken
from composerkit.releases.lease import wait_turn
from composerkit.releases.planning.plan import WRITES, FilePlan, WantedFiles
from composerkit.releases.planning.planner import plan_files
from composerkit.releases.view import Bucket, BucketView
from composerkit.sources.git.commit import Difference
from composerkit.sources.model import Checkout
from composerkit.storage.base import Changed

ATTEMPTS = 4  # against files that keep changing, here or in the bucket


class ReleasePlan(Plan, frozen=True, kw_only=True):
    bucket: str
    owner: str
    files: FilePlan
    undoes: tuple[Undone, ...]  # a warning tells of each
    live: Release | None
    view: BucketView  # what was observed, which every write is conditional on
    wanted: WantedFiles


class Published(Struct, frozen=True):
    release: Release | None  # the one made, if any
    live: Release | None


class Publish(Operation[ReleasePlan, Published]):
    """A subclass says where the wanted tree comes from."""

    watching: Watching | None = None
    by_deploy = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.add_imported_dags: Callable[[WantedFiles], WantedFiles] | None = (
            None  # adds what importing the files has shown
        )
        self._waited = 0.0
        self._turn: Head | None = None  # as the last wait ended, so that a dead deploy is waited for only once
        self._attempts = 0

    @property
    def checkout(self) -> Checkout | None:
        return self.context.checkout_if_readable

    @cached_property
    def settings(self) -> SettingsFiles:
        return SettingsFiles.read(self.context.env)

    @abstractmethod
    def names(self) -> Iterable[str]:
        """The objects that may be written, as far as that is known without the bucket."""

    @abstractmethod
    def wanted(self, view: BucketView) -> WantedFiles: ...

    @property
    def bucket(self) -> Bucket:
        return self.context.bucket

    @cached_property
    def _deployer(self) -> Deployer:
        env, checkout = self.context.env, self.checkout
        remote = checkout.remote if checkout else None
        return Deployer(
            owner=env.owner, actor=actor_of(checkout), remote=remote, protects=env.protected, by_deploy=self.by_deploy
        )

    def plan(self) -> ReleasePlan:
        """Unless this is a dry run, it waits for a running deploy that would matter."""
        context, bucket = self.context, self.bucket
        repair = (context.env.owner, *context.waivers.yielding) if context.waivers.repair else ()
        bucket.watch_packs(context.env.owner)
        head: Head | None = None
        while True:
            view = bucket.observe(self.names(), after=head, repair=repair)
            wanted, files = self._plan_files(view)
            if not view.covers(self.names()) or (not view.ordered and _rests_on_listing(view, files)):
                head = view.head
                continue
            plan = self._judged(view, wanted, files, bucket.store.url)
            if context.dry_run or not view.state.running:
                return plan
            if not (plan.pending or plan.objections or self._noted(plan) != view.state):
                return plan
            refuse(context.lock_objections(view.state))
            head = self._wait_turn(view.head)

    def perform(self, review: Callable[[ReleasePlan], bool] | None = None) -> tuple[ReleasePlan, Published]:
        """New files are of no use while a killed command's drain lets no task start."""
        if not self.context.platform.as_composer or self.by_deploy or self.watching:
            return super().perform(review)
        from composerkit.releases.drain_record import read_drain

        drain = background(read_drain, self.bucket.store)
        done = super().perform(review)
        try:
            record, _ = drain.result()
        except Failure as problem:
            self.context.progress.warn(str(problem))
            return done
        if record and record.id != self.context.composer.own_drain:
            from composerkit.operations.env.drain import Drain

            Drain(self.context).recover_in_passing(record)
        return done

    def plan_for_new_bucket(self) -> ReleasePlan:
        """For an environment that is yet to be created. Plan again to apply it."""
        view = BucketView.of_nothing(Head(0, State(), Moment.now(self.context.clock)))
        return self._judged(view, *self._plan_files(view), "a new bucket")

    def is_guarded(self, plan: ReleasePlan) -> bool:
        return True  # even with no file to change, the commit is recorded

    def covers(self, confirmed: ReleasePlan, plan: ReleasePlan) -> bool:
        """A plan names files and not their bytes, so the same plan may stand for other content or another commit."""

        def at_stake(plan: ReleasePlan) -> object:
            return plan.files, plan.wanted.files, plan.wanted.config, plan.wanted.origin, plan.protected, plan.undoes

        return at_stake(confirmed) == at_stake(plan)

    def apply(self, plan: ReleasePlan) -> Published:
        try:
            if not plan.files.is_release:
                self._record_commit(plan)
                return Published(None, plan.live)
            head = self._write(plan)
        except Overtaken:
            raise Outdated from None
        except Damaged:
            if self.context.state().purges == plan.view.state.purges:
                raise
            raise Outdated from None  # a purge took the bytes while the question waited
        except Changed as problem:
            self._attempts += 1
            if self._attempts == ATTEMPTS:
                raise Failure(f"{problem} It kept changing. Try again when nothing else is writing to it.") from problem
            self.context.progress.note(f"{problem} Planning again.")
            raise Outdated from None
        release = head.state.owner(plan.owner).live
        assert release
        gist = f"release {release.number}" + (f", commit {release.origin}" if release.origin else "")
        audit(self.context, release.kind, {"bucket": plan.bucket, "release": release}, gist, release.actor)
        self._clean(head)
        return Published(release, release)

    def _plan_files(self, view: BucketView) -> tuple[WantedFiles, FilePlan]:
        wanted = self.wanted(view)
        if self.add_imported_dags:
            wanted = self.add_imported_dags(wanted)
        return wanted, plan_files(view, self.context.env.owner, wanted, self.context.waivers)

    def _judged(self, view: BucketView, wanted: WantedFiles, files: FilePlan, bucket: str) -> ReleasePlan:
        env, deployer = self.context.env, self._deployer
        owner, live = view.state.owner(env.owner), view.live(env.owner)
        # A rollback goes back to any commit, so the clone that it is run from says what is merged.
        here = Provenance(self.checkout, Difference()).origin if wanted.kind == "rollback" else wanted.origin
        undoes = undone_by(env, owner, live, here, files, wanted.config, deployer.actor.who) if here else []
        intent = FilesIntent(
            env=env,
            state=view.state,
            waivers=self.context.waivers,
            remote=deployer.remote,
            view=view,
            wanted=wanted,
            plan=files,
            watching=self.watching,
            undoes=tuple(undoes),
        )
        if wanted.kind == "rollback":
            judgement = judge(intent, "lock", "owner")
        else:
            promoted = wanted.kind == "promote"
            commit = commit_of_files(env, owner, wanted.origin, wanted.difference, live.lineage, promoted=promoted)
            intent = replace(intent, commit=commit)
            scopes: list[Scope] = ["lock", "owner", "commit", "files", "promotion" if promoted else "sources"]
            if self.by_deploy:
                scopes.append("deploy")
            judgement = judge(intent, *scopes)
        colleagues = dict.fromkeys(work.who for work in intent.undoes)
        return ReleasePlan(
            pending=files.is_release,
            risks=(f"This undoes the work of {some(colleagues)}.",) if colleagues else (),
            objections=judgement.objections,
            findings=tuple(refuse_errors(wanted.findings)),
            warnings=(
                *files.warnings,
                *judgement.warnings,
                *map(str, intent.undoes),
                *wanted.warnings,
                *self._package_warnings(wanted, files),
            ),
            state=view.state,
            protected=intent.protected,
            environment=env.name,
            bucket=bucket,
            owner=env.owner,
            files=files,
            undoes=intent.undoes,
            live=owner.live,
            view=view,
            wanted=wanted,
        )

    def _package_warnings(self, wanted: WantedFiles, plan: FilePlan) -> list[str]:
        env, platform = self.context.env, self.context.platform
        is_seen_to = platform.pulls_releases or (self.by_deploy and platform.installs_packages)
        if is_seen_to or wanted.kind == "rollback" or requirements_name(env.owner) not in plan.named(*WRITES):
            return []
        how = f"`composerkit env apply {env.name}`" if platform.installs_packages else "the tool that manages it"
        return [
            "The requirements have changed, but Composer does not install packages from the bucket. "
            f"Unless that is done already, install them with {how}."
        ]

    def _wait_turn(self, head: Head) -> Head:
        if self._turn and self._turn.number == head.number:
            return replace(head, state=self._turn.state)
        context, start = self.context, self.context.clock.steady()
        self._turn = wait_turn(self.bucket.journal, head, context.wait_seconds - self._waited, context.progress)
        self._waited += context.clock.steady() - start
        return self._turn

    def _noted(self, plan: ReleasePlan) -> State:
        state, wanted = plan.view.state, plan.wanted
        return state if wanted.kind == "rollback" else noted(state, self._deployer, wanted)

    def _record_commit(self, plan: ReleasePlan) -> None:
        head, state = plan.view.head, self._noted(plan)
        if state != head.state:
            self._clean(self.bucket.journal.append(head, "note", state, self._deployer.actor, owner=plan.owner))
        elif not (state.running or state.lock):
            self._clean(head)

    def _write(self, plan: ReleasePlan) -> Head:
        context, view, wanted, deployer = self.context, plan.view, plan.wanted, self._deployer
        if wanted.kind != "rollback":
            owner, live = view.state.owner(plan.owner), view.live(plan.owner)
            wanted = replace(wanted, lineage=lineage_of(context.env, owner, live, wanted, deployer.actor.who))
        return apply(self.bucket, view, deployer, wanted, plan.files, context.progress, repair=context.waivers.repair)

    def _clean(self, head: Head) -> None:
        from composerkit.releases.history.retention import clean, is_due

        owner, kept = self.context.env.owner, self.context.env.retention
        if is_due(head.state, owner, kept.releases):
            try:
                clean(self.bucket, head, owner, self._deployer.actor, kept.releases, timedelta(days=kept.days))
            except Overtaken:
                pass  # the next deploy cleans
            except Failure as problem:
                self.context.progress.warn(f"The release is live, but old releases could not be deleted. {problem}")


def _rests_on_listing(view: BucketView, plan: FilePlan) -> bool:
    """A listing taken beside the head may be older than it. That matters only where it disagrees with the manifests."""
    return any(owner.unfinished for owner in view.state.owners.values()) or plan.surprised
