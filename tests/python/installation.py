"""A running server with a data directory of its own."""

import json
import os
import shlex
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures/neuralforecast"
PROGRAM = os.environ.get("PAXCAST_BIN") or str(ROOT / "target/debug/paxcast-under-test")
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("PAXCAST_", "AWS_")) or name == "PAXCAST_POSTGRES_BIN"
}


@dataclass
class Installation:
    home: Path
    url: str
    token: str = ""

    @property
    def settings(self):
        return {"PAXCAST_URL": self.url, "PAXCAST_TOKEN": self.token} if self.token else {}

    def run(self, line, *more):
        words = [PROGRAM, "--json", f"--data-dir={self.home}/data", *shlex.split(line), *more]
        done = subprocess.run(
            words, cwd=self.home, env=ENVIRONMENT | self.settings, capture_output=True
        )
        assert done.returncode == 0, done
        return json.loads(done.stdout)

    def issue(self, owner, role):
        return self.run(f"token create {owner} --role {role}")["token"]

    def import_airline(self, options="--flights 4 --classes 3 --days 120 --seats 30"):
        self.run(f"generate {options} --out airline.csv")
        self.run("bookings import airline.csv")


@contextmanager
def started(*words):
    """Runs a command until the block ends, and gives the JSON document that it prints."""
    with subprocess.Popen(
        [PROGRAM, "--json", *words], env=ENVIRONMENT, stdout=subprocess.PIPE
    ) as process:
        try:
            lines = takewhile(lambda line: line != b"}\n", process.stdout)
            yield json.loads(b"".join(lines) + b"}")
        finally:
            process.terminate()


@contextmanager
def serving(home):
    with started("serve", f"--data-dir={home}/data", "--listen=127.0.0.1:0") as server:
        installation = Installation(home, server["url"])
        installation.token = installation.issue("operator", "admin")
        yield installation


def model(fixture):
    return FIXTURES / fixture / "model"


def cases(fixture):
    return json.loads((FIXTURES / fixture / "cases.json").read_text())["cases"]
