"""Upgrades the database that `up` keeps, with its backup as the way back. Self-hosted machines get the report."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from composerkit.airflow.venvs.venv import Venv
from composerkit.catalog import Target
from composerkit.catalog.files import version_of
from composerkit.core.errors import Failure, Refusal
from composerkit.operations.check.venv import target_for, venv_for
from composerkit.operations.common.context import Context
from composerkit.operations.common.guards import objection
from composerkit.operations.common.operation import Operation
from composerkit.operations.env.upgrade import targets
from composerkit.operations.env.upgrade.plan import (
    Upgrade,
    UpgradePlan,
    UpgradeReport,
    UpgradeResult,
    already_there,
    by_hand,
    in_two_moves,
    new_report,
    nothing_to_abandon,
    plan_of,
)
from composerkit.operations.env.upgrade.report.review import review
from composerkit.operations.env.upgrade.targets import Candidate, Requested, Targets, name_of, running
from composerkit.operations.up.operation import only_one
from composerkit.platforms.local.database.backups import Backups
from composerkit.platforms.local.database.schema import Database, Migration
from composerkit.platforms.local.home import Home
from composerkit.platforms.local.processes import servers
from composerkit.platforms.local.processes.supervisor import Supervisor


class LocalState(Struct, frozen=True):
    home: Home
    defined: Target
    current: Target  # the database says what has run here; the definition may have been changed ahead of it
    database: str | None  # the Airflow that made it, if `up` has made one
    self_hosted: bool
    rehearsal: bool  # it follows the real environment's definition, and never changes it


def _observe(context: Context) -> LocalState:
    home, self_hosted = Home(context.env.root, context.env.name), not context.platform.is_local
    current = defined = targets.without_alias(target_for(context.env))
    database = None if self_hosted else Backups(home).airflow_of_databases()
    if database and database != defined.airflow_version:
        listed = Requested.parse(database).newest_of(targets.catalogued(defined), defined)
        current = listed or targets.target_named(database)
    rehearsal = context.env.bucket == str(home.rehearsal_bucket)
    return LocalState(home, defined, current, database, self_hosted, rehearsal)


def local_targets(context: Context) -> Targets:
    here = _observe(context)
    if here.self_hosted:
        found = targets.catalogued_candidates(here.current, "manual")
    elif here.rehearsal:
        found = [] if here.defined == here.current else [Candidate(name_of(here.defined), "local")]
    else:
        older = [one for one in sorted(Backups(here.home).versions()) if version_of(one) < here.current.airflow]
        found = targets.catalogued_candidates(here.current, "local") + [Candidate(one, "rollback") for one in older]
    return Targets(context.env.name, name_of(here.current), found)


class LocalUpgrade(Upgrade):
    def plan_route(self) -> UpgradePlan:
        env, here = self.context.env, _observe(self.context)
        home, backups, current, to = here.home, Backups(here.home), here.current, self._target(here)
        if to == current and here.self_hosted:
            raise Refusal(
                f"the definition of {env.name} names {name_of(to)} already, so there is nothing to compare. "
                "To get the report, write the version that its machines run into the definition."
            )
        if to == current and not backups.under_way():
            return already_there(env, to)
        backup = backups.newest(to.airflow_version) if here.database and to.airflow < current.airflow else None
        if obstacle := targets.migration_obstacle(current, to):
            if here.self_hosted:
                raise Refusal(obstacle)
            if here.database and not backup:
                raise Refusal(f"{obstacle} To start afresh, delete {home.path}.")
        report = new_report(env, current, to, "manual" if here.self_hosted else "local")
        review(self.context, self.options, report, running(env, current), running(env, to))
        if (detour := targets.migration_detour(current, to)) and (here.self_hosted or here.database):
            return in_two_moves(env, report, to, detour)
        if here.self_hosted:
            return by_hand(env, report, to)

        objections = list(self.context.judge(self.context.state(), "upgrade").objections)
        if home.running():
            message = f"`composerkit up {env.name}` is running, and has to be stopped first."
            objections.append(objection("up-running", message))
        if here.database is None and any(home.airflow.glob("database-*.json")):
            report.warnings.append("A database named with --database-url is not backed up or migrated.")
        if backups.under_way():
            report.steps.append("restore the backup of the interrupted upgrade")
        self._describe(report, here, to, backup)
        risk = "The restored database lacks the runs since that backup." if backup else None
        return plan_of(report, to, objections, risk=risk, backup=backup)

    def take_route(self, plan: UpgradePlan) -> UpgradeResult:
        env, here, saved = self.context.env, _observe(self.context), None
        if here.database:
            with only_one(here.home):
                backups = Backups(here.home)
                backups.undo()
                if here.database != plan.target.airflow_version:
                    saved = self._change_databases(backups, here.database, plan)
        return UpgradeResult(
            summary=f"{env.name} was {'rolled back' if plan.backup else 'upgraded'} to {plan.report.to}.",
            backup=str(saved) if saved else None,
            definition=None if here.rehearsal else targets.write_target(env, plan.target),
            way_back=plan.report.way_back,
        )

    def _target(self, here: LocalState) -> Target:
        """A definition that was changed ahead comes first."""
        requested, defined = self.requested, here.defined
        if (here.rehearsal or defined != here.current) and requested.newest_of([defined], defined):
            return defined
        if here.rehearsal:
            name = self.context.env.name
            raise Refusal(f"the local copy of {name} runs the version in its definition. Pass --to {name_of(defined)}.")
        known = [*targets.catalogued(defined), defined, here.current]
        if (found := requested.newest_of(known, defined) or requested.in_full(defined)) is None:
            raise requested.not_offered(here.current, "composerkit knows", local_targets(self.context).targets)
        return found

    def _describe(self, report: UpgradeReport, here: LocalState, to: Target, backup: Path | None) -> None:
        env = self.context.env
        if backup:
            report.route = "rollback"
            report.steps += ["back up the database", f"put {backup} in its place"]
        elif here.database not in (None, to.airflow_version):
            report.steps += [
                f"install Airflow {to.airflow_version}",
                "back up the database",
                "run `airflow db migrate`",
                "verify the schema and the run history, and restore the backup if anything fails",
            ]
            command = f"composerkit env upgrade {env.name} --to {report.current}{' --local' if here.rehearsal else ''}"
            report.way_back = f"`{command}` restores the backup, without the runs since."
        if not (here.rehearsal or targets.asks_for(env, to)):
            report.steps.append(f"write {report.to} into {env.where().file}")

    def _change_databases(self, backups: Backups, old: str, plan: UpgradePlan) -> Path:
        """Gives the backup that it made first."""
        env, progress, to = self.context.env, self.context.progress, plan.target
        databases = [] if plan.backup else [one for one in backups.databases if one.contents()]
        for database in databases:
            if (contents := database.contents()) and version_of(contents.airflow) > to.airflow:
                raise Refusal(
                    f"{database.path} was made by a later Airflow than {to.airflow_version}. Upgrade to that one."
                )
        venvs = [venv_for(running(env, to), progress, celery=one.kind == "postgres") for one in databases]
        saved = backups.begin(old)
        progress.note(f"The database is backed up in {saved}")
        try:
            if plan.backup:
                backups.put_back(plan.backup)
            for database, venv in zip(databases, venvs, strict=True):
                progress.note(f"Migrating {database.path} to Airflow {to.airflow_version}")
                _migrate(database, venv, to)
        except BaseException as problem:
            backups.put_back(saved)
            backups.end()
            restored = f"The backup was restored: {env.name} is still on Airflow {old}, with all its history."
            if isinstance(problem, Failure):
                raise problem.leaving(restored) from None
            progress.warn(restored)
            raise
        backups.end()
        return saved


def _migrate(database: Database, venv: Venv, to: Target) -> None:
    with Supervisor() as supervisor:
        if database.kind == "postgres":
            database = replace(database, url=servers.start_postgres(database.home, supervisor))
        Migration(database, venv, to.airflow_version).perform()


class AbandonLocalUpgrade(Operation[UpgradePlan, UpgradeResult]):
    """It only mends a database that `up` refuses, so nothing stands in its way."""

    obeys_lock = False
    asks_if_protected = False

    def plan(self) -> UpgradePlan:
        here = _observe(self.context)
        report = new_report(self.context.env, here.current, here.current, "none")
        if not here.self_hosted and Backups(here.home).under_way():
            report.steps = ["restore the backup of the database"]
        return plan_of(report, here.current)

    def apply(self, plan: UpgradePlan) -> UpgradeResult:
        env, home = self.context.env, Home(self.context.env.root, self.context.env.name)
        if not plan.pending:
            return nothing_to_abandon(env)
        with only_one(home):
            Backups(home).undo()
        return UpgradeResult(summary=f"The database of {env.name} is back at Airflow {plan.target.airflow_version}.")
