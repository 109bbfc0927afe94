"""Imports of names that have moved. Each is changed where it stands, and none is left behind."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping

from composerkit.catalog.files import Version
from composerkit.checks.analysis.imports import imported_names
from composerkit.checks.analysis.names import statements
from composerkit.checks.deep.child.rehearsal.names import local_name
from composerkit.checks.fixes.ruff_fixes import Move
from composerkit.checks.fixes.source import Edit, Module, Patch, import_line

Import = ast.Import | ast.ImportFrom

# Whole modules, of which Ruff speaks only where something in them is used.
_GONE = re.compile(r"airflow\.(contrib\..*|(operators|sensors|hooks)\.(dummy|\w+_(operator|sensor|hook)))")
_POD = "airflow.providers.cncf.kubernetes.operators.pod.KubernetesPodOperator"
_STANDARD = "airflow.providers.standard"
# What Ruff does not know of, or sends to a place where it is not.
MORE_MOVES = {
    "airflow.hooks.base.BaseHook": Move("airflow.sdk.BaseHook", still_works=True),
    "airflow.models.baseoperator.BaseOperator": Move("airflow.sdk.BaseOperator", still_works=True),
    "airflow.utils.task_group.TaskGroup": Move("airflow.sdk.TaskGroup", still_works=True),
    "airflow.utils.trigger_rule.TriggerRule": Move("airflow.sdk.TriggerRule", still_works=True),
    "airflow.sensors.bash.BashSensor": Move(f"{_STANDARD}.sensors.bash.BashSensor", still_works=True),
    "airflow.sensors.date_time_sensor.DateTimeSensor": Move(f"{_STANDARD}.sensors.date_time.DateTimeSensor"),
    "airflow.sensors.time_delta_sensor.TimeDeltaSensor": Move(f"{_STANDARD}.sensors.time_delta.TimeDeltaSensor"),
    "airflow.sensors.external_task.ExternalTaskSensorLink": Move(None),
    "airflow.operators.branch_operator.BaseBranchOperator": Move("airflow.operators.branch.BaseBranchOperator"),
    "airflow.utils.template.literal": Move("airflow.sdk.literal"),
    "airflow.utils.weekday.WeekDay": Move(f"{_STANDARD}.utils.weekday.WeekDay"),
    "airflow.contrib.operators.kubernetes_pod_operator.KubernetesPodOperator": Move(_POD),
    "airflow.providers.cncf.kubernetes.operators.kubernetes_pod.KubernetesPodOperator": Move(_POD),
    "airflow.models.mappedoperator.MappedOperator": Move("airflow.models.MappedOperator"),
    "airflow.utils.decorators.apply_defaults": Move(None),
    "airflow.utils.log.secrets_masker.mask_secret": Move("airflow.sdk.log.mask_secret"),
}
_SINCE: dict[str, Version] = {
    **dict.fromkeys(("airflow.sdk.log.", "airflow.sdk.BaseHook", "airflow.sdk.TriggerRule"), (3, 1)),
    "airflow.sdk.": (3,),
    _POD: (2, 6),
    "airflow.providers.": (2, 10),
}


def airflow_imports(module: Module) -> Iterator[tuple[Import, ast.alias, str]]:
    """Not those under a `try` or a test, where the author has seen to other versions."""
    for node in statements(module.tree.body):
        if isinstance(node, Import) and not any(map(_guards, module.above(node))):
            for alias, path in imported_names(node, module.name):
                if path.partition(".")[0] == "airflow" and alias.name != "*":
                    yield node, alias, path


def airflow_names(module: Module) -> set[str]:
    """Every dotted name of Airflow's that the module imports or uses."""
    attributes = (module.names.dotted(node) for node in module.parents if isinstance(node, ast.Attribute))
    paths = {*attributes, *(path for _, _, path in airflow_imports(module))}
    return {path for path in paths if re.fullmatch(r"airflow(\.\w+)+", path)}


def named_through_packages(module: Module) -> set[str]:
    """As `airflow.models.baseoperator.BaseOperator`. On Airflow 3, only an import finds such an old module."""
    chains = (node for node in module.parents if isinstance(node, ast.Attribute))
    paths = (module.names.dotted(node) for node in chains if isinstance(node.value, ast.Attribute))
    return {path for path in paths if path.count(".") > 2}


