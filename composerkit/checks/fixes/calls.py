"""Calls that Airflow 3 refuses or reads otherwise, and that Ruff has no fix for."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping

from composerkit.catalog import Target
from composerkit.checks.analysis.declarations import omits_the_schedule
from composerkit.checks.analysis.names import Function, argument, has_hidden_arguments, is_airflow, keyword
from composerkit.checks.fixes.context_keys import defined_at
from composerkit.checks.fixes.settings import first_with, new_name
from composerkit.checks.fixes.source import Edit, Module, Patch

_OF_A_DAG = {"schedule_interval": "schedule", "timetable": "schedule", "concurrency": "max_active_tasks"}
_ONLY_FOR_THE_OLD_UI = ("default_view", "orientation")
_OF_EVERY_TASK = {"owner", "retries", "start_date"}
_READS_AN_OPTION = tuple(f".conf.{name}" for name in ("get", "getint", "getfloat", "getboolean", "has_option"))

Factories = Mapping[tuple[str, str], Collection[str]]  # by object name and name: the parameters that each keeps


def factories_in(modules: Mapping[str, Module]) -> Factories:
    """The functions and subclasses that do nothing with their `**kwargs` but hand them to a DAG."""
    found: dict[tuple[str, str], Collection[str]] = {}
    for module in modules.values():
        for node in module.tree.body:
            function: ast.AST | None = node
            if isinstance(node, ast.ClassDef) and [_is_dag(module, base) for base in node.bases] == [True]:
                function = next((each for each in node.body if getattr(each, "name", "") == "__init__"), None)
                if function is None:
                    found[module.name, node.name] = ()
            if isinstance(function, Function) and (rest := function.args.kwarg) and not function.decorator_list:
                makers = [call and call.func for call in _unpacked_in(module, rest.arg, function)]
                if makers and all(
                    each
                    and (_is_dag(module, each) or (function is not node and ast.unparse(each) == "super().__init__"))
                    for each in makers
                ):
                    kept = [each.arg for each in (*function.args.args, *function.args.kwonlyargs)]
                    found[module.name, getattr(node, "name", "")] = kept
    return found


def call_edits(module: Module, factories: Factories, modules: Collection[str]) -> Iterator[Edit]:
    for call in module.calls:
        callee = module.names.dotted(call.func)
        kept = () if _is_dag(module, call.func) else factories.get(defined_at(module, call.func, modules))
        if kept is not None:
            yield from _dag_edits(module, call, kept)
        elif is_airflow(callee.removesuffix(".partial"), "Operator", "Sensor", ".task"):
            for given in call.keywords:
                if given.arg == "provide_context":  # without effect since Airflow 2.0
                    yield Edit("`provide_context`", [module.remove(given)])
        elif callee == "airflow.utils.dates.days_ago":
            yield from _days_ago(module, call)


def option_edits(module: Module, target: Target) -> Iterator[Edit]:
    for call in module.calls:
        if is_airflow(module.names.dotted(call.func), *_READS_AN_OPTION):
            match argument(call, 0, "section"), argument(call, 1, "key"):
                case ast.Constant(value=str()) as section, ast.Constant(value=str()) as key:
                    old = f"{section.value!s}.{key.value!s}".lower()
                    if (new := new_name(old, target)) and module.is_placed(call):
                        quote = module.text(section)[-1]
                        words = zip((section, key), new.split("."), strict=True)
                        patches = [
                            module.replace(node, f"{quote}{word}{quote}")
                            for node, word in words
                            if str(node.value).lower() != word
                        ]
                        yield Edit(f"the option `{old}`", patches, first_with(new))


def schedule_edits(module: Module) -> Iterator[Edit]:
    """A DAG that names no schedule runs daily on Airflow 2, and never on 3."""
    for call in module.calls:
        if _is_dag(module, call.func) and omits_the_schedule(call) and _may_start(module, call):
            has_module = module.has_import("datetime", "datetime", call)
            patches = [] if has_module else module.with_import("datetime.timedelta", call)
            text = f"schedule={'datetime.' if has_module else ''}timedelta(days=1)"
            if call.keywords:
                at, text = module.span(call.keywords[-1])[0], f"{text},{module.separator(call.keywords[-1])}"
            else:
                at, text = (
                    (module.span(call.args[-1])[1], f", {text}") if call.args else (module.span(call)[1] - 1, text)
                )
            if patches is not None:
                yield Edit("the daily schedule that was implied", [*patches, Patch(at, at, text)], (2, 4))


def _may_start(module: Module, call: ast.Call) -> bool:
    """With no start date, the implied schedule made no runs. One that is written out would, or would be refused."""
    defaults = module.names.entries(given) if (given := keyword(call, "default_args")) else {}
    return keyword(call, "start_date") is not None or defaults is None or "start_date" in defaults


def past_edits(module: Module) -> Iterator[Edit]:
    """Airflow 2 let a new task start although it had no past to depend on. Airflow 3 has no option for that."""
    name = "ignore_first_depends_on_past"
    for node in module.parents if name.encode() not in module.data else ():
        pairs: list[tuple[str, ast.expr]] = []
        if isinstance(node, ast.Call) and (given := keyword(node, "depends_on_past")):
            callee = module.names.dotted(node.func)
            if is_airflow(callee, "Operator", "Sensor", ".task") or (callee == ".dict" and _is_for_tasks(module, node)):
                pairs = [(f"{name}=", given)]
        elif isinstance(node, ast.Dict) and _is_for_tasks(module, node):
            entries = zip(node.keys, node.values, strict=True)
            keys = [
                (module.text(key), value) for key, value in entries if key and ast.unparse(key) == "'depends_on_past'"
            ]
            pairs = [(f"{key.replace('depends_on_past', name)}: ", value) for key, value in keys]
        for start, value in pairs:
            if ast.unparse(value) == "True":
                yield Edit("`depends_on_past`", [module.replace(value, f"True, {start}True")], (2, 3))


def _is_for_tasks(module: Module, table: ast.expr) -> bool:
    """Whether a dictionary holds tasks' arguments, by its name or its other keys."""
    match module.parents[table]:
        case ast.keyword(arg=str(name)):
            return name == "default_args"
        case ast.Dict() | ast.BinOp() as merged if _is_for_tasks(module, merged):
            return True
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
            if re.search("(?i)args|default", ast.unparse(target)):
                return True
    return not _OF_EVERY_TASK.isdisjoint(module.names.entries(table) or ())


