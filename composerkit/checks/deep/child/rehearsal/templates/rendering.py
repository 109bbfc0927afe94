"""Renders one task's fields. The task is left as it was."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jinja2
from airflow import DAG

from ...versions import IS_AIRFLOW_2
from ..subject import is_mapped
from .fence import Outside, fenced
from .placeholders import Path, Placeholder, Pull, accept_placeholders, is_unknown
from .runs import Run, context_for
from .written import with_its_files

MOST_PATHS = 24  # through one template's conditions
MOST_NAMES = 10  # undefined ones that are looked for in one template
MOST_MAPPED = 200

template_files: dict[str, str] = {}  # paths, by text: on loading a DAG, Airflow puts a file's text in place of its name
_forgiven: set[Any] = set()
_compiled: dict[object, Any] = {}
_environments: dict[int, tuple[Any, Any]] = {}


@dataclass(frozen=True)
class Failure:
    field: str
    source: str  # the template, or the name of its file
    problem: Exception
    is_certain: bool  # whatever the placeholders stand for
    is_handed_on: bool = False  # the task starts with an undefined value, and fails if it uses that


@dataclass
class Rendering:
    fields: list[dict[str, Any]] = field(default_factory=list)  # as JSON; a mapped task has several
    failures: list[Failure] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # why a part could not be rendered
    pulls: list[tuple[str, Pull]] = field(default_factory=list)  # each with its template
    has_templates: bool = False
    written: dict[str, list[str]] = field(default_factory=dict)  # by field: its templates, and the files they include
    alternatives: dict[str, list[Any]] = field(default_factory=dict)  # by field: the other ways through its conditions
    keep: Callable[[Any], Any] = lambda value: None


def watch_template_files() -> None:
    read = jinja2.FileSystemLoader.get_source

    def get_source(loader: Any, environment: Any, template: str) -> Any:
        found = read(loader, environment, template)
        template_files[found[0]] = found[1]
        return found

    jinja2.FileSystemLoader.get_source = get_source  # type: ignore[method-assign, assignment]


def render(task: Any, run: Run, keep: Callable[[Any], Any] = lambda value: None) -> Rendering:
    """`keep` turns a rendered value into what `fields` holds, before shared objects are put back as they were."""
    rendering = Rendering(keep=keep)
    if task.template_fields:
        for each in _instances(task, rendering):
            _Renderer(each, run, rendering).render(open_params=_gets_params_from_a_run(task))
    return rendering


def undefined_in(problem: BaseException) -> Any:
    """The undefined value whose use raised this, or None."""
    trace = problem.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    found = trace.tb_frame.f_locals.get("self") if trace and isinstance(problem, jinja2.UndefinedError) else None
    return found if isinstance(found, jinja2.Undefined) else None


def _environment(dag: Any) -> Any:
    if id(dag) not in _environments:
        env = dag.get_template_env()
        is_usual = not (dag.jinja_environment_kwargs or dag.user_defined_filters or dag.render_template_as_native_obj)
        accept_placeholders(env, template_files, _forgiven, _compiled if is_usual and type(dag) is DAG else {})
        _environments[id(dag)] = dag, env
    return _environments[id(dag)][1]


class _Renderer:
    """Airflow walks the fields of a copy, since operators change how that is done. This steps in at each value."""

    def __init__(self, task: Any, run: Run, rendering: Rendering) -> None:
        self._task, self._run, self._rendering = task, run, rendering
        self._field = ""
        self._pulls: list[Pull] = []
        self._undo: list[tuple[Any, str, Any]] = []
        self._walk, self._render = task._do_render_template_fields, task.render_template
        vars(task).update(_do_render_template_fields=self._fields, render_template=self._value)

    def render(self, *, open_params: bool) -> None:
        task = self._task
        try:
            context, render = context_for(task, self._run), task.render_template_fields
            self._pulls = context["ti"].pulls
            if open_params:
                unknown = Placeholder("mapped params")
                context["params"][unknown] = unknown
            self._attempt(partial(render, context, _environment(task.dag)), render)
            self._rendering.fields.append(
                {name: self._rendering.keep(getattr(task, name, None)) for name in task.template_fields}
            )
        finally:
            for parent, name, value in reversed(self._undo):
                with suppress(AttributeError):
                    setattr(parent, name, value)

    def _attempt(self, step: Callable[[], object], code: Any) -> None:
        """The operator's own code is given placeholders too, so its failure proves nothing."""
        try:
            with fenced(code):
                step()
        except (Exception, Outside) as problem:
            cause = problem.__cause__ if isinstance(problem, Outside) else problem
            why = f"{type(cause).__name__}: {cause}" if cause else "it reaches outside"
            self._rendering.gaps.append(f"its own code for rendering needs a real run ({why})")

    def _fields(self, parent: Any, template_fields: Any, *args: Any, **options: Any) -> None:
        for name in template_fields:
            if parent is self._task:
                self._field = name
            if not hasattr(parent, name):
                problem = AttributeError(f"{type(parent).__name__} lists `{name}` in template_fields, but lacks it")
                self._rendering.failures.append(Failure(self._field, "", problem, is_certain=True))
                continue
            value = getattr(parent, name)
            if parent is not self._task:  # other tasks may share it
                self._undo.append((parent, name, value))
            self._attempt(partial(self._walk, parent, [name], *args, **options), value if callable(value) else None)

    def _value(self, content: Any, context: Any, jinja_env: Any = None, seen_oids: Any = None) -> Any:
        if isinstance(content, Placeholder) or comes_from_a_run(content):
            return placeholder_for(content)
        render = partial(self._render, content, context, jinja_env or _environment(self._task.dag), seen_oids)
        if not (isinstance(content, str) or type(content).__name__ == "ObjectStoragePath"):
            return render()
        dag, text = self._task.dag, str(content)
        is_plain = "{" not in text and not text.endswith(tuple(self._task.template_ext))
        if is_plain and not (dag.jinja_environment_kwargs or dag.render_template_as_native_obj):
            return content
        self._rendering.has_templates = True
        texts = with_its_files(text, _environment(dag), tuple(self._task.template_ext))
        self._rendering.written.setdefault(self._field, []).extend(texts)
        try:
            return self._template(text, render)
        finally:
            self._rendering.pulls += [(text, pull) for pull in self._pulls]
            self._pulls.clear()
            _forgiven.clear()
            Placeholder.path = Path()

    def _template(self, source: str, render: Callable[[], Any]) -> Any:
        for _ in range(MOST_NAMES):
            results, problems, is_complete = _explore(render)
            for problem in problems:
                if isinstance(problem, TypeError) and any(kind in str(problem) for kind in ("Placeholder", "Instance")):
                    self._rendering.gaps.append(f"`{self._field}` uses a value that only a run has")
                    return source
            is_certain = not results and (is_complete or len(set(map(str, problems))) == 1)
            for problem in {str(problem): problem for problem in problems}.values():
                is_handed_on = getattr(problem, "is_handed_on", False)
                failure = Failure(self._field, source, problem, is_certain and not is_handed_on, is_handed_on)
                self._rendering.failures.append(failure)
            undefined = [each for each in map(undefined_in, problems) if each is not None]
            names = {each._undefined_name for each in undefined} - _forgiven - {None}
            if results or not names:
                break
            _forgiven.update(names)  # so that the next one shows too
        if others := [result for result in results[1:] if str(result) != str(results[0])]:
            self._rendering.alternatives.setdefault(self._field, []).extend(others)
        return results[0] if results and not _forgiven else source


