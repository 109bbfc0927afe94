"""Whether code could change, as it loads, something outside the project's own modules.

It cannot if all that it takes from libraries is Airflow's builders and a few plain functions. In doubt, it could.
"""

import ast
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from importlib.util import resolve_name

from ..rehearsal.names import local_name

_LIBRARIES = "__future__ airflow dataclasses datetime json logging math os pathlib pendulum textwrap typing yaml"
_BUILDERS = re.compile(r"\w+(Operator|Sensor|Exception)")
_AIRFLOWS = """DAG dag task task_group TaskGroup TriggerRule Label Param Dataset Asset Variable AirflowPlugin chain
cross_downstream days_ago expand expand_kwargs partial override output branch short_circuit set_upstream set_downstream
task_id dag_id"""
_PYTHONS = """datetime date timedelta duration timezone utc UTC now today strftime isoformat os environ getenv path Path
dirname basename abspath splitext listdir exists glob parent name stem resolve read read_text load loads dumps safe_load
getLogger debug info warning dedent dataclass Any Optional Dict List Sequence Callable get items keys values copy join
format lower upper title strip split partition replace startswith endswith removeprefix removesuffix __init__"""
_PLAIN = frozenset(f"{_AIRFLOWS} {_PYTHONS}".split())
_CHANGES = frozenset(("append", "extend", "insert", "update", "setdefault", "pop", "add"))
_REACHES_ANYWHERE = re.compile(r"(get|set|del)attr|vars|globals|locals|eval|exec|next|__(?!(name|file|doc)__)\w+__")
_RUN_BY_A_WORKER = ("execute", "execute_complete", "poke", "choose_branch", "on_kill")
_IS_HANDED_TO_A_WORKER = re.compile(r"python_callable|on_\w+_callback")


@dataclass
class Block:
    """A module's own statements, or a function's."""

    names: set[str] = field(default_factory=set)  # that it uses
    attributes: set[str] = field(default_factory=set)
    changes_a_name: bool = False  # a list or a dictionary that a plain name holds
    changes_more: bool = False


class Module:
    def __init__(self) -> None:
        self.body = Block()
        self.functions: list[tuple[str, Block]] = []  # which run only if something uses their name
        self.defined: set[str] = set()
        self.imports: list[tuple[str, str, str]] = []  # a name, the module that it comes from, and its name there


def read_module(tree: ast.Module, package: str) -> Module:
    module = Module()

    def function(node: ast.FunctionDef, block: Block, *, is_method: bool) -> None:
        for part in (*node.decorator_list, node.args, *filter(None, [node.returns])):
            visit(part, block)
        if [ast.unparse(getattr(each, "func", each)).partition(".")[0] for each in node.decorator_list] == ["task"]:
            return  # calling it builds a task, and runs none of it
        if node.name in _RUN_BY_A_WORKER if is_method else not (node.decorator_list or node.name.startswith("__")):
            module.functions.append((node.name, block := Block()))
        for statement in node.body:
            visit(statement, block, in_constructor=is_method and node.name == "__init__")

    def visit(node: ast.AST, block: Block, *, in_constructor: bool = False, in_class: bool = False) -> None:
        match node:
            case ast.Constant():
                return
            case ast.Name(id=name, ctx=ctx):
                (block.names if isinstance(ctx, ast.Load) else module.defined).add(name)
                return
            case ast.keyword(arg=str(name), value=ast.Name()) if _IS_HANDED_TO_A_WORKER.fullmatch(name):
                return
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()) if in_constructor:
                module.defined.add(name)
            case ast.Attribute(value=owner, attr=name, ctx=ast.Load()) if name not in _CHANGES:
                block.attributes.add(name)
            case ast.Subscript(ctx=ast.Load()):
                pass
            case ast.Attribute(value=owner, ctx=ast.Load()) | ast.Subscript(value=owner) | ast.AugAssign(target=owner):
                block.changes_a_name = True
                block.changes_more |= not isinstance(owner, ast.Name)
            case ast.Attribute() | ast.Global() | ast.Nonlocal() | ast.Yield() | ast.YieldFrom():
                block.changes_more = True
            case ast.Assign(value=ast.Attribute(attr=name)) if name not in _PLAIN and not name.isupper():
                block.changes_more = True  # a plain name now holds what may be a library's
            case ast.Import(names=names):
                module.imports += [(local_name(each), each.name, "") for each in names]
            case ast.ImportFrom(module=name, names=names, level=level):
                origin = resolve_name("." * level + (name or ""), package)
                module.imports += [(each.asname or each.name, origin, each.name) for each in names]
            case ast.ClassDef(name=name):
                module.defined.add(name)
            case ast.FunctionDef(name=name):
                module.defined.add(name)
                function(node, block, is_method=in_class)
                return
        for child in ast.iter_child_nodes(node):
            visit(child, block, in_constructor=in_constructor, in_class=in_class or isinstance(node, ast.ClassDef))

    visit(tree, module.body)
    return module


def leaves_no_trace(modules: Iterable[Module], own: Collection[str], *, stay: bool = False) -> bool:
    """`own` names these modules. If they `stay` for the next file, they may not change even their own objects."""
    modules = list(modules)
    imports = [each for module in modules for each in module.imports]
    functions = [each for module in modules for each in module.functions]
    defined = {part for name in own for part in name.split(".")}.union(*(module.defined for module in modules))
    blocks = [module.body for module in modules]
    used = {"*"} | {name for name, _ in functions if stay and name not in _RUN_BY_A_WORKER}
    used |= {there for name, origin, there in imports if origin in own and name != there}
    while blocks:
        for block in blocks:
            if block.changes_more or (stay and block.changes_a_name):
                return False
            if any(map(_REACHES_ANYWHERE.fullmatch, block.names)):
                return False
            if not all(name.isupper() or _is_plain(name) for name in block.attributes - defined):
                return False
            used |= block.names | block.attributes
        blocks = [block for name, block in functions if name in used]
        functions = [(name, block) for name, block in functions if name not in used]
    return all(origin in own or _is_plain_import(origin, there) for name, origin, there in imports if name in used)


def _is_plain_import(module: str, name: str) -> bool:
    """A constant of one of Airflow's modules may be a list or a dictionary, which a file can change."""
    if module.partition(".")[0] not in _LIBRARIES.split():
        return False
    return _is_plain(name) if name else not module.startswith("airflow.")


def _is_plain(name: str) -> bool:
    return name in _PLAIN or _BUILDERS.fullmatch(name) is not None
