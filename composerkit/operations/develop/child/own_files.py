"""Makes a tree that is laid out like the bucket behave as the project's own files."""

import json
import os
import runpy
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType


def adopt(description: str) -> None:
    """Code gets the project's file names, for tracebacks and debuggers. `__file__` stays in the tree, as deployed."""
    tree = json.loads(Path(description).read_bytes())
    for name, value in tree["environ"].items():
        os.environ.setdefault(name, value)
    usual = SourceFileLoader.get_code

    def get_code(self: SourceFileLoader, fullname: str) -> CodeType | None:
        if original := tree["originals"].get(self.path):
            return compile(self.get_data(self.path), original, "exec", dont_inherit=True)
        return usual(self, fullname)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
    if tree["mount"]:
        runpy.run_path(tree["mount"])["mount"](tree["root"], writable=True)
