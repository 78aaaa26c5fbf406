"""Starts programs, times them and collects the rows of the table."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "paxcast"
ROOT = Path(__file__).parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"
ONE_CORE = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("PAXCAST_", "OPENBLAS_")) or name == "PAXCAST_POSTGRES_BIN"
} | {"MLFLOW_DISABLE_TELEMETRY": "true", "PYTHONPATH": f"{ROOT}:{ROOT}/python"}
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def output(command: Sequence[object], **environment: str) -> Any:
    """The JSON that a command prints."""
    words = [str(word) for word in command]
    done = subprocess.run(words, env=ENVIRONMENT | environment, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return json.loads(done.stdout)


def peer_command(name: str, *arguments: object) -> list[str]:
    """`bench/peers/NAME_peer.py`, in the Python environment that has that peer."""
    environment = CACHE / ("torch" if name in ("neuralforecast", "prophet", "client") else name)
    words = [environment / "bin/python", "-m", f"bench.peers.{name}_peer", *arguments]
    return [str(word) for word in words]


def peer(name: str, *arguments: object, pinned: bool = False, **environment: str) -> Any:
    return output([*(ONE_CORE if pinned else []), *peer_command(name, *arguments)], **environment)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass
class Service:
    url: str
    pid: int
    start_seconds: float
    token: str = ""

    def call(self, path: str, body: bytes | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with HTTP.open(urllib.request.Request(self.url + path, body, headers)) as reply:
            return bytes(reply.read())

    def memory_mib(self, kind: str = "VmRSS") -> float:
        """`VmHWM` is the peak."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{kind}:")[1].split()[0]) / 1024

    def rate(self, scratch: Path, requests: Sequence[tuple[str, str]], seconds: int = 6) -> float:
        """Replies a second over 16 connections, to paths with their bodies, taken in turn."""
        listing = scratch / "requests.txt"
        listing.write_text("".join(f"{path} {body}\n" for path, body in requests))
        script = ROOT / "bench/requests.lua"
        command = ["wrk", "-t1", "-c16", "--timeout=30s", f"-s{script}", self.url]
        for duration in (2, seconds):
            words = [*command, f"-d{duration}s", "--", str(listing), self.token]
            report = subprocess.run(words, capture_output=True, text=True, check=True).stdout
            if "Non-2xx" in report or "Socket errors" in report:
                raise RuntimeError(report)
        return float(report.split("Requests/sec:")[1].split()[0])


@contextmanager
def service(command: Sequence[object], port: int, health: str, **env: str) -> Iterator[Service]:
    """Runs a server on loopback, from when it first answers `health` until the block ends."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    words = [str(word) for word in command]
    process = subprocess.Popen(words, env=ENVIRONMENT | env, stdout=quiet, stderr=quiet)
    running = Service(f"http://127.0.0.1:{port}", process.pid, 0)
    try:
        while not running.start_seconds:
            try:
                running.call(health)
                running.start_seconds = time.perf_counter() - start
            except OSError:
                if process.poll() is not None or time.perf_counter() - start > 300:
                    raise RuntimeError(f"{' '.join(words)} did not start") from None
                time.sleep(0.005)
        yield running
    finally:
        process.terminate()
        process.wait()


def settings_for(server: Service | None) -> dict[str, str]:
    return {"PAXCAST_URL": server.url, "PAXCAST_TOKEN": server.token} if server else {}


@dataclass
class Paxcast:
    """One data directory."""

    program: Path
    data: Path

    def run(self, *arguments: object, through: Service | None = None) -> Any:
        return output(self.command(*arguments), **settings_for(through))

    def measure(
        self, *arguments: object, through: Service | None = None, pinned: bool = False
    ) -> tuple[float, float]:
        """A command's seconds, and the peak memory of its largest process in MiB."""
        words = [*(ONE_CORE if pinned else []), *self.command(*arguments)]
        start, environment = time.perf_counter(), ENVIRONMENT | settings_for(through)
        process = subprocess.Popen(words, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise RuntimeError(f"{' '.join(words)} failed")
        return time.perf_counter() - start, usage.ru_maxrss / 1024

    def command(self, *arguments: object) -> list[str]:
        return [str(word) for word in (self.program, "--json", "--data-dir", self.data, *arguments)]

    @contextmanager
    def serve(self, *options: str, pinned: bool = False) -> Iterator[Service]:
        token, port = self.run("token", "create", "bench", "--role", "admin")["token"], free_port()
        command = [self.program, "serve", "--data-dir", self.data, f"--listen=127.0.0.1:{port}"]
        pin = ONE_CORE if pinned else []
        with service([*pin, *command, *options], port, "/health/ready") as server:
            server.token = token
            yield server

    def database_url(self, name: str = "postgres") -> str:
        """Reaches its Postgres while it serves."""
        return f"postgresql://paxcast@/{name}?host={self.data}/postgres/data"


@dataclass
class Bench:
    program: Path
    """The slim build, which does all but the training of networks."""
    full_program: Path
    narrow_program: Path | None
    """Built without AVX-512."""
    inputs: Path
    scratch: Path
    scale: float
    rows: list[str] = field(default_factory=list)
    mlflow_alias_rate: float = 0

    def paxcast(self, name: str) -> Paxcast:
        return Paxcast(self.program, self.scratch / name)

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def add(self, work: str, ours: str, theirs: str = "", ratio: str = "", goal: str = "") -> None:
        self.rows.append(f"| {work} | {ours} | {theirs} | {ratio} | {goal} |")
        print(self.rows[-1], file=sys.stderr, flush=True)

    def compare(
        self, work: str, unit: str, ours: float, name: str, theirs: float, goal: str = ""
    ) -> None:
        """More is better for a unit that ends in `/s`, and less for any other."""

        def figure(value: float) -> str:
            return (f"{value:,.0f}" if value >= 100 else f"{value:.4g}") + unit

        ratio = ours / theirs if unit.endswith("/s") else theirs / ours
        self.add(
            work,
            figure(ours),
            f"{name}: {figure(theirs)}",
            f"{ratio:.3g}×" if ratio < 100 else f"{ratio:,.0f}×",
            goal,
        )
