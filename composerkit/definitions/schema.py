"""The JSON Schema of a definition, for completion in editors."""

import json
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from msgspec import Struct

from composerkit.catalog.images import known_images
from composerkit.catalog.options import described_versions
from composerkit.core.wording import without_links
from composerkit.definitions.keys import is_block, keys_of
from composerkit.definitions.model import OWNER, Environment, TextOrJson

Schema = dict[str, Any]

_TEXT: Schema = {"type": ["string", "number", "boolean", "null"]}
_MAP: Schema = {"type": ["object", "null"]}
_SCALARS: dict[object, Schema] = {
    str: _TEXT,
    Path: _TEXT,
    TextOrJson: {},
    bool: {"type": ["boolean", "null"]},
    int: {"type": ["integer", "null"], "minimum": 0},
    float: {"type": ["number", "null"], "minimum": 0},
}


def schema_text() -> str:
    schema = _block(Environment)
    keys, images = schema["properties"], known_images().images
    keys["owner"] |= {"type": ["string", "integer"], "pattern": f"^{OWNER}$"}
    keys["image"]["examples"] = [image.id for image in images if image.released == images[0].released]
    keys["airflow"]["examples"] = described_versions()[::-1]
    keys["overrides"]["additionalProperties"] = {"anyOf": [_TEXT, _schema(dict[str, str])]}  # flat or nested
    pool, slots = keys["pools"]["additionalProperties"], {"type": ["integer", "null"], "minimum": -1}
    pool["properties"]["slots"] |= slots
    keys["pools"]["additionalProperties"] = {"anyOf": [slots, pool]}
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A composerkit environment definition"}
    return json.dumps(head | schema, indent=1) + "\n"


def _schema(kind: Any) -> Schema:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal:
        return {"enum": [*arguments, None]}
    if origin is dict:
        return _MAP | {"additionalProperties": _schema(arguments[1])}
    if origin is tuple:
        item = _schema(arguments[0])
        if is_block(arguments[0]):  # lists are not merged, so each entry must be complete
            item["required"] = [name for name, key in keys_of(arguments[0]).items() if key.required]
        return {"anyOf": [{"type": "array", "items": item}, item]}
    return _block(kind) if is_block(kind) else _SCALARS[kind]


def _block(block: type[Struct]) -> Schema:
    """Nothing is required, because any key may come from the other file."""
    properties = {
        name: {"description": without_links(key.description)} | _schema(key.kind)
        for name, key in keys_of(block).items()
    }
    return _MAP | {"properties": properties, "patternProperties": {"^x-": {}}, "additionalProperties": False}
