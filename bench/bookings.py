"""From booking rows to stored forecasts, beside `psql \\copy`, a Polars script and MLflow."""

import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

from bench import mlflow
from bench.harness import CACHE, Bench, peer, timed

TABLE = """CREATE TABLE plain (flight text, departure_date date, cabin text, booking_class text,
               booked_on date, seats integer, fare real);
           CREATE INDEX ON plain (flight, departure_date)"""


def airline(bench: Bench, flights: int) -> tuple[Path, int]:
    """A year of flown departures in 25 classes, and its number of rows."""
    path = bench.scratch / f"airline-{flights}.csv"
    rows = bench.paxcast("none").run("generate", "--flights", flights, "--out", path)["rows"]
    os.sync()
    return path, rows


def psql(url: str, *statements: str, run: bool = True) -> list[str]:
    """Gives the command, and by default runs it too."""
    installed = map(str, [*Path("/usr/lib/postgresql").glob("*/bin"), CACHE / "postgres/bin"])
    program = shutil.which("psql", path=os.pathsep.join([os.environ["PATH"], *installed])) or "psql"
    command = [program, url, *(f"--command={statement}" for statement in statements)]
    if run:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return command


def copy_seconds(url: str, file: Path) -> float:
    psql(url, TABLE)
    return timed(lambda: psql(url, f"\\copy plain FROM '{file}' CSV HEADER"))


def run(bench: Bench) -> None:
    flights, paxcast = bench.scaled(1_600), bench.paxcast("bookings")
    file, rows = airline(bench, max(1, flights // 40))
    with paxcast.serve():
        their_rate = rows / copy_seconds(paxcast.database_url(), file)
    for size in (max(1, flights // 40), flights):
        shutil.rmtree(paxcast.data)
        file, rows = airline(bench, size)
        # The server only keeps Postgres up, as it was for `psql`.
        with paxcast.serve():
            seconds, peak = paxcast.measure("bookings", "import", file)
        file.unlink()
        work = f"`bookings import` of {rows:,} rows, and storing the file"
        bench.compare(work, "/s", rows / seconds, "`psql \\copy`", their_rate, "2×")
        bench.add("Its peak memory", f"{peak:,.0f} MiB", goal="500 MiB")

    with paxcast.serve() as server:
        script = partial(peer, "polars")
        theirs = [script(job, paxcast.database_url(), bench.scratch) for job in ("fit", "run")]
        jobs = {
            f"Fit pickup on {flights:,} flights × 25 classes": [
                *("train", "--family=pickup", "--promote=production")
            ],
            "A 90-day run of them": ["run"],
        }
        for (work, command), their_seconds in zip(jobs.items(), theirs, strict=True):
            os.sync()
            seconds, peak = paxcast.measure(*command, through=server)
            bench.compare(work, " s", seconds, "Polars and NumPy", their_seconds, "2×")
            memory = f"{peak:,.0f} and {server.memory_mib('VmHWM'):,.0f} MiB"
            bench.add("Peak memory of the command and the server", memory, goal="2,048 MiB")
        stored = script("compare", paxcast.database_url())
        ours = server.rate(bench.scratch, [(f"/v1/forecasts/{path}", "") for path in stored])
    shutil.rmtree(paxcast.data)
    work = "One flight's stored forecast, with all its classes and days"
    bench.compare(work, "/s", ours, "MLflow's look-up", mlflow.usual_alias_rate(bench), "5×")
