"""Failures that users are told about in a sentence. Anything else is a bug, and keeps its traceback."""

import re
from collections.abc import Iterable, Sequence

from composerkit.core.findings import Finding, count_errors, in_order
from composerkit.core.guards import Objection
from composerkit.core.wording import counted

NO_TESTS = 5  # pytest's exit code


class Failure(Exception):
    """The work failed. The message names the cause and the way out."""

    exit_code = 1
    findings: Sequence[Finding] = ()
    objections: Sequence[Objection] = ()

    @property
    def cause(self) -> str:
        """For quoting in another failure: the errors among its findings, or else its message."""
        return " ".join(str(found) for found in self.findings if found.severity == "error") or str(self)

    def leaving(self, state: str) -> "Failure":
        """With what had been changed by then. It is never a refusal, which promises that nothing was."""
        failure = Failure(f"{self}\n{state}")
        failure.findings, failure.objections = self.findings, self.objections
        return failure


class WrongUsage(Failure):
    exit_code = 2


class Refusal(Failure):
    """An error-level finding, a guard or a lock stopped the work before it changed anything."""

    exit_code = 3

    def __init__(self, message: str, findings: Iterable[Finding] = (), objections: Sequence[Objection] = ()) -> None:
        super().__init__(message)
        self.findings, self.objections = in_order(findings), objections


def as_failure(problem: Failure | OSError) -> Failure:
    return problem if isinstance(problem, Failure) else Failure(re.sub(r"^\[Errno \d+] ", "", str(problem)))


def refusal_of(*objections: Objection) -> Refusal:
    listed = "".join(f"\n- {objection.message}" for objection in objections)
    return Refusal(objections[0].message if len(objections) == 1 else listed, objections=objections)


def refuse(objections: Sequence[Objection]) -> None:
    if objections:
        raise refusal_of(*objections)


def refuse_errors(findings: Iterable[Finding]) -> list[Finding]:
    """Refuse with all the findings if one is an error; otherwise give back the warnings."""
    found = in_order(findings)
    if count := count_errors(found):
        raise Refusal(f"{counted(count, 'error')} to fix first.", found)
    return found


def shell_status(code: int) -> int:
    """A process's return code as a shell gives it: 128 and the signal, for one that was killed."""
    return code if code >= 0 else 128 - code