def import_edits(module: Module, moves: Mapping[str, Move], is_exported: Callable[[str], bool]) -> Iterator[Edit]:
    """Make one at a time, since each changes what the module's names stand for."""
    # `import airflow` comes last, so that `import airflow.a.b` is first to claim its uses.
    for statement, alias, path in sorted(airflow_imports(module), key=lambda each: each[2] == "airflow"):
        local = local_name(alias)
        within = [moved for moved in moves if moved == path or moved.startswith(f"{path}.")]
        if not (within or _GONE.fullmatch(path)):
            continue
        uses = [node for node in ast.walk(module.scope(statement)) if isinstance(node, ast.Name) and node.id == local]
        named = (node for node in module.parents if isinstance(node, ast.Constant) and node.value == local)
        must_stay = is_exported(local) or any(named)
        if within and path not in moves:
            yield from _of_a_module(module, statement, alias, path, uses, moves, must_stay=must_stay)
        elif within and isinstance(statement, ast.ImportFrom) and (to := moves[path].to):
            name = to.rpartition(".")[2]
            renames = name != local and not (alias.asname or must_stay)
            renames = (
                renames
                and module.is_free_for(to, name)
                and all(isinstance(each, ast.alias) for each in module.bindings(local))
            )
            name = name if renames else local
            patches = [module.replace(use, name) for use in uses if renames]
            yield _edit(path, to, [*patches, *_replaced(module, statement, alias, to, name)])
        elif not (uses or must_stay or (within and moves[path].still_works)):
            yield Edit(f"the unused import of `{path}`", [_removed(module, statement, alias)])


def _of_a_module(
    module: Module,
    statement: Import,
    alias: ast.alias,
    path: str,
    uses: list[ast.Name],
    moves: Mapping[str, Move],
    *,
    must_stay: bool,
) -> Iterator[Edit]:
    """As in `from airflow.operators import bash_operator`, and then `bash_operator.BashOperator`."""
    found: dict[str, list[ast.Attribute]] = {}
    others = []
    for use in uses:
        node: ast.AST = use
        while isinstance(parent := module.parents[node], ast.Attribute) and module.names.dotted(parent) not in moves:
            node = parent
        assert isinstance(node, ast.expr)
        if isinstance(parent, ast.Attribute) and module.names.dotted(parent).startswith(f"{path}."):
            found.setdefault(module.names.dotted(parent), []).append(parent)
        else:
            others.append(module.names.dotted(node))
    for old, nodes in found.items():
        to = moves[old].to
        if to and module.is_free_for(to, name := to.rpartition(".")[2]) and all(map(module.is_placed, nodes)):
            patches = [module.replace(node, name) for node in nodes]
            if must_stay or path == "airflow" or len(found) > 1 or any(f"{o}.".startswith(f"{path}.") for o in others):
                lines = [] if module.has_import(to, name, statement) else [import_line(to, name)]
                patches.append(module.insert_before(statement, lines))
            else:
                if others and len(module.bindings("airflow")) == 1:  # `import airflow.a.b` also binds `airflow`
                    patches.append(module.insert_before(statement, ["import airflow"]))
                patches += _replaced(module, statement, alias, to, name)
            yield _edit(old, to, patches)


def _edit(old: str, new: str, patches: list[Patch]) -> Edit:
    since = next((version for start, version in _SINCE.items() if new.startswith(start)), (2, 3))
    return Edit(f"`{old}`", patches, since, new)


def _replaced(module: Module, statement: Import, alias: ast.alias, path: str, local: str) -> list[Patch]:
    if module.has_import(path, local, statement) or _is_imported_beside(module, statement, path, local):
        return [_removed(module, statement, alias)]
    if len(statement.names) == 1 and "#" not in module.text(statement):
        return [module.replace(statement, import_line(path, local))]
    return [module.insert_before(statement, [import_line(path, local)]), _removed(module, statement, alias)]


def _is_imported_beside(module: Module, statement: Import, path: str, local: str) -> bool:
    """Further down, with only imports in between."""
    block = getattr(module.parents[statement], "body", [])
    for node in block[block.index(statement) :] if statement in block else ():
        if not isinstance(node, Import):
            break
        if any((found, each.asname or each.name) == (path, local) for each, found in imported_names(node, module.name)):
            return True
    return False


def _removed(module: Module, statement: Import, alias: ast.alias) -> Patch:
    if len(statement.names) > 1:
        return module.remove(alias)
    patch = module.remove_statement(statement)
    comments = "".join(each + module.separator(statement) for each in re.findall(r"#[^\r\n]*", module.text(statement)))
    if not comments:
        return patch
    return Patch(*module.span(statement), comments + patch.text if patch.text else comments.rstrip())


def _guards(node: ast.AST) -> bool:
    return isinstance(node, ast.Try) or (isinstance(node, ast.If) and "TYPE_CHECKING" not in ast.unparse(node.test))
