"""Checks messages against Google's discovery document for the Composer API, as google-api-python-client ships it."""

import json
import re
from datetime import datetime
from functools import cache
from importlib.util import find_spec
from pathlib import Path

TYPES = {"string": str, "boolean": bool, "integer": int, "number": (int, float), "array": list, "object": dict}


@cache
def document():
    package = Path(find_spec("googleapiclient").origin).parent
    return json.loads((package / "discovery_cache/documents/composer.v1.json").read_bytes())


@cache
def _methods():
    pending, found = [document()], []
    while pending:
        resource = pending.pop()
        pending += resource.get("resources", {}).values()
        found += resource.get("methods", {}).values()
    return [(re.compile("/" + re.sub(r"\{\w+\}", "[^/:]+", method["flatPath"])), method) for method in found]


def method_for(verb, path):
    return next(
        (found for pattern, found in _methods() if found["httpMethod"] == verb and pattern.fullmatch(path)), None
    )


def request_faults(method, query, body):
    known = {*document()["parameters"], *method["parameters"]}
    unknown = [f'Unknown name "{name}": Cannot bind query parameter.' for name in query if name not in known]
    return [*unknown, *faults(body, method.get("request", {"$ref": "Empty"}))]


def faults(value, schema, where="body"):
    if isinstance(value, dict) and "@type" in value:
        schema = {"$ref": value["@type"].rpartition(".")[2]}
        value = {key: item for key, item in value.items() if key != "@type"}
    schema = document()["schemas"][schema["$ref"]] if "$ref" in schema else schema
    kind = schema["type"]
    if kind == "any":
        return
    if not isinstance(value, TYPES[kind]) or (isinstance(value, bool) and kind != "boolean"):
        yield f"Invalid value at '{where}' ({kind})"
    elif "enum" in schema and value not in schema["enum"]:
        yield f"Invalid value at '{where}' (enum), \"{value}\""
    elif schema.get("format") == "google-datetime" and not _is_timestamp(value):
        yield f"Invalid value at '{where}' (timestamp)"
    elif kind == "array":
        for item in value:
            yield from faults(item, schema["items"], f"{where}[]")
    elif kind == "object":
        for key, item in value.items():
            if inner := schema.get("properties", {}).get(key) or schema.get("additionalProperties"):
                yield from faults(item, inner, f"{where}.{key}")
            else:
                yield f"Unknown name \"{key}\" at '{where}': Cannot find field."


def _is_timestamp(text):
    try:
        return datetime.fromisoformat(text).tzinfo is not None
    except ValueError:
        return False
