"""Why a task or an import failed, in terms of the project's own files."""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from textwrap import indent

from msgspec.structs import replace

from composerkit.airflow.rest.records import ImportFailure, TaskInstance
from composerkit.airflow.tracebacks import Cause, Frame, cause_among, import_cause
from composerkit.core.errors import Failure
from composerkit.operations.common.context import Context
from composerkit.platforms.health import BrokenFile


class Causes:
    """The failure itself is known already, so what cannot be read here leaves a gap and raises nothing."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def of_task(self, task: TaskInstance) -> Cause:
        from composerkit.operations.airflow.task_logs import records_of

        try:
            records = records_of(self._context.platform.airflow, task)
            cause = cause_among([(record.severity, record.text_payload) for record in records], self._names)
        except Failure as problem:
            return Cause(f"Its log cannot be read. {problem}")
        if cause is None:
            return Cause("Its log names no error. The task may have been killed or marked as failed, or the log lost.")
        if cause.frame and not cause.frame.source:
            cause = replace(cause, frame=replace(cause.frame, source=self._line_that_ran(cause.frame, task.started)))
        return self._in_project(cause)

    def of_import(self, failure: ImportFailure) -> Cause:
        return self._in_project(import_cause(failure.message, self._names))

    def file_of(self, failure: ImportFailure) -> str:
        from composerkit.airflow.rest.parsing import object_name  # `status` of a bare bucket needs no HTTP client

        return self._path_of(object_name(failure.file, self._names))

    def broken_file(self, failure: ImportFailure) -> BrokenFile:
        return BrokenFile(self.file_of(failure), failure.cause, self.of_import(failure).frame)

    def import_text(self, failure: ImportFailure) -> str:
        return f"{self.file_of(failure)} does not import:\n{indented(self.of_import(failure))}"

    @cached_property
    def _names(self) -> Collection[str]:
        with suppress(Failure, OSError):
            return frozenset(self._context.selection.names)
        return ()

    def _in_project(self, cause: Cause) -> Cause:
        return (
            replace(cause, frame=replace(cause.frame, file=self._path_of(cause.frame.file))) if cause.frame else cause
        )

    def _path_of(self, name: str) -> str:
        """Another owner's file keeps its name in the bucket."""
        path = self._context.selection.find(name) if name in self._names else None
        root = Path(self._context.env.root).resolve()
        return path.relative_to(root).as_posix() if path and path.is_relative_to(root) else name

    def _line_that_ran(self, frame: Frame, started: datetime | None) -> str | None:
        """From the bucket, since the working tree may be mended already, and only if the file is as old as the try."""
        with suppress(Failure, OSError):
            store = self._context.platform.store
            if started and (stored := store.find(frame.file)) and datetime.fromisoformat(stored.created) <= started:
                line = b"".join(store.read_bytes(frame.file).splitlines()[frame.line - 1 : frame.line])
                return self._context.redactor.redact(line.decode("utf-8-sig", "replace").strip()) or None
        return None


def indented(cause: Cause, prefix: str = "  ") -> str:
    return indent("\n".join(cause.lines()), prefix)
