"""Bookings from Kafka and from another Postgres, beside a Python consumer and `psql`."""

import shutil
import subprocess
from pathlib import Path

from bench.bookings import TABLE, airline, psql
from bench.harness import ENVIRONMENT, Bench, Paxcast, peer, peer_command, timed


def run(bench: Bench) -> None:
    file, rows = airline(bench, max(1, bench.scaled(40)))
    host = bench.paxcast("source")
    with host.serve():
        psql(
            host.database_url(),
            TABLE,
            f"\\copy plain FROM '{file}' CSV HEADER",
            "CREATE DATABASE target",
        )
        psql(host.database_url("target"), TABLE)
        from_postgres(bench, host, rows)
        psql(host.database_url("target"), "TRUNCATE plain")
        from_kafka(bench, host.database_url("target"), file)
    shutil.rmtree(host.data)


def from_postgres(bench: Bench, host: Paxcast, rows: int) -> None:
    def pipe() -> None:
        reading = psql(host.database_url(), "COPY plain TO STDOUT", run=False)
        with subprocess.Popen(reading, stdout=subprocess.PIPE) as source:
            writing = psql(host.database_url("target"), "COPY plain FROM STDIN", run=False)
            subprocess.run(writing, stdin=source.stdout, stdout=subprocess.DEVNULL, check=True)

    their_rate = rows / timed(pipe)
    url = f"postgres:///postgres?user=paxcast&host={host.data}/postgres/data"
    for times in (1, 10):
        paxcast = bench.paxcast("copy")
        query = (
            "SELECT * FROM plain"
            if times == 1
            else "SELECT plain.* FROM generate_series(1, 10), plain"
        )
        with paxcast.serve():
            seconds, peak = paxcast.measure("bookings", "import", url, "--query", query)
        work = f"Import {rows * times:,} rows from another Postgres"
        bench.compare(
            work, "/s", rows * times / seconds, "`COPY` piped to `COPY`", their_rate, "1×"
        )
        bench.add("Its peak memory", f"{peak:,.0f} MiB", goal="flat")
        shutil.rmtree(paxcast.data)


def from_kafka(bench: Bench, peers_database: str, file: Path) -> None:
    """Joining a group takes the mock seconds, so the time for one message is taken off."""
    counts = {"one": 1, "usual": bench.scaled(1_000_000), "large": bench.scaled(10_000_000)}
    command = peer_command(
        "kafka", "broker", file, *(f"{name}={count}" for name, count in counts.items())
    )
    pipes = subprocess.PIPE
    with subprocess.Popen(command, env=ENVIRONMENT, stdin=pipes, stdout=pipes, text=True) as broker:
        address = broker.stdout.readline().strip() if broker.stdout else ""
        theirs = [
            peer("kafka", "consume", address, peers_database, name, counts[name])
            for name in ("one", "usual")
        ]
        paxcast, seconds = Paxcast(bench.full_program, bench.scratch / "consumer"), {}
        with paxcast.serve():
            for name, count in counts.items():
                consume = [
                    "bookings",
                    "consume",
                    f"^{name}-.*",
                    f"--brokers={address}",
                    f"--group={name}",
                ]
                before = sum(each["rows"] for each in paxcast.run("bookings", "list"))
                seconds[name], peak = paxcast.measure(*consume, "--until-end")
                if sum(each["rows"] for each in paxcast.run("bookings", "list")) - before != count:
                    raise RuntimeError("the mock broker dropped messages")
                if count > 1:
                    ours, their_rate = (
                        count / (seconds[name] - seconds["one"]),
                        counts["usual"] / (theirs[1] - theirs[0]),
                    )
                    bench.compare(
                        f"Consume {count:,} events", "/s", ours, "Python", their_rate, "2×"
                    )
                    bench.add(
                        "Its peak memory, with libtorch loaded", f"{peak:,.0f} MiB", goal="flat"
                    )
        broker.communicate()
    shutil.rmtree(paxcast.data)
