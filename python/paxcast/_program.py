"""Runs the `paxcast` program, which does all that reads or writes files."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib import metadata
from typing import IO, Any

from tqdm.auto import tqdm

from paxcast.errors import PaxcastError, Problem

_PROGRESS = re.compile(r"([A-Z][a-z ]+) (\d+)/(\d+)")
_SINGULAR = {"tags": "tag", "metrics": "metric"}


def _find() -> str:
    """`PAXCAST_BIN`, or the program that came with this package, or one on the PATH."""
    if chosen := os.environ.get("PAXCAST_BIN"):
        return chosen
    files = (
        file for package in metadata.distributions(name="paxcast") for file in package.files or []
    )
    own = (str(file.locate()) for file in files if file.name == "paxcast")
    if found := next(filter(os.path.isfile, own), None) or shutil.which("paxcast"):
        return found
    raise PaxcastError("cannot find the paxcast program; install the wheel, or set PAXCAST_BIN")


def flags(options: Mapping[str, Any]) -> list[str]:
    """`as_of=X` as `--as-of=X`. A list or a mapping repeats its flag."""
    words = []
    for name, value in options.items():
        flag = "--" + _SINGULAR.get(name, name).replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, Mapping):
            words += [f"{flag}={key}={item}" for key, item in value.items()]
        elif isinstance(value, list | tuple):
            words += [f"{flag}={item}" for item in value]
        elif value is not None and value is not False:
            words.append(f"{flag}={value}")
    return words


@dataclass(frozen=True)
class Program:
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    progress: bool = True

    def run(self, command: str, *arguments: object, **options: Any) -> Any:
        """The command's JSON result, which may list parts that failed."""
        words = [_find(), "--json", *command.split(), *flags(options), "--", *map(str, arguments)]
        # The token travels in the environment, which unlike arguments is private.
        environment = {**os.environ, **self.settings, "PAXCAST_PROGRESS_INTERVAL": "200ms"}
        with tempfile.TemporaryFile() as out:
            with subprocess.Popen(
                words, env=environment, stdout=out, stderr=subprocess.PIPE, errors="replace"
            ) as process:
                try:
                    notes = self._follow(process.stderr)
                except BaseException:
                    process.kill()
                    raise
            out.seek(0)
            try:
                result = json.load(out)
            except ValueError:
                message = f"paxcast {command} ended with status {process.returncode}: {notes}"
                raise PaxcastError(message, "internal") from None
        if isinstance(result, dict) and "error" in result:
            raise Problem(**result["error"]).exception()
        return result

    def _follow(self, lines: IO[str] | None) -> str:
        """Draws the progress lines as a bar, and returns the others."""
        notes, bar = [], None
        for line in lines or []:
            if not (found := _PROGRESS.fullmatch(line.strip())):
                notes.append(line)
            elif self.progress:
                if bar is None:
                    bar = tqdm(leave=False)
                bar.desc, bar.total = found[1], int(found[3])
                bar.update(int(found[2]) - bar.n)
        if bar is not None:
            bar.close()
        return "".join(notes)


def problems(failed: Iterable[Mapping[str, Any]], name: str) -> dict[str, Problem]:
    return {failure[name]: Problem(**failure["error"]) for failure in failed}
