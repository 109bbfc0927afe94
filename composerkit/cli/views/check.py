"""What `check` found, as text."""

import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from composerkit.checks.deep.verdict import Coverage
from composerkit.cli.output import say, show_folded, show_json_line, show_problem
from composerkit.cli.progress import TerminalProgress
from composerkit.cli.signals import stop_on_signal
from composerkit.cli.style import Styled, width_of
from composerkit.core.errors import Failure
from composerkit.core.wording import counted
from composerkit.operations.check.operation import CheckResult


def show_check(result: CheckResult, *, verbose: bool) -> None:
    show_folded(result.findings, verbose=verbose)
    if result.findings and width_of(sys.stdout):
        say()
    counts = (("error", result.errors), ("warning", result.warnings))
    totals = " and ".join(counted(count, noun) for noun, count in counts if count)
    verdict = Styled(totals or "no findings", "red" if result.errors else "yellow" if result.warnings else "green")
    say(f"Checked {', '.join(result.environments)}: ", verdict, ".", *(f" {each}" for each in _coverage(result)))


def show_watch(root: Path, names: Sequence[str], *, deep: bool, strict: bool, verbose: bool, as_json: bool) -> int:
    """With JSON, one line per check. Gives the exit code of the last one."""
    from composerkit.operations.check.watch import watch

    code = Failure.exit_code  # until something has been checked
    with stop_on_signal() as stop, TerminalProgress() as progress:
        for result in watch(root, names, stop, deep=deep, progress=progress):
            if isinstance(result, Failure):
                show_problem(result)
                code = result.exit_code
            else:
                if as_json:
                    show_json_line(result)
                else:
                    show_check(result, verbose=verbose or strict)
                code = result.exit_code(strict=strict)
            progress.note(f"{time.strftime('%H:%M:%S')} Watching for changes. Ctrl-C stops.")
    return code


def _coverage(result: CheckResult) -> Iterator[str]:
    """Environments with the same counts share a sentence."""
    alike: dict[Coverage, list[str]] = {}
    for name, counts in result.coverage.items():
        alike.setdefault(counts, []).append(name)
    for counts, names in alike.items():
        where = "" if len(names) == len(result.environments) else f"In {', '.join(names)}, "
        tasks = f"{counted(counts.tasks_checked, 'task')} in {counted(counts.dags, 'DAG')}"
        gaps = (("file", counts.files_not_checked), ("task", counts.tasks_not_checked))
        left = " and ".join(counted(count, noun) for noun, count in gaps if count)
        checked = f"{where}{counted(counts.files_checked, 'file')} and {tasks} were checked"
        yield f"{checked}; {left} could not be." if left else f"{checked}."
        if counts.files_failed:
            yield f"No task was checked in the {counted(counts.files_failed, 'file')} that did not load."
