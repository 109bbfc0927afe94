"""Options that may not be set: by Composer's rules, by our runtime's, and by the team's own."""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from composerkit.airflow.settings import option_of, option_variable
from composerkit.catalog.options import described_versions, earlier_names, later_names, options_in, plain_option
from composerkit.catalog.restrictions import Limit, blocked_options, restrictions
from composerkit.checks.definitions.overrides.options import Setting, number_in, option_named
from composerkit.core.findings import Finding, did_you_mean, error, warning
from composerkit.definitions import Environment

RUNTIME_OPTIONS = {
    "core.dags_folder": "workers read DAGs from the release that `composerkit pull` keeps",
    "core.plugins_folder": "workers read plugins from the release that `composerkit pull` keeps",
    "dag_processor.dag_bundle_config_list": "composerkit's DAG bundle holds each run to its release",
    "logging.base_log_folder": "the log shipper reads that folder",
    "logging.logging_config_class": "composerkit's log reader is installed through it",
    "composerkit.*": "that section is how composerkit talks to its own parts",
}


def read_only_findings(env: Environment, settings: list[Setting]) -> Iterator[Finding]:
    for setting in settings:
        if finding := _blocked(env, setting) if env.follows_composer else _owned_by_runtime(setting):
            yield finding
    if settings and env.target and env.target.composer == 3:
        by_name = {setting.name: setting for setting in settings}
        for limit in restrictions().composer3_limits:
            yield from _out_of_range(limit, by_name)
    if env.read_only:
        yield from _held_by_team(env)


def _listed(names: list[str], listing: Collection[str]) -> str | None:
    """The first of the names, or of their sections, that the listing has."""
    entries = (entry for name in names for entry in (name, f"{name.rpartition('.')[0]}.*"))
    return next((entry for entry in entries if entry in listing), None)


def _spellings(option: str) -> list[str]:
    """The names that setting this option can end up setting."""
    return [name for start in (option, plain_option(option)) for name in (start, *later_names(start))]


def _former_spellings(option: str) -> list[str]:
    return [*earlier_names(option), *earlier_names(plain_option(option))]


def _describe(option: str, entry: str) -> str:
    if entry.endswith(".*"):
        return f"`{option}`, with the whole section [{entry[:-2]}]"
    return f"`{option}`" if entry == option else f"`{option}`, which is a way to set `{entry}`"


def _blocked(env: Environment, setting: Setting) -> Finding | None:
    if setting.name in restrictions().allowed_secret_forms:
        return None
    blocked, on = blocked_options(env.target), f" for {env.target}" if env.target else ""
    if entry := _listed(_spellings(setting.name), blocked):
        has_secret_form = f"{setting.name}_secret" in restrictions().allowed_secret_forms
        advice = f"Keep it in Secret Manager, and set `{setting.name}_secret`." if has_secret_form else "Remove it."
        message = f"Composer blocks {_describe(setting.name, entry)}{on}. {advice}"
        return error("blocked-option", message, setting.location)
    if entry := next((name for name in _former_spellings(setting.name) if name in blocked), None):
        message = (
            f"`{setting.name}` is the new name of `{entry}`, which Composer blocks{on}. "
            "Its list lacks the new name, so it may accept a value that it does not support. Remove it."
        )
        return warning("renamed-blocked-option", message, setting.location)
    return None


def _owned_by_runtime(setting: Setting) -> Finding | None:
    if entry := _listed(_spellings(setting.name), RUNTIME_OPTIONS):
        message = f"composerkit sets {_describe(setting.name, entry)}: {RUNTIME_OPTIONS[entry]}. Remove it."
        return error("read-only-option", message, setting.location)
    return None


def _out_of_range(limit: Limit, by_name: dict[str, Setting]) -> Iterator[Finding]:
    low, reason = limit.min, ""
    other = by_name.get(limit.twice or "")
    if other and (base := number_in(other.value)) is not None and (low or 0) < 2 * base < 1e9:
        low, reason = int(2 * base), f" (twice `{other.name}`)"
    for name in (limit.option, *(earlier_names(limit.option) if limit.certain else ())):
        if name not in by_name or (value := number_in(by_name[name].value)) is None:
            continue
        if (low is not None and value < low) or (limit.max is not None and value > limit.max):
            bounds = [] if low is None else [f"at least {low}{reason}"]
            if limit.max:
                bounds.append(f"at most {limit.max}")
            verb = "needs" if limit.certain else "documents"
            message = f"Composer 3 {verb} `{name}` to be {' and '.join(bounds)}. Choose a value in that range."
            yield (error if limit.certain else warning)("option-range", message, by_name[name].location)


def _pattern(entry: str) -> str:
    """`section.option` from any way of writing it. A section alone means all of it."""
    entry = entry.strip().lower()
    entry = option_of(entry) or re.sub(r"^\[(\w+)\]\s*(?=\w)", r"\1.", entry).replace("-", ".", 1)
    return entry if "." in entry else f"{entry}.*"


def _variable(option: str) -> str:
    return option_variable(*option.rpartition(".")[::2])


def _held_by_team(env: Environment) -> Iterator[Finding]:
    patterns = [_pattern(entry) for entry in env.read_only]
    for keys, location in env.own_settings.items():
        if not (option := option_named(keys)):
            continue
        names = [*_spellings(option), *_former_spellings(option)]
        names += [sibling for name in later_names(option) for sibling in earlier_names(name)]
        names += [_variable(name) for name in names]  # a dot in a section's name is `_` there
        for index, pattern in enumerate(patterns):
            forms = [pattern, plain_option(pattern)]
            forms += [_variable(form) for form in forms]
            if any(fnmatchcase(name, form) for name in names for form in forms):
                message = (
                    f"`{option}` may not be set or removed here: {env.where('read_only', str(index))} "
                    f"makes `{env.read_only[index]}` read-only. Change it there for all, or take this line out."
                )
                yield error("read-only-option", message, location)
                break
    yield from _idle_patterns(env, patterns)


def _idle_patterns(env: Environment, patterns: list[str]) -> Iterator[Finding]:
    """A misspelt entry protects nothing. Only near misses are told, since a plugin may have options of its own."""
    for index, pattern in enumerate(patterns):
        section, _, option = pattern.rpartition(".")
        if option in env.overrides.get(section, ()) or later_names(pattern):
            continue
        known: set[str] = set()
        for version in reversed(described_versions()):
            known |= options_in(version).types.keys()
            if plain_option(pattern) in known or pattern in known:
                break
            if "*" in pattern and any(fnmatchcase(name, pattern) for name in known):
                break
        else:
            sections = {f"{name.rpartition('.')[0]}.*" for name in known}
            if hint := did_you_mean(pattern, sections if option == "*" else known):
                message = f"`{env.read_only[index]}` matches no option of Airflow, so it protects nothing.{hint}"
                yield warning("unknown-option", message, env.where("read_only", str(index)))
