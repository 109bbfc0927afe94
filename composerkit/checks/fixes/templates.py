"""Removed names in Jinja templates: in files, and in the strings of a module."""

import ast
import re
from collections.abc import Iterator
from string import Formatter

import jinja2
from jinja2 import nodes

from composerkit.checks.fixes.context_keys import Uses, is_in_a_task
from composerkit.checks.fixes.dates import INGREDIENTS, MENTION, Dates
from composerkit.checks.fixes.source import Edit, Module, Patch

_JINJA = jinja2.Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
_NOT_RENDERED = re.compile(r"doc|doc_\w+|description|params|tags|user_defined_\w+")
# Functions that search a text, show it, or render it with values of their own.
_TAKE_PLAIN_TEXT = re.compile(
    r"Template|from_string|literal|LiteralValue|print|debug|info|warning|error|exception|\w+Error|\w+Exception"
    r"|compile|sub|search|match|findall|find|index|count|split|startswith|endswith"
)
_MENTION = re.compile(MENTION.pattern.decode())


def template_edits(template: str, written: bytes, dates: Dates, offset: int = 0) -> Iterator[Edit]:
    """`written` is how the template stands in its file, with any quotes and escapes."""
    try:
        tree = _JINJA.parse(template)
    except (jinja2.TemplateSyntaxError, RecursionError):
        return
    own = {node.name for node in tree.find_all(nodes.Name) if node.ctx != "load"}
    own |= {node.name for node in tree.find_all(nodes.Macro)} | {node.target for node in tree.find_all(nodes.Import)}
    own |= {each if isinstance(each, str) else each[1] for one in tree.find_all(nodes.FromImport) for each in one.names}
    tokens = [(kind, text) for _, kind, text in _JINJA.lex(template) if kind != "whitespace"]
    # The lexer gives no offsets, and escapes would shift them. So the nth mention here is the nth one as written.
    mentions = [(at, found) for at, (_, text) in enumerate(tokens) for found in _MENTION.finditer(text)]
    places = list(MENTION.finditer(written))
    if len(places) != len(mentions) or any(map(INGREDIENTS.fullmatch, own)):
        return
    for (at, found), place in zip(mentions, places, strict=True):
        kind, name = tokens[at]
        start = place.start() - found.start()
        if kind != "name" or name not in dates or name in own or not written.startswith(name.encode(), start):
            continue
        before, after = [text for _, text in tokens[max(at - 3, 0) : at]], tokens[at + 1][1]
        of_the_run = name == "execution_date" and before[1:] == ["dag_run", "."] and before[0] != "."
        if (before[-1] in (".", "|", "is", "block") and not (of_the_run and "dag_run" not in own)) or after == "=":
            continue
        moment, form = dates[name]
        text = f"{moment} | {form}" if form else moment
        text = f"({text})" if form and after in (".", "[") else text
        yield Edit(f"`{name}` in a template", [Patch(offset + start, offset + start + len(name), text)])


def string_edits(module: Module, dates: Dates, uses: Uses) -> Iterator[Edit]:
    constants = (node for node in module.parents if isinstance(node, ast.Constant) and isinstance(node.value, str))
    for node in dict.fromkeys(_outermost(module, each) for each in constants if _MENTION.search(str(each.value))):
        if _may_be_rendered(module, node) and not is_in_a_task(module, node, uses) and module.is_placed(node):
            start, end = module.span(node)
            template = _value(node)
            if isinstance(parent := module.parents[node], ast.Attribute) and parent.attr == "format":
                template = _formatted(template)
            yield from template_edits(template, module.data[start:end], dates, start)


def _outermost(module: Module, node: ast.expr) -> ast.expr:
    """The sum or the f-string that this text is a part of."""
    for parent in module.above(node):
        if not isinstance(parent, ast.JoinedStr) and not (isinstance(parent, ast.BinOp) and _adds(parent)):
            break
        node = parent
    return node


def _adds(node: ast.BinOp) -> bool:
    return isinstance(node.op, ast.Add)


def _value(node: ast.expr) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(map(_value, parts))
        case ast.BinOp(left=left, right=right) if _adds(node):
            return _value(left) + _value(right)
    return _unknown(ast.unparse(node))


def _formatted(text: str) -> str:
    try:
        parts = list(Formatter().parse(text))
    except ValueError:
        return ""
    return "".join(literal + ("" if field is None else _unknown(field)) for literal, field, _, _ in parts)


def _unknown(code: str) -> str:
    """A name for what is only known at run time. It mentions what the code does, so that the counts agree."""
    return "_" + "_".join(_MENTION.findall(code))


def _may_be_rendered(module: Module, node: ast.AST, *, follows: bool = True) -> bool:
    """`follows` looks at what the module does with a variable that holds the text."""
    if isinstance(module.parents[node], ast.Expr):
        return False
    for parent in module.above(node):
        match parent:
            case ast.Compare() | ast.Raise() | ast.Assert():
                return False
            case ast.Dict(keys=keys) if node in keys:
                return False
            case ast.keyword(arg=str(name)) | ast.Assign(targets=[ast.Attribute(attr=name) | ast.Name(id=name)]):
                if _NOT_RENDERED.fullmatch(name.lower().strip("_")):
                    return False
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name), args=args) if node in args:
                if _TAKE_PLAIN_TEXT.fullmatch(name) or (name == "replace" and node is args[0]):
                    return False
        if isinstance(parent, ast.Assign) and isinstance(name_node := parent.targets[0], ast.Name) and follows:
            reads = [each for each in module.parents if isinstance(each, ast.Name) and each.id == name_node.id]
            reads.remove(name_node)
            return not reads or any(_may_be_rendered(module, each, follows=False) for each in reads)
        if isinstance(parent, ast.stmt):
            break
        node = parent
    return True
