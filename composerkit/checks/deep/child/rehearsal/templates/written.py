"""Templates as they are written, for what one rendering cannot show: other dates, and other branches."""

import re
from contextlib import suppress
from typing import Any

import jinja2
from jinja2 import meta, nodes

_NAMES_A_FILE = re.compile(r"""\{%[-+]?\s*(?:include|import|from|extends)\s+["']([^"']+)""")
_PART = re.compile(r"\{%[-+]?\s*if\b.*\{%[-+]?\s*endif\s*[-+]?%\}|\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_VARIES = re.compile(r"\bif\b|(?<![a-z])(ds|ts|date|interval|run_after)(?![a-z])")
_ONE_NAME = re.compile(r"\{\{-?\s*\w+\s*-?\}\}")  # its value says it all
_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)


def with_its_files(template: str, environment: Any, endings: tuple[str, ...]) -> list[str]:
    """The template's text, and those of the files that it includes."""
    texts = [] if template.endswith(endings) else [template]
    names = _NAMES_A_FILE.findall(template) if texts else [template]
    for name in names:  # which grows
        with suppress(jinja2.TemplateError, OSError, UnicodeError):
            texts.append(environment.loader.get_source(environment, name)[0])
            names += [each for each in _NAMES_A_FILE.findall(texts[-1]) if each not in names]
    return texts


def varying_parts(texts: list[str]) -> str:
    """The conditions and the expressions on dates, without what a formatter or Airflow 3 renames."""
    parts = (part for text in texts for part in _PART.findall(_COMMENT.sub("", text)))
    kept = (part for part in parts if _VARIES.search(part) and not _ONE_NAME.fullmatch(part))
    spaced = {re.sub(r"\s*(\{\{|\}\})\s*", r" \1 ", part).replace("execution_date", "logical_date") for part in kept}
    return "\n".join(" ".join(line.split()) for part in sorted(spaced) for line in part.splitlines() if line.strip())


def names_needed(text: str, environment: Any) -> set[str]:
    """Those that some branch reads, and that the template neither sets nor asks about."""
    try:
        tree = environment.parse(text)
        names = meta.find_undeclared_variables(tree)
    except jinja2.TemplateError:
        return set()
    asked = (
        each.node for each in tree.find_all((nodes.Test, nodes.Filter)) if re.search("defined|^d(efault)?$", each.name)
    )
    names -= {each.name for each in tree.find_all(nodes.Name) if each.ctx != "load"}
    return names - {each.name for each in asked if isinstance(each, nodes.Name)}
