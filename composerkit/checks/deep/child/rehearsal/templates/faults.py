"""The aspect: what is wrong with a task's templates, and on which of the user's lines."""

import os
import re
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any

import jinja2
from airflow.configuration import conf
from jinja2.utils import missing

from ...bucket_mount import MOUNT
from ...versions import IS_AIRFLOW_2, REMOVED_KEYS
from ...watching import Frame
from ..names import did_you_mean
from ..places import string_in_code
from ..references import PULLS_ITS_OWN, note_pull
from ..subject import Fault, NotChecked, Subject
from .placeholders import Instance, template_lines
from .rendering import Failure, Rendering, render, template_files, undefined_in
from .runs import Run, context_for, runs_of
from .written import names_needed

_runs: dict[object, list[Run]] = {}


def templates(subject: Subject) -> Iterator[Fault]:
    task = subject.task
    never_starts = task.inherits_from_empty_operator and not (task.outlets or task.on_execute_callback)
    if never_starts or not task.template_fields:
        return
    usual, *others = _runs_of(subject)
    rendering = render(task, usual)
    for source, pull in {repr(each): each for each in rendering.pulls}.values():  # each path and instance repeats them
        in_file, line = _innermost_in_a_file(subject, pull.lines)
        word = pull.task_ids if isinstance(pull.task_ids, str) else ""
        place = in_file or string_in_code(subject, source, line, word) or subject.frames[0]
        note_pull(subject, place, pull.task_ids, pull.dag_id)
        if pull.task_ids is None and not IS_AIRFLOW_2:
            yield Fault("task-arguments", "warning", PULLS_ITS_OWN, place)
    faults = [_fault(subject, failure, usual) for failure in rendering.failures]
    faults += () if IS_AIRFLOW_2 or faults else _in_other_branches(subject, rendering, usual)
    for run in others if rendering.has_templates else ():
        known = {(failure.field, str(failure.problem)) for failure in rendering.failures}
        failures = [each for each in render(task, run).failures if (each.field, str(each.problem)) not in known]
        faults += [_without_a_date(subject, failure, run) for failure in failures]
    yield from dict.fromkeys(fault for fault in faults if isinstance(fault, Fault))
    if gaps := [*rendering.gaps, *(gap for gap in faults if isinstance(gap, str))]:
        raise NotChecked(gaps[0])


def _runs_of(subject: Subject) -> list[Run]:
    """Many DAGs have the same schedule. What one of Airflow's own timetables does depends only on what it stores."""
    timetable = subject.scheduled.timetable
    is_plain = type(timetable).__module__.startswith("airflow.") and type(timetable).__name__.startswith("Cron")
    key = (type(timetable), repr(timetable.serialize())) if is_plain else id(subject.dag)
    if key not in _runs:
        _runs[key] = runs_of(subject.scheduled)
    return _runs[key]


def _in_other_branches(subject: Subject, rendering: Rendering, run: Run) -> Iterator[Fault]:
    """Removed names behind a condition that this run does not meet, such as the first day of a month."""
    for field, texts in rendering.written.items():
        for text in (text for text in texts if re.search(r"_ds|execution_date", text)):
            names = names_needed(text, subject.dag.get_template_env()) & REMOVED_KEYS.keys()
            for name in sorted(names - {*context_for(subject.task, run), *(subject.dag.user_defined_macros or ())}):
                line = text.count("\n", 0, text.index(name)) + 1
                in_file, _ = _innermost_in_a_file(subject, [(template_files.get(text, "<template>"), line)])
                message = f"`{field}` uses `{name}` under a condition.{_removal(name)} A run that gets there fails."
                yield Fault(
                    "template-undefined", "warning", message, in_file or string_in_code(subject, text, line, name)
                )


def _removal(name: str) -> str:
    _, instead = REMOVED_KEYS[name]
    return " Airflow 3 has removed it." + (f" Use `{instead}`." if instead else "")


def _fault(subject: Subject, failure: Failure, run: Run) -> Fault | str | None:
    """A text says why there is no telling."""
    problem, word, cause, param = failure.problem, "", "", None
    in_file, line = _place_in_file(subject, failure)
    what = "The template" if in_file else f"`{failure.field}`"  # which tasks with other fields may share
    severity: Any = "error" if failure.is_certain else "warning"
    if isinstance(problem, jinja2.TemplateNotFound):
        folders = [subject.dag.folder, *(subject.dag.template_searchpath or ())]
        if beyond := [str(folder) for folder in folders if not _is_shipped(subject, str(folder))]:
            return f"the template {problem.name} may be in {beyond[0]}, which this check cannot see"
        rule, word, message = "template-not-found", str(problem.name), _not_found(str(problem.name), folders)
        cause = message
    elif isinstance(problem, jinja2.TemplateSyntaxError) or str(problem).startswith(("No filter named", "No test n")):
        rule, message = "template-syntax", f"{what} is not valid Jinja: {_sentence(problem.args[0])}"
    elif (undefined := undefined_in(problem)) is not None and undefined._undefined_name is not None:
        rule, word, owner = "template-undefined", str(undefined._undefined_name), undefined._undefined_obj
        context = context_for(subject.task, run)
        if owner is missing and run.date is None and word in context_for(subject.task, replace(run, date=run.after)):
            return _without_a_date(subject, failure, run)
        if not failure.is_certain and re.search(rf"\bset\s+{re.escape(word)}\b", failure.source):
            return None  # set on the paths that real values take
        message, cause = _undefined(subject, what, undefined, context)
        if not (cause or failure.is_certain or failure.is_handed_on):
            return None  # a look-up in data that depends on the placeholders
        may_be_given = run.kind == "manual" and conf.getboolean("core", "dag_run_conf_overrides_params")
        param = word if cause.startswith("params.") and may_be_given else None
        if param and not context["params"]:
            severity, message = "warning", f"{message} As it is, each run must be triggered with it in its conf."
        cause = cause if cause.startswith("macros.") else ""
    elif failure.is_certain:
        rule, message = "template-error", f"{what} fails: {type(problem).__name__}: {_sentence(str(problem))}"
        if run.kind == "manual" and "params" in failure.source and isinstance(problem, ValueError | ArithmeticError):
            severity, message = "warning", f"{message} That is with the params' defaults, which a run may replace."
    else:
        return None
    if failure.is_handed_on:
        message += " With native rendering the task starts, and fails where it uses the value."
    elif not failure.is_certain:
        message += " Whether a run gets there depends on its values."
    place = in_file or string_in_code(subject, failure.source, line, word)
    return Fault(rule, severity, message, place, cause, missing_param=param)


