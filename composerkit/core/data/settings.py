"""The three kinds of setting that become environment variables."""

from collections.abc import Iterator, Mapping

Overrides = Mapping[str, Mapping[str, str]]
Keys = tuple[str, ...]  # of a value in a definition


def assignments(
    overrides: Overrides, env: Mapping[str, str], variables: Mapping[str, str]
) -> Iterator[tuple[Keys, str]]:
    """Each setting with its value. Of those that set one variable the last prevails, so an override wins over `env`."""
    yield from ((("env", name), value) for name, value in env.items())
    yield from ((("variables", key), value) for key, value in variables.items())
    for section, options in overrides.items():
        yield from ((("overrides", section, option), value) for option, value in options.items())
