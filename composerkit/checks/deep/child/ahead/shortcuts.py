"""Work that Airflow does again for each DAG or task, with the same outcome."""

import sys
from functools import cache
from importlib.machinery import SourceFileLoader
from typing import Any

import jsonschema


def take_shortcuts() -> None:
    descriptor: Any = sys.modules.get("cron_descriptor.ExpressionDescriptor")
    if hasattr(descriptor, "GetText"):  # which reads its translations from disk for each schedule
        descriptor.GetText = cache(descriptor.GetText)

    loader: Any = SourceFileLoader
    validate, set_data = jsonschema.validate, loader.set_data

    def validate_unless_empty(instance: object, schema: Any, *args: Any, **options: Any) -> None:
        if schema != {}:  # as that of a plain param is, which anything meets
            validate(instance, schema, *args, **options)

    def keep_compiled(self: Any, *args: Any, **options: Any) -> None:
        if not self.name.startswith("unusual_prefix_"):  # Airflow's name for a DAG file, which is loaded once
            set_data(self, *args, **options)

    jsonschema.validate, loader.set_data = validate_unless_empty, keep_compiled
