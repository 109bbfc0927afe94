"""Removed names that Python code takes from a task's context: as keys, and as a callable's parameters."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from composerkit.checks.analysis.imports import modules_along
from composerkit.checks.analysis.names import Function, has_hidden_arguments, is_airflow, keyword
from composerkit.checks.fixes.dates import INGREDIENTS, Dates, in_python
from composerkit.checks.fixes.source import Edit, Module, Patch, without_item

_TASK = re.compile(r"\.task(\.(python|branch|short_circuit|sensor|bash))?$")
_METHODS = ("execute", "poke", "pre_execute", "post_execute", "execute_complete", "choose_branch", "notify")
_CALLBACK = re.compile(r"on_\w+_callback|pre_execute|post_execute")
_IN_ANOTHER_PROCESS = ("Virtualenv", "ExternalPython")  # only a part of the context gets there
_GIVEN_ELSEWHERE = re.compile(rb"""["'.]op_(kw)?args\b""")  # in `default_args`, or set on the task afterwards
_CONTEXTS = ("context", "kwargs", "ctx")
_ANY = 1000
_LONGEST_CHAIN = 3  # of helpers that hand a context on


class Use(Struct):
    """How the project calls a function, or has Airflow call it."""

    as_task: bool = False  # with the context's keys as keywords
    as_callback: bool = False  # with the context as its first argument
    handed_on: bool = False  # by the project's own code, with a context
    plain_calls: bool = False
    positions: int = 0  # the most arguments that the project itself gives; _ANY if that is not known
    keywords: set[str] = set()


Uses = Mapping[tuple[str, str], Use]  # by object name and function


def uses_in(modules: Mapping[str, Module]) -> Uses:
    uses: dict[tuple[str, str], Use] = defaultdict(Use)

    def use_of(module: Module, node: ast.expr) -> Use:
        if isinstance(node, ast.Name) and isinstance(made := module.names.value(node), ast.Call):
            node = made.func if getattr(made.func, "attr", "") in ("override", "partial") else node
        while isinstance(node, ast.Attribute) and node.attr in ("override", "partial", "expand", "expand_kwargs"):
            node = node.value.func if isinstance(node.value, ast.Call) else node.value
        if isinstance(node, ast.Call):
            return use_of(module, node.func)
        return uses[defined_at(module, node, modules)]

    handovers, functions = [], {name for module in modules.values() for name in module.functions}
    for module in modules.values():
        for node, parent in module.parents.items():
            if isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node).rpartition(".")[2] in functions:
                _note_mention(use_of(module, node), parent)
            if isinstance(node, ast.Call):
                contexts = _note_call(use := use_of(module, node.func), node)
                handovers += [(module, each, use) for each in contexts]
                if called := keyword(node, "python_callable"):
                    _note_task(use_of(module, called), node, called, module)
            for name, value in _named_values(node):
                for each in getattr(value, "elts", [value]) if _CALLBACK.fullmatch(name) else ():
                    use_of(module, each).as_callback = True
    for _ in range(_LONGEST_CHAIN):
        for module, context, use in handovers:
            if isinstance(caller := module.scope(context), Function | ast.Lambda):
                reader = _Reader(module, caller, uses)
                use.handed_on |= reader.is_context(context, "")
                use.keywords |= reader.given
    return uses


def defined_at(module: Module, node: ast.expr, modules: Collection[str]) -> tuple[str, str]:
    """The object name of the module that has what this expression names, and the name there."""
    path = module.names.dotted(node)
    return next(
        reversed(list(modules_along(path, modules))), (module.name, path.removeprefix(".self").removeprefix("."))
    )


def _named_values(node: ast.AST) -> list[tuple[str, ast.expr]]:
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return [(str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant)]
    return [(node.arg or "", node.value)] if isinstance(node, ast.keyword) else []


def _note_call(use: Use, call: ast.Call) -> list[ast.expr]:
    """Gives the arguments that may be a context."""
    use.plain_calls = True
    given = [*call.args, *(each.value for each in call.keywords)]
    contexts: list[ast.expr] = [each for each in given if isinstance(each, ast.Name) and each.id in _CONTEXTS]
    hidden = [each for each in call.keywords if each.arg is None and each.value not in contexts]
    is_open = hidden or any(isinstance(each, ast.Starred) for each in call.args)
    is_open = is_open or getattr(call.func, "attr", "") == "expand_kwargs"
    use.positions = max(use.positions, _ANY if is_open else len(call.args))
    use.keywords |= {each.arg for each in call.keywords if each.arg}
    return contexts


