"""Work that Airflow repeats whenever it loads a file, and what does not belong in plugins/ or work from there."""

from collections import defaultdict
from collections.abc import Iterator

from composerkit.checks.dags.program import Program
from composerkit.core.findings import Finding, warning
from composerkit.core.wording import counted
from composerkit.definitions.model import Environment

_COST_AND_FIX = {
    "variable": ("asks the database or the secrets backend", "Use `{{ var.value.NAME }}`, or read it inside a task."),
    "connection": ("looks up a connection", "Use `{{ conn.NAME }}`, or move the hook into a task."),
    "database": ("goes to a database", "Move it into a task, or generate the DAG files with `composerkit generate`."),
    "network": ("waits for the network", "Move it into a task, or generate the DAG files with `composerkit generate`."),
}
_NOT_FOR_PLUGINS = ("operators", "sensors", "hooks")
_FOR_SCHEDULERS = {
    "timetables": "custom timetables",
    "priority_weight_strategies": "custom priority weights",
    "listeners": "listeners for DAG runs",
}


def parse_time_findings(program: Program) -> Iterator[Finding]:
    loaded_by = program.parse_time()
    for name, facts in program.modules.items():
        for work in facts.work:
            if loader := loaded_by.get((name, work.scope)):
                cost, fix = _COST_AND_FIX[work.kind]
                file = "this file" if loader == name else program.files[loader].relative
                when = (
                    f"whenever an Airflow process starts and loads {file}"
                    if loader.startswith("plugins/")
                    else f"at every parse of {file}: twice a minute by default, and before each task"
                )
                message = f"`{work.call}` {cost} {when}. {fix}"
                yield warning(f"parse-time-{work.kind}", message, program.at(name, work.line, work.column))


def plugin_findings(program: Program, env: Environment) -> Iterator[Finding]:
    yield from _shared_code(program)
    plugins = {name: facts for name, facts in program.modules.items() if name.startswith("plugins/")}
    on_composer_3 = env.target is not None and env.target.composer == 3
    hears_dag_runs = any(b"on_dag_run_" in program.files[name].read() for name in plugins)
    for name, facts in plugins.items():
        for part, line in facts.plugin_parts:
            if part in _NOT_FOR_PLUGINS:
                message = (
                    f"Airflow does not offer a plugin's `{part}` to DAGs, so this only slows every start. "
                    "Remove it, keep the classes in a module under dags/, and import them from there."
                )
                yield warning("plugin-registers-operators", message, program.at(name, line))
            elif on_composer_3 and part in _FOR_SCHEDULERS and (part != "listeners" or hears_dag_runs):
                message = (
                    f"Composer 3 does not copy plugins/ to its schedulers, so {_FOR_SCHEDULERS[part]} do not work "
                    "there. Use what Airflow has built in, or a callback on the DAG."
                )
                yield warning("plugin-not-on-scheduler", message, program.at(name, line))
        for trigger, line in facts.triggers if on_composer_3 else ():
            message = (
                f"Composer 3 does not copy plugins/ to its triggerers, so they cannot import `{trigger}`. "
                "Ship it as a package in the requirements."
            )
            yield warning("plugin-not-on-scheduler", message, program.at(name, line))


def _shared_code(program: Program) -> Iterator[Finding]:
    """One finding for each folder or file at the top of plugins/."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for name in sorted(program.loaded):
        is_code = name.startswith("plugins/") and program.modules[name].has_code
        if is_code and b"Plugin" not in program.files[name].read():
            groups[name.split("/")[1]].append(name)
    for top, names in groups.items():
        what = "this file" if len(names) == 1 else f"{counted(len(names), 'file')} in plugins/{top}/"
        message = (
            f"Every Airflow process, each task's included, runs {what} at its start and finds no plugin. "
            "List shared code in plugins/.airflowignore (it can still be imported), or move it under dags/."
        )
        yield warning("plugin-shared-code", message, program.at(names[0], 1))