def _without_a_date(subject: Subject, failure: Failure, run: Run) -> Fault:
    undefined = undefined_in(failure.problem)
    name = undefined._undefined_name if undefined is not None and undefined._undefined_obj is missing else ""
    which = {"asset": "a run that an asset triggers", "manual": "a run from `airflow dags trigger`"}
    message = (
        f"`{failure.field}` uses {f'`{name}`' if name else 'the logical date'}, but on Airflow 3 "
        f"{which.get(run.kind, 'a run of this timetable')} has no date. Use `dag_run.run_after`."
    )
    severity: Any = "error" if failure.is_certain and run.kind != "manual" else "warning"
    in_file, line = _place_in_file(subject, failure)
    place = in_file or string_in_code(subject, failure.source, line, name)
    cause = f"{subject.dag.dag_id} may have no date" if run.kind == "manual" else ""
    return Fault("template-needs-date", severity, message, place, cause)


def _undefined(subject: Subject, what: str, undefined: Any, context: dict[str, Any]) -> tuple[str, str]:
    """The message, and the name in full."""
    name, owner = str(undefined._undefined_name), undefined._undefined_obj
    known: Iterable[Any]
    advice = ""
    if owner is missing and name in context:
        return f"{what} uses `{name}` in a file that is imported without it. End the import with `with context`.", name
    if owner is missing:
        full, known = name, [*context, *(subject.dag.user_defined_macros or ())]
        advice = " Define it in `user_defined_macros`, or wrap text that is not for Airflow in `{% raw %}`."
    elif owner is context["macros"]:
        full, known = f"macros.{name}", dir(getattr(owner, "_macros_module", owner))
    elif isinstance(owner, ModuleType) and ".macros." in owner.__name__:  # a plugin's
        full, known = f"macros.{owner.__name__.rpartition('.')[2]}.{name}", dir(owner)
    elif isinstance(owner, Instance):
        full, known = f"{owner.name}.{name}", owner.attributes()
    elif isinstance(owner, dict) and owner.keys() == context["params"].keys():
        full, known, advice = f"params.{name}", owner, " Declare it in `params`."
    else:
        hint = did_you_mean(name, owner if isinstance(owner, dict) else dir(owner))
        return f"{what} fails: {_sentence(undefined._undefined_message)}{hint}", ""
    advice = did_you_mean(name, known) or advice
    if name in REMOVED_KEYS and not IS_AIRFLOW_2 and not full.startswith(("params.", "macros.")):
        advice = _removal(name)
    return f"{what} uses `{full}`, which is not defined.{advice}", full


def _sentence(text: str) -> str:
    return re.sub(r" at 0x\w+", "", text).rstrip(".") + "."  # an address would differ in each check


def _not_found(name: str, folders: list[Any]) -> str:
    places = ", ".join(dict.fromkeys(map(str, folders)))
    message = f"The template {name} is not among the deployed files in {places}."
    if ".zip" in str(folders[0]):
        return f"{message} Airflow reads no template from a zip file: ship it outside, and set `template_searchpath`."
    if re.search(r"^/|[ {]|://", name):
        return f"{message} Airflow takes a value with this ending for a file's name. If it is none, add a space."
    return f"{message} Check the path, `template_searchpath` and what the sources exclude."


def _is_shipped(subject: Subject, folder: str) -> bool:
    inside = _in_tree(subject, os.path.normpath(folder)).removeprefix(subject.watcher.root)
    return folder.startswith("/") and inside.split("/")[0] in ("dags", "plugins")


def _in_tree(subject: Subject, path: str) -> str:
    is_mounted = path.startswith(MOUNT) and os.path.isdir(f"{MOUNT}dags")
    return subject.watcher.root + path.removeprefix(MOUNT) if is_mounted else path


def _place_in_file(subject: Subject, failure: Failure) -> tuple[Frame | None, int]:
    """The innermost line of a macro or of a template's file. Failing that, the line within the template's text."""
    problem = failure.problem
    places = template_lines(traceback.walk_tb(problem.__traceback__))
    if isinstance(problem, jinja2.TemplateSyntaxError):
        # For a comment or a raw block that never ends, Jinja gives the file's path as the name.
        places.append((problem.filename or problem.name or "<template>", problem.lineno))
    if not places and failure.source in template_files:
        places.append((template_files[failure.source], 1))
    return _innermost_in_a_file(subject, places)


def _innermost_in_a_file(subject: Subject, places: list[Frame]) -> tuple[Frame | None, int]:
    line = 1
    for path, number in reversed(places):
        if (path := _in_tree(subject, os.path.normpath(path))).startswith(subject.watcher.root):
            return (path, number), number
        line = number if path == "<template>" else line
    return None, line
