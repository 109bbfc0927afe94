"""Asks uv which versions an installer would pick on Airflow's machine. Installs nothing."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from composerkit.airflow.venvs.uv import Pin, compile_arguments, pins_in, run_uv
from composerkit.catalog.images import pin_lines
from composerkit.core.data.files import scratch_folder, write_lines
from composerkit.core.errors import Failure

PLATFORM = "x86_64-manylinux_2_35"  # the glibc level is an assumption
_IMPATIENT = {"UV_HTTP_RETRIES": "1", "UV_HTTP_CONNECT_TIMEOUT": "3", "UV_HTTP_TIMEOUT": "15"}
# uv says "No solution found" for these too, though nothing is known about the packages.
_NO_ANSWER = r"network was disabled|not found in the cache|could not be queried|401 Unauthorized|403 Forbidden"


class Unavailable(Exception):
    """The index or a package's build gave no answer."""


class Unsatisfiable(Exception):
    """No set of versions fits. The text is uv's reasoning."""

    def __init__(self, said: str) -> None:
        super().__init__(_reasoning(said))
        self._words = re.findall(r"[\w-]+", said.partition(" hint:")[0])
        self._need = self._words.index("depends") if "depends" in self._words else 0

    def names(self, package: str) -> bool:
        return package in self._words

    def needed(self, packages: Collection[str]) -> str | None:
        """The one among them that could not be had. uv's first step names whatever needs it, and then it."""
        named = [word for word in self._words if word in packages]
        return next((word for word in self._words[self._need :] if word in packages), named[0] if named else None)


class Resolver(Struct, frozen=True):
    python: str
    root: Path
    pip_conf: Path | None

    def resolve(
        self, lines: Sequence[str], *, prefer: Mapping[str, str] | None = None, hold: Mapping[str, str] | None = None
    ) -> dict[str, Pin]:
        """`prefer` stays wherever it fits, as what is installed does under pip. `hold` stays whatever asks for it."""
        with scratch_folder() as folder:
            wanted = write_lines(folder / "requirements.txt", lines)
            picked = write_lines(folder / "picked.txt", pin_lines(prefer or {}))
            args: list[str | Path] = ["pip", *compile_arguments(wanted, picked), "--no-sources"]
            args += ["--python-version", self.python, "--python-platform", PLATFORM, "--no-python-downloads"]
            args += ["--override", write_lines(folder / "held.txt", pin_lines(hold))] if hold else []
            said = self._complaint(args, lines)
            if said is None:
                return pins_in(picked.read_text(encoding="utf-8"))
            if self.pip_conf and "not found in the package registry" in said:
                # When it searches every index as pip does, uv does not tell that one of them refused the login.
                again = self._complaint([*args, "--index-strategy", "first-index"], lines) or ""
                said = again if re.search(_NO_ANSWER, again) else said
        if "No solution found" in said and not re.search(_NO_ANSWER, said):
            raise Unsatisfiable(said)
        cause = said.partition(" hint: ")[2] if "No solution found" in said else said.removeprefix("error: ")
        cause = re.sub(r".*(Failed to fetch): (\S+) .*cause: ", r"\1 \2: ", cause)  # less the links of uv's chain
        raise Unavailable(f"{_shortened(cause or said)} Check the network and `pip_conf`, then run this again.")

    def _complaint(self, args: list[str | Path], lines: Sequence[str]) -> str | None:
        """Why uv failed, on one line and without credentials."""
        try:
            done = run_uv(args, pip_conf=self.pip_conf, cwd=self.root, environ=_IMPATIENT, requirements=lines)
        except Failure as problem:
            raise Unavailable(str(problem)) from None
        if done.returncode == 0:
            return None
        return " ".join(re.sub(r"(?m)^warning: .*|[^\x00-\x7f]", " ", done.stderr).split())


def _reasoning(said: str) -> str:
    """The facts alone: less uv's conclusions, and its last steps, which call the image's pins what "you require"."""
    text = said[max(said.find("Because"), 0) :].partition(" hint:")[0]
    text = re.sub(r"one of: (\S+ .*?)(?=[,.] |, we| and | depends?| cannot|$)", _alternatives, text)
    text = re.sub(
        r" And because you require [^,]*, we can conclude that your requirements are unsatisfiable\.$", "", text
    )
    text = re.sub(r" and you require \S+, we can conclude that (?!.*ecause).*$", "", text)
    facts = re.split(r", we can conclude that .*?(?:\. (?:And because|Because) |$)", text.removeprefix("Because "))
    return _shortened(", and ".join(filter(None, facts)))


def _alternatives(found: re.Match[str]) -> str:
    """uv writes `a>=1,!=2` as two ranges."""
    ranges = found[1].split()
    return " or ".join(ranges) if len(ranges) <= 3 else f"{ranges[0]} or another range up to {ranges[-1]}"


def _shortened(text: str) -> str:
    return (text if len(text) < 400 else f"{text[:200]} ... {text[-180:]}").rstrip(".") + "."
