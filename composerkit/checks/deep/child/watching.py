"""Sees what the user's code does: where it fails, and which environment variables it reads."""

import faulthandler
import os
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .clashes import clash_behind
from .reads.events import MODULE_LOADER, listen

Frame = tuple[str, int]
_HAND_ON_VARIABLES = frozenset(("subprocess.Popen", "os.system", "os.posix_spawn"))


class ImportWatcher:
    """Airflow keeps only the text of a failure, and in a form that differs between versions."""

    def __init__(self, root: Path) -> None:
        self.root = f"{root}{os.sep}"
        self._read: set[str] = set()
        self._read_all = False
        self._in_user_code = 0
        self.failures: dict[str, BaseException] = {}  # by the path of the module that was being run
        self.modules: set[str] = set()  # the paths of those in the tree that were run
        self.opened: set[str] = set()  # the paths of the tree's files that were read or looked for
        self.stack_file: int | None = None  # set in a fork
        self._watch_modules()
        self._watch_variables()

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

    def variables_read(self) -> list[str] | None:
        """None if any may have been read."""
        return None if self._read_all else sorted(self._read)

    def add_variables(self, names: Iterable[str]) -> None:
        self._read.update(names)

    def forget(self) -> None:
        self._read, self._read_all = set(), False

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

    def _watch_variables(self) -> None:
        environ: Any = type(os.environ)
        get = environ.__getitem__

        def getitem(mapping: Any, key: str | bytes) -> Any:
            if self.is_users_turn:
                self._read.add(os.fsdecode(key))
            return get(mapping, key)

        def audit(*_: object) -> None:
            if self.is_users_turn:
                self._read_all = True

        environ.__getitem__ = getitem
        listen(_HAND_ON_VARIABLES, audit)
