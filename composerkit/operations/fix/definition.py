"""Edits of an environment's definition and requirements."""

import re
from collections.abc import Iterator
from json import detect_encoding

from msgspec.structs import replace

from composerkit.catalog.options import options_of
from composerkit.checks.analysis.declarations import Declaration
from composerkit.checks.dags.rules.ignore_lines import ignore_findings, ignore_flips
from composerkit.checks.definitions.overrides.options import Setting, settings_of
from composerkit.checks.definitions.overrides.read_only import read_only_findings
from composerkit.checks.fixes.providers import package_of, packages_in
from composerkit.checks.fixes.settings import OverrideFixes, appended, new_name
from composerkit.checks.fixes.source import Edit, Patch
from composerkit.core.findings import has_errors
from composerkit.definitions import Environment
from composerkit.operations.fix.draft import Draft

_REQUIREMENTS = "requirements.txt"


def keep_behaviour(draft: Draft, before: Environment, after: Environment, dags: list[Declaration]) -> None:
    """Writes out the defaults that Airflow 3 changes. They go into the environment's own file, which no other reads."""
    declared = {setting.name for setting in settings_of(before)}
    for name, value, why in _old_defaults(draft, before, after, dags):
        if name not in declared:
            _add(draft, after, name, value, why)


def _old_defaults(
    draft: Draft, before: Environment, after: Environment, dags: list[Declaration]
) -> Iterator[tuple[str, str, str]]:
    files = draft.files_of(before)
    timed = [dag for dag in dags if dag.is_scheduled]
    if timed:
        yield "scheduler.create_cron_data_intervals", "true", "runs keep the dates that Airflow 2 gave them"
    if any(not isinstance(dag.schedule, str) for dag in timed):
        yield "scheduler.create_delta_data_intervals", "true", "runs on a timedelta keep their dates"
    if any(not isinstance(dag.catchup, bool) for dag in timed):
        yield "scheduler.catchup_by_default", "true", "missed runs are caught up, as on Airflow 2"
    misread = {each.location for each in ignore_findings(files, after)}
    if ignore_flips(files, before, after) or misread - {each.location for each in ignore_findings(files, before)}:
        yield "core.dag_ignore_file_syntax", "regexp", ".airflowignore is written for Airflow 2"


def move_options(draft: Draft, env: Environment) -> None:
    """An old name stays while an environment that reads its file has no other; the new one then stands beside it."""
    assert env.target
    by_name = {setting.name: setting for setting in settings_of(env) if not setting.variable}
    for old, setting in by_name.items():
        if not (new := new_name(old, env.target)) or not (file := draft.editable(env.root / setting.location.file)):
            continue
        overrides, successor = OverrideFixes(draft.text(file)), by_name.get(new)
        readers = [peer for peer in draft.peers if _value(peer, old) is not None and _reads(peer, setting)]
        is_needed = any(peer.target is None or new not in options_of(peer.target).types for peer in readers)
        is_needed = is_needed or _is_layered(draft, env, setting, readers)
        if successor is None and is_needed:
            if value := overrides.written(old):
                _add(draft, env, new, value, f"the new name of {old}")
        elif not is_needed and all(_is_allowed(peer, new, setting.value, setting.location.file) for peer in readers):
            if successor is None and all(_value(peer, new) is None for peer in readers):
                patches = overrides.rename(old, new) if overrides.written(new) is None else None
            else:
                is_spare = all(_value(peer, new) == _value(peer, old) for peer in readers)
                patches = overrides.remove(old) if is_spare else None
            if patches:
                draft.edit(file, Edit(f"the option `{old}`", patches))


def add_providers(draft: Draft, env: Environment, modules: set[str]) -> None:
    present = packages_in(env)
    missing = sorted({package for package in map(package_of, modules) if package} - (present or set()))
    if present is None or not missing:
        return
    path = env.requirements or env.root / _REQUIREMENTS
    if not (file := draft.editable(path)):
        return
    text, own = draft.text(file), draft.editable(env.root / env.where().file)
    naming = appended(draft.text(own), f"requirements: {_REQUIREMENTS}") if own and not env.requirements else None
    if (
        detect_encoding(text) != "utf-8"
        or b"--hash" in text
        or not (env.requirements or (naming and not path.exists()))
    ):
        draft.warnings.append(f"Add {', '.join(missing)} to the requirements of {env.name}.")
        return
    if own and naming:
        draft.edit(own, Edit("`requirements`", naming))
    for package in (each for each in missing if each.encode() not in text.split()):
        end = len(text := draft.text(file))
        line = f"{package}\n" if text.endswith(b"\n") or not text else f"\n{package}\n"
        draft.edit(file, Edit(f"`{package}`", [Patch(end, end, line)]))


def _add(draft: Draft, env: Environment, name: str, value: str, why: str) -> None:
    if file := draft.editable(env.root / env.where().file):
        overrides = OverrideFixes(draft.text(file))
        if overrides.written(name) is not None:
            return
        if _is_allowed(env, name, value, env.where().file) and (patches := overrides.add(name, value, why)):
            draft.edit(file, Edit(f"the option `{name}`", patches))
        else:
            draft.warnings.append(f"{file} cannot be given the override `{name}: {value}` ({why}). Add it by hand.")


def _is_allowed(env: Environment, name: str, value: str, file: str) -> bool:
    """By Composer, and in the environment's own file also by the team's `read_only`."""
    own = {("overrides", *name.rsplit(".", 1)): env.where()} if file == env.where().file else {}
    return not has_errors(read_only_findings(replace(env, own_settings=own), [Setting(name, value, env.where())]))


def _is_layered(draft: Draft, env: Environment, setting: Setting, readers: list[Environment]) -> bool:
    """Whether one file's line replaces another's. Renaming either would bring the other back into effect."""
    path = env.root / setting.location.file
    is_replaced = any(path in peer.files and peer not in readers for peer in draft.peers)
    mention = re.compile(rb"(?im)^[^#\n]*\b%b\b" % re.escape(setting.name.rpartition(".")[2].encode()))
    others = (file for file in env.files if file != path and file.parent == path.parent and file.is_file())
    return is_replaced or any(mention.search(file.read_bytes()) for file in others)


def _reads(env: Environment, setting: Setting) -> bool:
    return env.where("overrides", *setting.name.rsplit(".", 1)).file == setting.location.file


def _value(env: Environment, name: str) -> str | None:
    section, option = name.rsplit(".", 1)
    return env.overrides.get(section, {}).get(option)
