"""A group whose commands are the modules of a package, imported only when named."""

import functools
import importlib
import pkgutil
import re
from collections.abc import Iterable, Iterator
from typing import Any

import click

from composerkit.core.findings import did_you_mean

_TERM = re.compile(r"^(\S.*?)  +(.+(?:\n .+)*)", re.MULTILINE)
_RANGE = re.compile(r"; [\d<=]*x[<>]=?[-\d.]+(?=])|  \[[\d<=]*x[<>]=?[-\d.]+]")


class GuardOption(click.Option):
    """The help lists these apart from the everyday options."""


class _Formatter(click.HelpFormatter):
    def write_text(self, text: str) -> None:
        """A block of terms and their meanings is laid out as the options are, so that it fits the terminal."""
        for number, paragraph in enumerate(text.split("\n\n")):
            if number:
                self.write_paragraph()
            if paragraph.startswith("\b") and (rows := _TERM.findall(paragraph)):
                self.write_dl([(term, " ".join(meaning.split())) for term, meaning in rows])
            else:
                super().write_text(paragraph)

    def write_dl(self, rows: Iterable[tuple[str, str]], col_max: int = 30, col_spacing: int = 2) -> None:
        """Without click's note of a number's range, such as x>=0."""
        super().write_dl([(term, _RANGE.sub("", meaning)) for term, meaning in rows], col_max, col_spacing)


class _Context(click.Context):
    formatter_class = _Formatter


class _GuardedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        for heading, guards in (("Options", False), ("Guards (each flag overrides one safety check)", True)):
            params = (option for option in options if isinstance(option, GuardOption) == guards)
            with formatter.section(heading):
                formatter.write_dl([row for param in params if (row := param.get_help_record(ctx))])


@functools.cache
def _command_of(module: str) -> click.Command:
    command: click.Command = importlib.import_module(module).command
    if any(isinstance(param, GuardOption) for param in command.params):
        command = _GuardedCommand(
            command.name, command.context_settings, command.callback, command.params, command.help, command.epilog
        )
    command.context_class = _Context
    return command


class LazyGroup(click.Group):
    """`sections` maps each heading of the help to the package that holds its commands, one to a module."""

    def __init__(self, *args: Any, sections: dict[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sections = sections

    def sections(self) -> Iterator[tuple[str, dict[str, click.Command]]]:
        """Each heading with its commands, which are all imported."""
        for heading, package in self._sections.items():
            yield heading, {name: _command_of(module) for name, module in _commands_in(package).items()}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for package in self._sections.values() for name in _commands_in(package))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for package in self._sections.values():
            if module := _commands_in(package).get(cmd_name):
                return _command_of(module)
        return None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        typed = args[0]
        if not (ctx.resilient_parsing or typed.startswith("-") or self.get_command(ctx, typed)):
            names = self.list_commands(ctx)
            groups = {name: group for name in names if isinstance(group := self.get_command(ctx, name), LazyGroup)}
            nested = [f"{name} {typed}" for name, group in groups.items() if typed in group.list_commands(ctx)]
            hint = f" Did you mean `{nested[0]}`?" if nested else did_you_mean(typed, names)
            ctx.fail(
                f"No such command `{typed}`.{hint}" if hint else f"No such command `{typed}`. Use {', '.join(names)}."
            )
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Whole summaries, where click would cut them off."""
        for heading, commands in self.sections():
            rows = [(name, command.get_short_help_str(limit=200)) for name, command in commands.items()]
            with formatter.section(heading):
                formatter.write_dl(rows)


def _commands_in(package: str) -> dict[str, str]:
    """Modules by command. A trailing underscore lets a command share its name with a keyword."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return {module.name.rstrip("_"): f"{package}.{module.name}" for module in modules}
