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
@click.option("--follow", is_flag=True, help="Stay running, and switch to each new release.")
@click.option("--interval", type=SECONDS, default=5, metavar="SECONDS", help="Time between polls.  [default: 5]")
@click.option("--install", metavar="PYTHON", help="Install the requirements for this Python before each switch.")
@click.option("--pip-conf", metavar="FILE", help="A pip.conf that names the indexes for --install.")
@click.option("--hook", metavar="COMMAND", help="A shell command to run after each switch.")
@click.option("--name", metavar="NAME", help="What `status` and `deploy` call this node.  [default: HOST:DIR]")
@click.option(
    "--settle",
    type=SECONDS,
    default=10,
    metavar="SECONDS",
    help="COMMAND is up once it has run this long.  [default: 10]",
)
@click.option("--keep", type=click.IntRange(0), default=5, metavar="N", help="Old trees to keep.  [default: 5]")
@click.option(
    "--max-size", type=click.IntRange(1), default=10240, metavar="MIB", help="Refuse a larger tree.  [default: 10240]"
)
@click.option("--probe", type=SECONDS, metavar="SECONDS", help="Only check that a poll succeeded within this time.")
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
    """On a worker: keep DIR/current at the bucket's live release.

    BUCKET is gs://NAME or a local folder. It takes no project, and only the right to list and read.

    COMMAND runs with the release's folders, settings and packages. With --follow it is restarted when plugins, packages
    or settings change, after its tasks have ended.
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