def _explore(render: Callable[[], Any]) -> tuple[list[Any], list[Exception], bool]:
    """Renders each way through the conditions on placeholders. Also says whether that was all of them."""
    results, problems = [], []
    waiting: list[tuple[dict[str, bool], bool]] = [({}, True)]
    for _ in range(MOST_PATHS):
        given, otherwise = waiting.pop(0)
        Placeholder.path = path = Path(given, otherwise=otherwise)
        try:
            result = render()
            if isinstance(result, jinja2.StrictUndefined):  # which native rendering gives for a lone name
                _use(result)
            results.append(result)
        except Exception as problem:
            problems.append(problem)
        made = list(path.choices.items())
        for index in range(len(given), len(made)):
            waiting.append(({**dict(made[:index]), made[index][0]: not otherwise}, not otherwise))
        if not waiting:
            break
    return results, problems, not waiting


def _use(undefined: Any) -> None:
    """Airflow 2 does so as it stores the field. Airflow 3 leaves that to the task."""
    try:
        str(undefined)
    except jinja2.UndefinedError as problem:
        vars(problem)["is_handed_on"] = not IS_AIRFLOW_2
        raise


def comes_from_a_run(value: Any) -> bool:
    return any(kind.__name__ in ("XComArg", "MappedArgument", "DagParam") for kind in type(value).__mro__)


