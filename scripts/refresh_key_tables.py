"""Rewrites the tables of keys in docs/definitions.md from the model. Run it after changing a key."""

import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from composerkit.definitions.keys import is_block, keys_of
from composerkit.definitions.model import Composer, Environment

PAGE = Path(__file__).parents[1] / "docs" / "definitions.md"
TABLES = {"keys": Environment, "composer keys": Composer}


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def meaning(key):
    sentences = [key.description]
    item = get_args(key.kind)[0] if get_origin(key.kind) is tuple else key.kind
    if get_origin(item) is Literal:
        sentences.append(f"Values: {listed(get_args(item))}.")
    if item is not key.kind and is_block(item):
        sentences.append(f"Each entry takes {listed(keys_of(item))}.")
    if key.required:
        sentences.append("Required.")
    elif isinstance(key.default, str | int):
        sentences.append(f"Default: `{str(key.default).lower() if key.kind is bool else key.default}`.")
    return " ".join(sentences)


def rows(block, prefix=""):
    for name, key in keys_of(block).items():
        if not is_block(key.kind) or key.kind in TABLES.values():
            yield f"| `{prefix}{name}` | {meaning(key)} |"
            continue
        inner = keys_of(key.kind)
        first, *others = {each.kind for each in inner.values()}
        if is_block(first) and not others:  # blocks that are all alike are described once
            yield f"| `{prefix}{name}` | {meaning(key)} NAME is one of {listed(inner)}. |"
            yield from rows(first, f"{prefix}{name}.NAME.")
        else:
            yield f"| `{prefix}{name}` | {meaning(key)} |"
            yield from rows(key.kind, f"{prefix}{name}.")


def refreshed(page):
    for title, block in TABLES.items():
        start, end = f"<!-- {title}: written by scripts/{Path(__file__).name} -->", f"<!-- end of {title} -->"
        before, _, after = re.split(f"{re.escape(start)}|{re.escape(end)}", page)
        page = "\n".join([before + start, "", "| Key | Meaning |", "|---|---|", *rows(block), "", end + after])
    return page


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
