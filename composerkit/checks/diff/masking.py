"""Hides secrets in code, queries and commands: those that the definitions name, and what looks like one."""

import re
from collections.abc import Iterable

from composerkit.core.redacting import KEY_LABEL, MASK, Redactor, masked
from composerkit.definitions.secrets import TOKEN, in_clear, names_secret

_KEY = re.compile(rf"-----BEGIN {KEY_LABEL}.*?(?:END {KEY_LABEL}-----|\Z)", re.DOTALL)
_TOKEN = re.compile(rf"(?:{TOKEN})[\w./+-]*|(?<=Bearer )[\w./+=-]{{8,}}")
# Secrets that have no name right before them.
_BY_PLACE = re.compile(
    r"""(?i:authorization)["']?[:=] *["']?\w+ ([\w./+=-]{8,})"""
    r"""|\bcurl\b.*? (?:-u|--user) *["']?[^\s:]+:([^\s"'$]+)"""
    r"""|\bmysql\w*\b.*? -p["']?([^\s"'$]+)"""
)
_VALUE = r"""(?=(?:"([^"\n]+)|'([^'\n]+)|([^\s"'&;]+)))"""
_NAMED = re.compile(
    r"""(?<![\w-])([\w-]{2,80})(?:\\?["']\]?)?(?:: *str|: [\w.|\[\] ]{1,40}(?= = ))?(?: *[=:] *\\?| +(?=["']))"""
    + _VALUE,
)
_FLAG = re.compile(r"(?<![\w-])--([\w-]{2,80}) +" + _VALUE)
_NAME_AND_VALUE = re.compile(r"""\bname["']?[:=] *["']?(\w+)["']?,?\s+["']?value["']?[:=] *""" + _VALUE)
_CONFIG = (".yaml", ".yml", ".env", ".ini", ".cfg", ".conf", ".properties")
_SHORTEST = 6  # of a value that is looked for in other places too


class Masker:
    def __init__(self, redactors: Iterable[Redactor] = ()) -> None:
        self._learned = Redactor()
        self._redactors = [*redactors, self._learned]

    def learn(self, text: str, file: str = "") -> None:
        """A value that has a secret's name in a source file may be rendered where it has none."""
        is_code = not file.endswith(_CONFIG)  # where a value without quotes is a name
        values = (text[start:end] for start, end in _spans(text) if text[start - 1] in "\"'" or not is_code)
        self._learned.add(value for value in values if len(value) >= _SHORTEST)

    def __call__(self, text: str, name: str = "") -> str:
        if names_secret(re.split(r" \(|\[\d+\]$", name)[0]) and in_clear("secret", text):
            return MASK
        for redactor in self._redactors:
            text = redactor.redact(text)
        text = _TOKEN.sub(MASK, _KEY.sub(MASK, text))
        return masked(text, _spans(text))


def _spans(text: str) -> list[tuple[int, int]]:
    pairs = (found for pattern in (_NAMED, _FLAG, _NAME_AND_VALUE) for found in pattern.finditer(text))
    secrets = (*(found for found in pairs if names_secret(found[1])), *_BY_PLACE.finditer(text))
    spans = (found.span(found.lastindex or 0) for found in secrets)
    return [(start, end) for start, end in spans if in_clear("secret", text[start:end])]
