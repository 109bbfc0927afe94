"""The entry point, and the one place where failures become text and exit codes."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress
from typing import Any

import click

from composerkit.cli.lazy import LazyGroup
from composerkit.cli.options import directory_option, example
from composerkit.cli.output import show_failure
from composerkit.cli.signals import INTERRUPTED, termination_as_interrupt
from composerkit.core.errors import Failure, as_failure


class Root(LazyGroup):
    def invoke(self, ctx: click.Context) -> Any:

        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has left
        except (Failure, OSError) as problem:
            failure = as_failure(problem)
        except UnicodeEncodeError as problem:
            if (encoding := sys.getfilesystemencoding()) == "utf-8":
                raise
            character = ascii(problem.object[problem.start])
            failure = Failure(
                f"a name holds {character}, which this locale's encoding ({encoding}) lacks. "
                "Set PYTHONUTF8=1, or use a UTF-8 locale."
            )
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            raise click.exceptions.Exit(INTERRUPTED) from None
        with suppress(OSError):  # the output itself may be what failed
            show_failure(failure)
        raise click.exceptions.Exit(failure.exit_code)


@click.group(
    "composerkit",
    cls=Root,
    sections={
        "Write and check DAGs": "composerkit.cli.commands.develop",
        "Deploy and undo": "composerkit.cli.commands.release",
        "Run and watch Airflow": "composerkit.cli.commands.operate",
        "Define and manage environments": "composerkit.cli.commands.configure",
    },
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=example("init", "check", "sync local"),
)
@directory_option
@click.version_option(package_name="composerkit")
def cli() -> None:
    """Take an Airflow repository to Cloud Composer, or to a Composer-like environment."""


def main() -> None:
    # Start-up makes many objects and no garbage, so the default threshold only slows it.
    gc.set_threshold(100_000)
    sys.setswitchinterval(0.001)  # so that a thread with an answer from the network gets its turn sooner
    exit_codes: list[int] = []
    atexit.register(_exit_at_once, exit_codes)  # the first to be registered is the last to run
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with termination_as_interrupt():
            cli(prog_name="composerkit")
    except OSError as problem:  # from writing the help or the version
        _drop_unwritable_output()
        sys.exit(f"Error: {problem}")
    except SystemExit as ending:
        if ending.code:
            _drop_unwritable_output()
        if isinstance(ending.code, int):
            exit_codes.append(ending.code)
        raise
    finally:
        gc.freeze()  # spares the collection at exit


def _exit_at_once(codes: list[int]) -> None:
    """Taking every module apart is a twentieth of a small sync. Output that fails is left for Python to report."""
    with suppress(OSError, ValueError):
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        if codes:
            os._exit(codes[0])


def _drop_unwritable_output() -> None:
    """Python would try it again at exit, report it a second time and replace the exit code."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
