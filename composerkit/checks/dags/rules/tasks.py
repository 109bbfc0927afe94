"""Rules that one module's text decides: start dates, clusters, trigger rules and breakpoints."""

import ast
import re
from collections.abc import Iterator

from msgspec.structs import replace

from composerkit.catalog.files import Version
from composerkit.checks.analysis.declarations import dag_calls
from composerkit.checks.analysis.names import Names, is_airflow, keyword, statements
from composerkit.checks.analysis.scopes import MODULE, Usage
from composerkit.core.findings import Finding, Location, error, warning

CLOCK_CALLS = "now|utcnow|today|yesterday|days_ago"
_NOW = re.compile(rf"(?:datetime|pendulum|airflow)\.(?:.*\.)?(?:{CLOCK_CALLS})")
_CREATES = re.compile(r"airflow\..*\.(\w+?)Create(?:Cluster|JobFlow)Operator")
_DELETES = re.compile(r"airflow\..*\.(\w+?)(?:DeleteCluster|TerminateJobFlow)Operator")
_DEBUGGER = re.compile(r"\.breakpoint|(?:i?pdb|pudb)\.set_trace")
_TASKS = ("Operator", "Sensor")

_Calls = list[tuple[ast.Call, Usage]]


def task_findings(file: str, tree: ast.Module, usages: list[Usage], names: Names) -> Iterator[Finding]:
    calls = [(usage.node, usage) for usage in usages if isinstance(usage.node, ast.Call)]
    yield from _moving_start_dates(file, tree, calls, names)
    yield from _clusters(file, calls)
    yield from _trigger_rules(file, tree, calls, names)
    for call in (call for call, usage in calls if _DEBUGGER.fullmatch(usage.callee)):
        message = "This stops for a debugger, and Airflow has no terminal, so it fails or hangs here. Remove it."
        yield warning("leftover-breakpoint", message, _at(file, call))


def _at(file: str, node: ast.expr) -> Location:
    return Location(file, node.lineno, node.col_offset + 1)


def _moving_start_dates(file: str, tree: ast.Module, calls: _Calls, names: Names) -> Iterator[Finding]:
    if not any(_NOW.fullmatch(usage.callee) for _, usage in calls):
        return
    defaults = [keyword(call, "default_args") for call, _ in calls]
    defaults += [  # those that a shared module offers to DAG files
        node.value
        for node in statements(tree.body)
        if isinstance(node, ast.Assign) and re.search(r"default\w*args", names.dotted(node.targets[0]).lower())
    ]
    starts = {(names.entries(node) or {}).get("start_date") for node in defaults}
    starts |= {keyword(call, "start_date") for call, usage in calls if is_airflow(usage.callee, ".DAG", ".dag")}
    for start in starts:
        if start and _moves(start, names, set()):
            message = (
                "This start_date moves with the clock, so runs are skipped or never become due, and the DAG changes "
                "between parses. Write a fixed date, such as pendulum.datetime(2026, 1, 1), with catchup=False."
            )
            yield warning("moving-start-date", message, _at(file, start))


def _moves(node: ast.expr, names: Names, seen: set[ast.AST]) -> bool:
    for part in ast.walk(node):
        if isinstance(part, ast.Call) and _NOW.fullmatch(names.dotted(part.func)):
            return True
        if isinstance(part, ast.Name) and (value := names.value(part)) and value is not part and value not in seen:
            seen.add(value)
            if _moves(value, names, seen):
                return True
    return False


def _clusters(file: str, calls: _Calls) -> Iterator[Finding]:
    def matching(pattern: re.Pattern[str]) -> Iterator[tuple[object, ast.Call]]:
        for call, usage in calls:
            if usage.callee.endswith("Operator") and (found := pattern.fullmatch(usage.callee)):
                yield (found[1], usage.block, ast.dump(keyword(call, "dag") or ast.Pass())), call

    created = {dag for dag, _ in matching(_CREATES)}
    if not created or any(getattr(call.func, "attr", "") == "as_teardown" for call, _ in calls):
        return
    for dag, call in matching(_DELETES):
        if dag in created:
            cost = (
                "as the last task, its success can hide a failure of the work, and a cleared task finds no cluster"
                if keyword(call, "trigger_rule")
                else "when the work fails, the cluster stays up and is billed"
            )
            message = f"An ordinary task deletes the cluster: {cost}."
            yield warning("cluster-without-teardown", message, _at(file, call))


def with_advice(finding: Finding, airflow: Version | None) -> Finding:
    """A module's findings hold for any Airflow, but the way out may not."""
    if finding.rule != "cluster-without-teardown":
        return finding
    if airflow and airflow < (2, 7):
        advice = 'Give it trigger_rule="all_done", and end the DAG with a task that also depends on the work.'
    else:
        advice = "Write `delete.as_teardown(setups=create)`."
    return replace(finding, message=f"{finding.message} {advice}")


def _trigger_rules(file: str, tree: ast.Module, calls: _Calls, names: Names) -> Iterator[Finding]:
    if not any(keyword(call, "fail_stop", "fail_fast") for call, _ in calls):
        return
    for dag, statement in dag_calls(tree, names):
        flag = names.value(keyword(dag, "fail_stop", "fail_fast"))
        if not (isinstance(flag, ast.Constant) and flag.value):
            continue
        inside = set(ast.walk(statement))
        rules = [((names.entries(keyword(dag, "default_args")) or {}).get("trigger_rule"), False)]
        for call, usage in calls:
            given_dag = keyword(call, "dag")
            if names.value(given_dag) is dag if given_dag else call in inside:
                always_built = usage.scope == MODULE and not usage.guarded and is_airflow(usage.callee, *_TASKS)
                rules.append((keyword(call, "trigger_rule"), always_built))
        for node, certain in rules:
            if node and (rule := _rule_name(node, names)) not in (None, "all_success", "all_done_setup_success"):
                message = (
                    f"A DAG that stops at the first failure refuses the trigger rule `{rule}`, and does not load. "
                    "Make the clean-up a teardown task, or remove fail_stop (fail_fast in Airflow 3)."
                )
                yield (error if certain else warning)("fail-stop-trigger-rule", message, _at(file, node))


def _rule_name(node: ast.expr, names: Names) -> str | None:
    owner, _, member = names.dotted(names.value(node) or node).rpartition(".")
    return member.lower() if is_airflow(owner, ".TriggerRule") else names.text(node)
