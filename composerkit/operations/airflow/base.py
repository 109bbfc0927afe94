"""What operations on Airflow itself share: they pass a lock, and need the bucket only to know whether to ask."""

from abc import abstractmethod
from contextlib import suppress

from composerkit.core.errors import Failure
from composerkit.operations.common.operation import Operation, P, R


class AirflowOperation(Operation[P, R]):
    obeys_lock = False  # whoever locked the environment may need them to mend it
    asks_if_protected = False  # `question` finds out, so that --yes needs no access to the bucket

    @abstractmethod
    def action(self, plan: P) -> str:
        """As in `Run orders`."""

    def end_dead_drain(self) -> None:
        """No task starts while a drain holds the pools. One that has died is ended, and any other is told of."""
        if self.context.platform.as_composer:
            from composerkit.operations.env.drain import Drain
            from composerkit.releases.drain_record import read_drain

            with suppress(Failure, OSError):  # a role may run DAGs and yet not read the bucket
                if record := read_drain(self.context.platform.store)[0]:
                    Drain(self.context).recover_in_passing(record)

    def question(self, plan: P) -> str | None:
        """A bucket that cannot be read is not taken for unprotected."""
        context = self.context
        if not plan.pending or context.platform.is_rehearsal:
            return None
        try:
            if not context.is_protected():
                return None
            why = "is protected."
        except (Failure, OSError) as problem:
            why = f"may be protected, but its bucket cannot be read to find out: {str(problem).rstrip('.')}."
        return f"{context.env.name} {why} {self.action(plan)} there?"
