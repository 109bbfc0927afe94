"""The manual as data, and a shell in which to follow it."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
README = REPOSITORY / "README.md"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    return [text for language, text in FENCE.findall(page.read_text(encoding="utf-8")) if language in languages]


def steps(text):
    """Each command in a `console` block, with the output that is shown for it."""
    return [tuple(step.split("\n", 1)) for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]


def session(page):
    return steps("".join(blocks(page, "console")))


def shows(shown, output):
    """`...` stands for any text, and on a line of its own for any lines."""
    lines = [
        r"(?:.*\n)*" if line.strip() == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in shown.splitlines()
    ]
    return re.fullmatch("".join(lines), output) is not None


def bash(script, folder, programs=None):
    """Runs with this Python's programs, or those in the folder named, first on PATH."""
    path = os.pathsep.join([str(programs or sysconfig.get_path("scripts")), os.environ["PATH"]])
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(["bash", "-c", script], cwd=folder, env=os.environ | {"PATH": path}, text=True, **streams)


def clone(project, *names):
    """Makes the project a git repository of these parts of the work tree, committed or not."""
    shutil.rmtree(project.root / "environments")
    for name in (".gitignore", "environments", "example", *names):
        if (REPOSITORY / name).is_dir():
            shutil.copytree(REPOSITORY / name, project.root / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(REPOSITORY / name, project.root)
    project.commit()
    return project
