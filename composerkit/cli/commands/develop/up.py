"""`composerkit up`"""

import click

from composerkit.cli import options


@click.command("up", epilog=options.example("up", "up staging --port 8081", "up --workers 2", "up --no-watch"))
@options.environment_argument(default="local", required=False)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8080,
    metavar="N",
    show_default=True,
    help="The port of Airflow's UI. With 0, any free port is taken.",
)
@click.option(
    "--workers",
    type=click.IntRange(0, 32),
    default=0,
    metavar="N",
    help="Run this many Celery workers. Redis and PostgreSQL must be installed, but need not be running.",
)
@click.option(
    "--watch/--no-watch",
    default=True,
    help="Sync on every save, which is the default. With --no-watch, Airflow follows what you sync, deploy or "
    "roll back.",
)
@click.option(
    "--database-url",
    envvar="COMPOSERKIT_DATABASE_URL",
    show_envvar=True,
    metavar="URL",
    help="Use this empty PostgreSQL database instead of starting one. A database that another Airflow has used "
    "is refused.",
)
@click.option(
    "--broker-url",
    envvar="COMPOSERKIT_BROKER_URL",
    show_envvar=True,
    metavar="URL",
    help="Use this Redis for the workers instead of starting one.",
)
@click.option(
    "--real-connections",
    is_flag=True,
    help="Give a local copy the connections of the real environment, which it otherwise leaves out.",
)
@options.json_option
@options.directory_option
def command(
    env: str,
    port: int,
    workers: int,
    watch: bool,
    database_url: str | None,
    broker_url: str | None,
    real_connections: bool,
    as_json: bool,
) -> None:
    """Run an environment on this machine, with real Airflow and no Docker.

    Without ENV, this runs `local`. It installs Airflow and the requirements, syncs your files to a local bucket, and
    starts Airflow on 127.0.0.1. Ctrl-C stops everything, including running tasks. If a component dies, the end of its
    log is shown and the exit code is 1.

    An environment that lives elsewhere, such as staging, is run as a local copy with a bucket of its own. The real one
    is never contacted, and the copy runs only what you trigger.

    The database and the logs are kept in .composerkit/ENV/. Task logs are removed after 30 days, and other logs after
    3.
    """
    from composerkit.cli.views.up import show_up
    from composerkit.operations.up.operation import UpOptions

    choices = UpOptions(
        port=port,
        workers=workers,
        watch=watch,
        database_url=database_url,
        broker_url=broker_url,
        real_connections=real_connections,
    )
    show_up(options.current_project(), env, choices, as_json=as_json)
