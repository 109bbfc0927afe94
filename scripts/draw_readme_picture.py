"""Draws docs/images/check.svg from what `composerkit check --deep` prints on a terminal.

    python scripts/draw_readme_picture.py

The project that it checks has one DAG, which imports without an error and whose three tasks would each fail on their
first run. The first time, the check installs Airflow, which needs a package index. A slow test compares the picture
with a new drawing.
"""

import io
import os
import pty
import subprocess
import sys
import tempfile
import termios
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

PICTURE = Path(__file__).parents[1] / "docs/images/check.svg"
COLUMNS = 96

DAG = """\
from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator


def post(channel, ds):
    print(f"The sales of {ds} are loaded, {channel}.")


with DAG("sales", schedule="@daily", start_date=datetime(2026, 1, 1), catchup=False):
    export = BashOperator(task_id="export", bash_command="export-sales {{ ds_nodahs }}")
    load = SQLExecuteQueryOperator(task_id="load", conn_id="dwh", sql="sql/order.sql")
    notify = PythonOperator(task_id="notify", python_callable=post)
    export >> load >> notify
"""
PROJECT = {
    "environments/prod.yaml": "owner: analytics\nimage: composer-3-airflow-2.11.1-build.21\nbucket: ./bucket\n",
    "dags/sales.py": DAG,
    "dags/sql/orders.sql": "SELECT * FROM orders\n",
}
COMMANDS = {"cat -n dags/sales.py | tail -n 5": 0, "composerkit check --deep": 3}  # with their exit codes

# Black, red, green, yellow, blue, magenta, cyan and white, all readable on the dark background.
_PALETTE = ["484f58", "ff7b72", "56d364", "e3b341", "79c0ff", "d2a8ff", "56d4dd", "e6edf3"]
THEME = TerminalTheme((22, 27, 34), (230, 237, 243), [tuple(bytes.fromhex(colour)) for colour in _PALETTE])

# Rich's own template loads a font from the network.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" role="img" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px Menlo, "DejaVu Sans Mono", "Liberation Mono", Consolas, monospace }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def on_a_terminal(command: str, folder: Path, exit_code: int) -> str:
    """The command's standard output. Its progress goes to this script's standard error."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, COLUMNS))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = os.environ | {"PATH": path, "TERM": "xterm", "NO_COLOR": "", "GITHUB_ACTIONS": ""}
    process = subprocess.Popen(command, shell=True, cwd=folder, env=variables, stdout=theirs)
    os.close(theirs)
    printed = b""
    with suppress(OSError):  # Linux's way of saying that the other end has closed
        while data := os.read(ours, 4096):
            printed += data
    os.close(ours)
    if process.wait() != exit_code:
        sys.exit(f"`{command}` exited with {process.returncode}, not {exit_code}:\n{printed.decode()}")
    return printed.decode().replace("\r\n", "\n").rstrip("\n")


def picture() -> str:
    console = Console(record=True, width=COLUMNS, file=io.StringIO(), color_system="truecolor")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path, text in PROJECT.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
        screens = [
            Text.assemble(
                ("$ ", "green"), (command, "bold"), "\n", Text.from_ansi(on_a_terminal(command, folder, code))
            )
            for command, code in COMMANDS.items()
        ]
    console.print(Text("\n\n").join(screens))
    return console.export_svg(title="", theme=THEME, code_format=TEMPLATE, unique_id="check")


if __name__ == "__main__":
    drawn = picture()
    PICTURE.parent.mkdir(exist_ok=True)
    PICTURE.write_text(drawn, encoding="utf-8")
