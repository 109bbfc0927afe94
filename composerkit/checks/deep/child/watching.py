"""Sees what the user's code does: which modules it runs, and where it fails."""

import faulthandler
import os
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .clashes import clash_behind
from .reads.events import MODULE_LOADER

Frame = tuple[str, int]


class ImportWatcher:
    """Airflow keeps only the text of a failure, and in a form that differs between versions."""

    def __init__(self, root: Path) -> None:
        self.root = f"{root}{os.sep}"
        self._in_user_code = 0
        self.failures: dict[str, BaseException] = {}  # by the path of the module that was being run
        self.modules: set[str] = set()  # the paths of those in the tree that were run
        self.opened: set[str] = set()  # the paths of the tree's files that were read or looked for
        self.stack_file: int | None = None  # set in a fork
        self._watch_modules()

    @property
    def is_users_turn(self) -> bool:
        """Whether this is a fork, or a module of the tree is being run."""
        return bool(self._in_user_code or self.stack_file)

    def describe(self, problem: BaseException) -> dict[str, Any]:
        frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(problem.__traceback__)]
        text = str(problem)
        if isinstance(problem, SyntaxError):
            frames.append((problem.filename or "", problem.lineno or 0))
            text = problem.msg
        kinds = [kind.__name__ for kind in type(problem).__mro__]
        # A library may put an error of its own in the place of a missing module's.
        is_wrapper = type(problem).__name__ in ("AirflowOptionalProviderFeatureException", "ImportError")
        missing = problem.__context__ if is_wrapper and not getattr(problem, "name", None) else problem
        module = missing.name if isinstance(missing, ModuleNotFoundError) else None
        return {
            "kinds": kinds,
            "text": text,
            "frame": self.first_own(reversed(frames)),
            "missing_module": module,
            "clash": clash_behind(problem, self.root),
        }

    def first_own(self, frames: Iterable[Frame]) -> Frame | None:
        return next((frame for frame in frames if frame[0].startswith(self.root)), None)

    def _watch_modules(self) -> None:
        run = MODULE_LOADER.exec_module

        def exec_module(loader: object, module: Any) -> Any:
            path = str(getattr(module, "__file__", ""))
            if not path.startswith(self.root):
                return run(loader, module)
            if self.stack_file is not None:
                # Airflow 3 sets a handler that returns to the faulty instruction for ever.
                faulthandler.disable()
                faulthandler.enable(self.stack_file)
            self.modules.add(path)
            self._in_user_code += 1
            try:
                return run(loader, module)
            except BaseException as problem:
                self.failures[path] = problem
                raise
            finally:
                self._in_user_code -= 1

        MODULE_LOADER.exec_module = exec_module