def _is_dag(module: Module, node: ast.expr) -> bool:
    path = module.names.dotted(node)
    return is_airflow(path, ".DAG", ".dag") and "()" not in path


def _unpacked_in(module: Module, name: str, scope: ast.AST) -> Iterator[ast.Call | None]:
    """For each use of a name, the call that gets it as `**name`, or None for any other use."""
    for node in ast.walk(scope):
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load):
            parent = module.parents[node]
            call = module.parents[parent]
            yield call if isinstance(parent, ast.keyword) and not parent.arg and isinstance(call, ast.Call) else None


def _dag_edits(module: Module, call: ast.Call, kept: Collection[str]) -> Iterator[Edit]:
    keywords, keys = list(call.keywords), []
    for given in (each.value for each in call.keywords if each.arg is None):
        if isinstance(given, ast.Name):
            uses = _unpacked_in(module, given.id, module.tree)
            if not all(use and ast.unparse(use.func) == ast.unparse(call.func) for use in uses):
                continue
        match module.names.value(given):
            case ast.Dict(keys=written):
                keys += [key for key in written if isinstance(key, ast.Constant)]
            case ast.Call(func=ast.Name(id="dict"), keywords=more):
                keywords += more
    named: list[tuple[ast.keyword | ast.Constant, str]] = [(each, each.arg or "") for each in keywords]
    named += [(key, str(key.value)) for key in keys]
    meant = [_OF_A_DAG.get(name, name) for _, name in named] + list(kept)
    for node, name in named:
        if name in _OF_A_DAG and name not in kept and meant.count(new := _OF_A_DAG[name]) == 1:
            if isinstance(node, ast.keyword):
                yield Edit(f"`{name}`", [module.rename(node, new)], (2, 4))
            else:
                yield Edit(f"`{name}`", [module.replace(node, module.text(node).replace(name, new))], (2, 4))
        elif name in _ONLY_FOR_THE_OLD_UI and name not in kept and isinstance(node, ast.keyword):
            yield Edit(f"`{name}`", [module.remove(node)])


def _days_ago(module: Module, call: ast.Call) -> Iterator[Edit]:
    days, patches = argument(call, 0, "n"), module.with_import("pendulum", call)
    if (
        days
        and patches is not None
        and len(call.args) < 2
        and not has_hidden_arguments(call)
        and not any(isinstance(each, ast.JoinedStr) for each in module.above(call))  # where its quotes may clash
    ):
        times = ", ".join(module.text(each) for each in call.keywords if each.value is not days)
        text = f'pendulum.today("UTC").subtract(days={module.text(days)})' + (f".set({times})" if times else "")
        yield Edit("`days_ago`", [*patches, module.replace(call, text)])
