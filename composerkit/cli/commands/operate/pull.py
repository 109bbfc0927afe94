from __future__ import annotations

import click

from composerkit.cli import options

SECONDS = click.FloatRange(0, 86400 * 365, min_open=True)


@click.command(
    "pull",
    epilog=options.example(
        "pull gs://acme-airflow /srv/airflow",
        "pull gs://acme-airflow /srv/airflow --follow -- airflow celery worker",
        "pull gs://acme-airflow /srv/airflow --probe 120",
    ),
)
@click.argument("bucket")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False))
@click.argument("program", metavar="[-- COMMAND...]", nargs=-1)
@click.option("--follow", is_flag=True, help="Keep running, and switch to each new release.")
@click.option(
    "--interval",
    type=SECONDS,
    default=5,
    show_default=True,
    metavar="SECONDS",
    help="The time between polls of the bucket. While a failure repeats, it grows to eight times this.",
)
@click.option(
    "--install",
    metavar="PYTHON",
    help="Install the requirements into this Python before each switch. With a COMMAND, they go to a separate "
    "folder, and this only names the Python that Airflow uses.",
)
@click.option("--pip-conf", metavar="FILE", help="A pip.conf that names the package indexes for the requirements.")
@click.option("--hook", metavar="COMMAND", help="A shell command to run after each switch.")
@click.option("--name", metavar="NAME", help="The name of this node in `status` and `deploy`. The default is HOST:DIR.")
@click.option(
    "--settle",
    type=SECONDS,
    default=10,
    show_default=True,
    metavar="SECONDS",
    help="How long COMMAND must run to count as started. If it fails within twelve times this after a restart, "
    "the old release comes back.",
)
@click.option(
    "--keep",
    type=click.IntRange(0),
    default=5,
    show_default=True,
    metavar="N",
    help="How many old releases to keep on disk, each for at most a day.",
)
@click.option(
    "--max-size",
    type=click.IntRange(1),
    default=10240,
    show_default=True,
    metavar="MIB",
    help="Refuse a release that is larger than this.",
)
@click.option(
    "--probe",
    type=SECONDS,
    metavar="SECONDS",
    help="Pull nothing. Exit with 0 if a poll succeeded within this time, and otherwise with 1 and the cause.",
)
@options.json_option
@options.directory_option
def command(
    bucket: str,
    folder: str,
    program: tuple[str, ...],
    follow: bool,
    interval: float,
    install: str | None,
    pip_conf: str | None,
    hook: str | None,
    name: str | None,
    settle: float,
    keep: int,
    max_size: int,
    probe: float | None,
    as_json: bool,
) -> None:
    """Keep a folder on a self-hosted machine at the live release, and run Airflow on it.

    BUCKET is gs://NAME or a local folder, and the release appears in DIR/current. This needs no project, only the right
    to list and read the bucket.

    A COMMAND runs with the release's DAGs, plugins, settings and packages. With --follow, it is restarted when plugins,
    packages or settings change, once its tasks have ended. Give each COMMAND a DIR of its own.

    A hook that fails, or takes over ten minutes, is run again at the next poll. It gets these environment variables:

    \b
    COMPOSERKIT_VERSION           The version that is now in place.
    COMPOSERKIT_CURRENT           The path of DIR/current.
    COMPOSERKIT_PLUGINS_CHANGED   1 if plugins changed since the hook last succeeded, or else 0.
    COMPOSERKIT_PACKAGES_CHANGED  The same for the requirements.
    COMPOSERKIT_SETTINGS_CHANGED  The same for overrides and variables.
    COMPOSERKIT_RESTART           1 if any of the three changed, so that Airflow must restart.
    """
    from composerkit.cli.views.pull import show_probe, show_pull
    from composerkit.operations.pull import Pull, PullOptions

    here = options.working_directory()
    if not (bucket and folder):
        raise click.UsageError("BUCKET and DIR cannot be empty.")
    if probe is not None:
        if follow or program:
            raise click.UsageError("--probe only looks at DIR, so it does not go with --follow or a COMMAND.")
        show_probe(here / folder, probe, as_json)
        return
    if pip_conf and not (install or program):
        raise click.UsageError("--pip-conf needs --install or a COMMAND.")
    chosen = PullOptions(program, install, pip_conf, hook, name, interval, settle, keep, max_size << 20)
    show_pull(Pull(bucket, here, here / folder, chosen), follow=follow, as_json=as_json)