def _note_mention(use: Use, parent: ast.AST) -> None:
    """Whatever gets a function, as `partial` does, may call it."""
    use.plain_calls |= not (isinstance(parent, ast.keyword) and parent.arg == "python_callable")
    use.keywords |= {each.arg for each in parent.keywords if each.arg} if isinstance(parent, ast.Call) else set()


def _note_task(use: Use, call: ast.Call, called: ast.expr, module: Module) -> None:
    use.as_task = True
    args, kwargs = module.names.value(keyword(call, "op_args")), keyword(call, "op_kwargs")
    entries = module.names.entries(kwargs) if kwargs else {}
    maker = module.names.dotted(call.func)
    is_open = entries is None or maker.endswith(".partial") or any(kind in maker for kind in _IN_ANOTHER_PROCESS)
    is_open = is_open or has_hidden_arguments(call) or not is_airflow(maker, "")  # a factory may add arguments
    is_open = is_open or _GIVEN_ELSEWHERE.search(module.data) is not None
    if is_open or isinstance(called, ast.Call) or not isinstance(args, ast.List | ast.Tuple | None):
        use.positions = _ANY
    use.positions = max(use.positions, len(getattr(args, "elts", ())))
    use.keywords |= set(entries or ())


def context_edits(module: Module, dates: Dates, uses: Uses) -> Iterator[Edit]:
    for function in module.parents:
        if isinstance(function, Function | ast.Lambda):
            yield from _Reader(module, function, uses).edits(dates)


def is_in_a_task(module: Module, node: ast.AST, uses: Uses) -> bool:
    """By the time that such code runs, Airflow has rendered all that it will."""
    function = module.scope(node)
    if not isinstance(function, Function | ast.Lambda) or "render" in module.text(function):
        return False
    return _Reader(module, function, uses).runs_as_a_task


def _sets_or_tests(node: ast.AST, context: str, key: str) -> bool:
    """Whether this gives the key a value, or asks if it is there."""
    match node:
        case ast.Subscript(ctx=ast.Store()):
            return ast.unparse(node) == f"{context}[{key!r}]"
        case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="update" | "setdefault")):
            return name == context and key != ""
        case ast.Compare(left=ast.Constant(value=asked), ops=[ast.In() | ast.NotIn()]):
            return asked == key
    return False


