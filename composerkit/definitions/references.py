"""`${env:NAME}` stands for a value that only the machine running the command knows."""

import json
import os
import re
from collections import ChainMap
from collections.abc import Callable, Mapping

from composerkit.core.errors import Refusal

REFERENCE = re.compile(r"\$\{env:([A-Za-z_][A-Za-z0-9_]*)\}")
# What references are filled from: the shell, and then the `.env` of the project that was read last.
OUTSIDE: ChainMap[str, str] = ChainMap(os.environ, {})


def use_dotenv(values: dict[str, str]) -> None:
    """They fill references and nothing else, so no child process inherits them."""
    OUTSIDE.maps[1] = values


def has_reference(text: str) -> bool:
    return REFERENCE.search(text) is not None


def has_broken_reference(text: str) -> bool:
    return "${" in text and re.search(r"\$\{\s*env\s*[:.]", REFERENCE.sub("", text), re.IGNORECASE) is not None


def unset_in(text: str, environ: Mapping[str, str] = OUTSIDE) -> list[str]:
    """The variables that it refers to, and that are not set here."""
    return [name for name in dict.fromkeys(REFERENCE.findall(text)) if name not in environ]


def resolve(text: str, environ: Mapping[str, str] = OUTSIDE) -> str:
    """The text with its references filled in. The result must never be printed or stored."""
    if missing := sorted(unset_in(text, environ)):
        raise Refusal(
            f"the definition takes a value from {', '.join(missing)}, which is not set here. "
            "Export it in this shell, put it in .env, or add it to the pipeline's variables."
        )
    return fill(text, environ.__getitem__)


def fill(text: str, value_of: Callable[[str], str]) -> str:
    """In a JSON map or list a reference can only stand inside a string, so there its value is escaped."""
    if not has_reference(text):
        return text
    try:
        is_json = isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        is_json = False
    if is_json:
        return REFERENCE.sub(lambda found: json.dumps(value_of(found[1]), ensure_ascii=False)[1:-1], text)
    return REFERENCE.sub(lambda found: value_of(found[1]), text)