def placeholder_for(value: Any) -> Placeholder:
    if isinstance(value, Placeholder):
        return value
    if type(value).__name__ == "DagParam":
        return Placeholder(f"params.{value._name}")
    sources = sorted({f"{task.task_id}.{key}" for task, key in value.iter_references()})
    return Placeholder(f"XCom {', '.join(sources)}" if sources else "mapped value")


def _instances(task: Any, rendering: Rendering) -> Iterator[Any]:
    """Copies to render: one for each value that a mapped task is known to get."""
    if not is_mapped(task):
        yield task.prepare_for_execution()
        return
    for mapped in _mapped_arguments(task._get_specified_expand_input().value):
        given = {"op_kwargs": mapped} if hasattr(task, "op_kwargs_expand_input") else mapped
        try:
            with fenced(task.operator_class):
                instance = task.unmap(given)
        except (Exception, Outside) as problem:
            if mapped and not is_unknown(mapped):
                cause = problem.__cause__ or problem
                rendering.gaps.append(f"its operator could not be built here ({type(cause).__name__}: {cause})")
            instance = _stand_in(task, {**task.partial_kwargs, **given})
        yield instance


def mapped_fields(task: Any) -> list[dict[str, Any]]:
    """The arguments of a mapped operator's instances, as far as they are known."""
    return [task.partial_kwargs | mapped for mapped in _mapped_arguments(task.expand_input.value)]


def _gets_params_from_a_run(task: Any) -> bool:
    if not is_mapped(task) or hasattr(task, "op_kwargs_expand_input"):
        return False
    each = _mapped_arguments(task.expand_input.value)
    return any(not mapped or comes_from_a_run(given := mapped.get("params")) or is_unknown(given) for mapped in each)


def _stand_in(task: Any, arguments: dict[str, Any]) -> Any:
    """For an operator whose constructor needs the real values. Fields are mostly named as its arguments are."""
    base = next(kind for kind in task.operator_class.__mro__ if kind.__name__ == "BaseOperator")
    instance = base(
        task_id=task.task_id.rpartition(".")[2], dag=task.dag, params=task.params, _airflow_from_mapped=True
    )
    fields = {name: arguments[name] for name in task.template_fields if name in arguments}
    vars(instance).update(arguments | fields, task_id=task.task_id, params=task.params)
    vars(instance).update(template_fields=list(fields), template_ext=task.template_ext)
    return instance


def _mapped_arguments(expanded: Any) -> list[dict[str, Any]]:
    """Each value comes once. Not each combination does, since a field is rendered on its own."""
    if comes_from_a_run(expanded):
        return [{}]
    if not isinstance(expanded, Mapping):
        return [{} if comes_from_a_run(each) else dict(each) for each in expanded[:MOST_MAPPED]]

    def choices(values: Any) -> Sequence[Any]:
        if comes_from_a_run(values):
            return [placeholder_for(values)]
        return list(values.items()) if isinstance(values, Mapping) else values

    lists = {name: choices(values) for name, values in expanded.items()}
    count = min(max(map(len, lists.values())), MOST_MAPPED) if all(map(len, lists.values())) else 0
    return [{name: values[index % len(values)] for name, values in lists.items()} for index in range(count)]