class _Reader:
    """One function that may read the context."""

    def __init__(self, module: Module, function: Function | ast.Lambda, uses: Uses) -> None:
        self._module, self._function = module, function
        name, args, parent = getattr(function, "name", ""), function.args, module.parents[function]
        use = uses.get((module.name, name)) or Use()
        if isinstance(parent, ast.keyword) and isinstance(call := module.parents[parent], ast.Call):
            use = Use(as_callback=bool(_CALLBACK.fullmatch(parent.arg or "")))
            if parent.arg == "python_callable":
                _note_task(use, call, parent.value, module)
        decorators = [
            module.names.dotted(getattr(each, "func", each)) for each in getattr(function, "decorator_list", ())
        ]
        decorated = any(is_airflow(each, "") and _TASK.search(each) for each in decorators)
        self.runs_as_a_task = use.as_task or (decorated and not any(each.endswith(".bash") for each in decorators))
        if module.functions[name] > 1:  # the uses may be of its namesake
            use = replace(use, as_task=False, as_callback=False, handed_on=False)
        is_task = (decorated or use.as_task) and use.positions < _ANY
        self.given = use.keywords | {each.arg for each in args.args[: use.positions]}
        self._parameters = [*args.args, *args.kwonlyargs] if is_task else []
        self._is_called_by_airflow_alone = decorated or not use.plain_calls
        self._rest = args.kwarg.arg if args.kwarg and (is_task or use.handed_on) and use.positions < _ANY else None
        self._context_names = {args.args[0].arg} if use.as_callback and args.args else set()
        if (use.handed_on and not decorated) or (isinstance(parent, ast.ClassDef) and name in _METHODS):
            self._context_names |= {each.arg for each in args.args} & {"context"}

    def edits(self, dates: Dates) -> Iterator[Edit]:
        for node in ast.walk(self._function):
            match node:
                case ast.Attribute(attr="execution_date", ctx=ast.Load()) if self._is_the_run(node.value):
                    end = self._module.span(node)[1]
                    if self._module.is_placed(node):
                        yield Edit("`execution_date` of a run", [Patch(end - len(node.attr), end, "logical_date")])
                case ast.Subscript() | ast.Call() if (read := self._read(node)) and read[1].value in dates:
                    yield from self._key_edit(node, *read, dates)
        yield from self._parameter_edit(dates)

    def _read(self, node: ast.expr) -> tuple[ast.expr, ast.Constant] | None:
        """The context and the key, if this takes one from the other."""
        match node:
            case (
                ast.Subscript(value=holder, slice=ast.Constant() as key, ctx=ast.Load())
                | ast.Call(func=ast.Attribute(value=holder, attr="get"), args=[ast.Constant() as key, *_])
            ):
                return (holder, key) if self.is_context(holder, str(key.value)) else None
        return None

    def is_context(self, node: ast.expr, key: str) -> bool:
        match self._assigned(node):
            case ast.Call(func=func):
                return is_airflow(self._module.names.dotted(func), ".get_current_context")
            case ast.Name(id=name) if len(self._module.bindings(name, self._function)) == 1:
                is_airflows = name in self._context_names or (name == self._rest and key not in self.given)
                return is_airflows and not any(_sets_or_tests(each, name, key) for each in ast.walk(self._function))
        return False

    def _is_the_run(self, node: ast.expr) -> bool:
        if read := self._read(self._assigned(node)):
            return read[1].value == "dag_run"
        return isinstance(node, ast.Name) and node.id == "dag_run" and node.id in self._from_airflow()

    def _assigned(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name) and len(bound := self._module.bindings(node.id, self._function)) == 1:
            match self._module.parents[bound[0]]:
                case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                    return value
        return node

    def _from_airflow(self) -> set[str]:
        return {each.arg for each in self._parameters} - self.given

    def _expression(self, date: tuple[str, str], holder: str | None, quote: str) -> str | None:
        """A parameter takes its key out of `**kwargs`, so it is used in the key's place."""
        needed = set(INGREDIENTS.findall(date[0]))
        holds_the_context = holder is not None and holder != self._rest
        parameters = (
            set() if holds_the_context else needed & {each.arg for each in self._function.args.args + self._parameters}
        )
        for name in () if holds_the_context else needed:
            is_rebound = len(self._module.bindings(name, self._function)) > (name in parameters)
            is_read = any(isinstance(each, ast.Name) and each.id == name for each in ast.walk(self._function))
            would_hide = holder is None and is_read and name not in parameters
            if name in self.given or would_hide or (is_rebound and (holder is None or name in parameters)):
                return None
        return INGREDIENTS.sub(
            lambda found: (
                found[0] if holder is None or found[0] in parameters else f"{holder}[{quote}{found[0]}{quote}]"
            ),
            in_python(*date, quote),
        )

    def _key_edit(self, node: ast.expr, holder: ast.expr, key: ast.Constant, dates: Dates) -> Iterator[Edit]:
        module, name = self._module, str(key.value)
        if not module.is_placed(node):
            return
        quote = module.text(key)[-1]
        text = self._expression(dates[name], module.text(holder), quote)
        if text == f"{module.text(holder)}[{quote}logical_date{quote}]":
            yield Edit(f"`{name}` of the context", [module.replace(key, f"{quote}logical_date{quote}")])
        elif text:
            yield Edit(f"`{name}` of the context", [module.replace(node, text)])

    def _parameter_edit(self, dates: Dates) -> Iterator[Edit]:
        """The parameter becomes a variable of the same name, so the function's body stays as it is."""
        module, function, args = self._module, self._function, self._function.args
        old = next((each for each in reversed(self._parameters) if each.arg in dates.keys() - self.given), None)
        if old is None or isinstance(function, ast.Lambda) or not self._is_called_by_airflow_alone:
            return
        body = function.body[1:] if ast.get_docstring(function) is not None else function.body
        text = self._expression(dates[old.arg], self._rest, '"')
        if not body or not text or args.kwonlyargs == [old]:
            return
        defaults = dict(zip(reversed(args.args), reversed(args.defaults), strict=False))
        default = (defaults | dict(zip(args.kwonlyargs, args.kw_defaults, strict=True))).get(old)
        start, end = module.span(old)[0], module.span(default or old)[1]
        needed = dict.fromkeys(INGREDIENTS.findall(text)).keys() - self._from_airflow()
        if missing := [] if self._rest else sorted(needed):
            patch = Patch(start, end, ", ".join(f"{name}=None" if default else name for name in missing))
        else:
            patch = without_item(module.data, start, end)
        yield Edit(f"the parameter `{old.arg}`", [patch, module.insert_before(body[0], [f"{old.arg} = {text}"])])
