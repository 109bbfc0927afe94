"""A pytest plugin that tells whether any test ran, since pytest exits with 0 when it has skipped them all."""

from pathlib import Path
from typing import Any

_seen: set[str] = set()


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--composerkit-outcome", help="Set by `composerkit test`.")


def pytest_runtest_logreport(report: Any) -> None:
    if report.when == "call" and report.passed:
        _seen.add("ran")


def pytest_keyboard_interrupt(excinfo: Any) -> None:
    if excinfo.type is KeyboardInterrupt:  # pytest raises a subclass for errors of collection
        _seen.add("interrupted")


def pytest_sessionfinish(session: Any) -> None:
    if not any(session.config.getoption(name, False) for name in ("collectonly", "showfixtures", "setuponly")):
        Path(session.config.option.composerkit_outcome).write_text(" ".join(_seen), encoding="utf-8")
