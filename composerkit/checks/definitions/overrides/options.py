"""An environment's options, however each was set, against what its Airflow has: names, types, moves and removals."""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from composerkit.airflow.settings import is_true, option_of
from composerkit.catalog import Target
from composerkit.catalog.options import (
    Options,
    described_versions,
    earlier_names,
    is_described,
    options_in,
    options_of,
    plain_option,
    successor_in,
)
from composerkit.core.findings import Finding, Location, did_you_mean, error, warning
from composerkit.definitions import Environment
from composerkit.definitions.references import has_reference
from composerkit.definitions.secrets import shown_key

_WANTED = {
    "boolean": "true or false (it does not read yes, no, on or off)",
    "integer": "a whole number",
    "number": "a number",
    "json": "JSON",
}
# Sections that Airflow hands to a library whole, whatever their options.
_HANDED_ON = ("sentry", "celery_broker_transport_options", "elasticsearch_configs", "opensearch_configs")
# Composer's own additions to Airflow.
_COMPOSER_OPTIONS = (
    "_user_registration_role",
    "rbac_autoregister_per_folder_roles",
    "web_server_name",
    "google_oauth2_audience",
    "async_dagbag_loader",
    "wait_dag_not_found_timeout",
)


class Setting(Struct, frozen=True):
    name: str  # section.option, in lower case
    value: str
    location: Location
    variable: str | None = None  # the AIRFLOW__ variable that sets it, if it is not an override

    @property
    def is_true(self) -> bool:
        return is_true(self.value)


def option_named(keys: tuple[str, ...]) -> str | None:
    """The option that `overrides.SECTION.OPTION` or `env.AIRFLOW__SECTION__OPTION` stands for."""
    return ".".join(keys[1:]) if keys[0] == "overrides" else option_of(keys[1])


def settings_of(env: Environment) -> list[Setting]:
    variables = ((name, value, option_of(name)) for name, value in env.env.items())
    return [Setting(option, value, env.where("env", name), name) for name, value, option in variables if option] + [
        Setting(f"{section}.{option}", value, env.where("overrides", section, option))
        for section, options in env.overrides.items()
        for option, value in options.items()
    ]


def number_in(text: str) -> float | None:
    """As Airflow's `getfloat` reads it."""
    try:
        return float(text)
    except ValueError:
        return None


def option_findings(env: Environment, settings: list[Setting]) -> Iterator[Finding]:
    target = env.target
    by_name = {setting.name: setting for setting in settings}
    for setting in settings:
        section, _, option = setting.name.rpartition(".")
        dots = "" if env.follows_composer else "."
        if not re.fullmatch(rf"[a-z0-9_{dots}]+", section) or not re.fullmatch(r"[a-z0-9_-]+", option):
            shown = shown_key(setting.name)
            message = f"`{shown}` cannot name an option. Use letters, digits and `_` for the section and the option."
            yield error("invalid-option-name", message, setting.location)
        elif target and not (env.follows_composer and option.endswith(_COMPOSER_OPTIONS)):
            yield from _known_to_airflow(setting, target, by_name)


def _known_to_airflow(setting: Setting, target: Target, by_name: dict[str, Setting]) -> Iterator[Finding]:
    options, name = options_of(target), setting.name
    airflow = f"Airflow {target.airflow_version}"
    plain = name if name in options.types else plain_option(name)
    if name in options.types:
        yield from _wrong_value(setting, name, target)
    elif plain in options.sensitive and plain in options.types:
        return
    elif new := successor_in(options, name) or successor_in(options, plain, name[len(plain) :]):
        is_read = name in options.still_read or plain in options.still_read
        if new in by_name and by_name[new].value.strip().lower() != setting.value.strip().lower():
            message = f"`{name}` is the old name of `{new}`, which has another value at {by_name[new].location}."
            yield error("conflicting-options", f"{message} Keep only `{new}`.", setting.location)
            return
        effect = "still reads the old name, with a warning" if is_read else "ignores the old name"
        message = f"`{name}` has moved to `{new}`, and {airflow} {effect}. Rename it to `{new.replace('.', '-')}`."
        yield warning("moved-option", message, setting.location)
        if is_read and new in options.types:
            yield from _wrong_value(setting, new, target)
    elif name in options.removed:
        yield warning(
            "removed-option", f"{airflow} no longer has `{name}`, and ignores it. Remove it.", setting.location
        )
    elif not _is_third_party(name, options):
        message = f"{airflow} has no option `{name}`, and would ignore it.{_guess(name, options)}"
        yield warning("unknown-option", message, setting.location)


def _is_third_party(name: str, options: Options) -> bool:
    """A package may add any section, such as `cosmos`. One that looks like a slip for Airflow's own is not taken so."""
    section, _, option = name.rpartition(".")
    if section in _HANDED_ON:
        return True
    sections = {known.rpartition(".")[0] for version in described_versions() for known in options_in(version).types}
    if did_you_mean(section, {*sections, "kubernetes"}):
        return False
    return f"core.{option}" not in options.types and f"scheduler.{option}" not in options.types


def _guess(name: str, options: Options) -> str:
    if former := next((old for old in earlier_names(name) if old in options.types), None):
        return f" That name comes with a later release; here it is `{former}`."
    section, _, option = name.rpartition(".")
    if elsewhere := [known for known in options.types if known.endswith(f".{option}")]:
        return did_you_mean(name, elsewhere) or f" Did you mean `{elsewhere[0]}`?"
    # The section is left out of the comparison where it is right, or it would make any two options look alike.
    beside = [known.rpartition(".")[2] for known in options.types if known.startswith(f"{section}.")]
    hint = did_you_mean(option, beside).replace("`", f"`{section}.", 1) if beside else did_you_mean(name, options.types)
    return hint or " If a provider or plugin reads it, silence this warning."


def _wrong_value(setting: Setting, name: str, target: Target) -> Iterator[Finding]:
    options, value = options_of(target), setting.value.strip()
    if has_reference(value):
        return
    kind, choices = options.types[name], options.choices.get(name)
    if choices is not None:
        if not value or value in choices:
            return
        wanted = f"one of {', '.join(filter(None, choices))}, in that letter case"
    elif _fits(value, kind, target):
        return
    else:
        wanted = _WANTED[kind]
    # A few numbers may be left empty, and a release that we have no list for may differ.
    certain = is_described(target) and bool(value)
    message = f"Airflow needs `{setting.name}` to be {wanted}. Correct the value."
    yield (error if certain else warning)("option-type", message, setting.location)


def _fits(value: str, kind: str, target: Target) -> bool:
    if kind == "boolean":
        return value.partition("#")[0].strip().lower() in ("t", "true", "1", "f", "false", "0")
    if kind == "integer" and target.airflow < (3,):
        return re.fullmatch(r"[-+]?\d+(_\d+)*", value) is not None
    if kind in ("integer", "number"):
        return (number := number_in(value)) is not None and (kind == "number" or number.is_integer())
    if kind == "json" and value:
        try:
            msgspec.json.decode(value)
        except (msgspec.DecodeError, RecursionError):
            return False
    return True
