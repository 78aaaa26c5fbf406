"""Warm predictions while releases, a sweep and forecasts go on, and then overload."""

import json
import shutil
import threading
import time
import urllib.error
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import count as forever

from bench import fleet
from bench.harness import Bench, Service

RATE, WARM_MODELS = 200, 20


def p99_ms(server: Service, seconds: float) -> float:
    """Of single predictions, sent at an even rate over one connection. Any refusal is an error."""
    connection, latencies = HTTPConnection(server.url.removeprefix("http://")), list[float]()
    bodies, headers = (
        [fleet.batch([index]) for index in range(WARM_MODELS)],
        {"Authorization": f"Bearer {server.token}"},
    )
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        connection.request("POST", "/v1/predict", bodies[len(latencies) % WARM_MODELS], headers)
        if b'"outputs"' not in (reply := connection.getresponse().read()):
            raise RuntimeError(reply)
        latencies.append(time.perf_counter() - start)
        time.sleep(max(0, 1 / RATE - latencies[-1]))
    return sorted(latencies)[len(latencies) * 99 // 100] * 1000


def run(bench: Bench) -> None:
    count, seconds, paxcast = bench.scaled(4_000), max(10, bench.scaled(600)), bench.paxcast("load")
    paxcast.run("import", fleet.folders(bench, count, 128), "--promote=production")
    paxcast.run("generate", "--flights=20", "--out", bench.scratch / "load.csv")
    paxcast.run("bookings", "import", bench.scratch / "load.csv")
    paxcast.run("train", "--family=pickup", "--promote=classic")
    sweep = fleet.batch(list(range(count)))

    # The probe has a process to itself, or it would wait for the other threads' interpreter lock.
    with (
        paxcast.serve("--cache-size=512MiB") as server,
        ProcessPoolExecutor(1) as probe,
        ThreadPoolExecutor(64) as pool,
    ):
        statuses, memory, stop, releases = (
            Counter[int](),
            list[float](),
            threading.Event(),
            forever(),
        )

        def call(path: str, body: bytes | None = None) -> None:
            try:
                server.call(path, body)
                statuses[200] += 1
            except urllib.error.HTTPError as error:
                statuses[error.code] += 1

        def release() -> None:
            scope = "/".join(fleet.key(count - 1))
            change = {"versions": [f"{scope}@1"]} if next(releases) % 2 else {"remove": [scope]}
            call("/v1/channels/production/releases", json.dumps(change).encode())

        def repeat(work: Callable[[], object], pause: float) -> None:
            while not stop.wait(pause):
                work()

        item = {"flight": "PX100", "class": "M", "departure": "2027-01-15"}
        forecast = json.dumps({"channel": "classic", "items": [item]}).encode()
        probe.submit(p99_ms, server, 1).result()
        quiet = p99_ms(server, max(5, seconds / 30))
        chores = [
            pool.submit(repeat, lambda: call("/v1/predict", sweep), 0),
            pool.submit(repeat, release, 1),
            pool.submit(repeat, lambda: call("/v1/forecast", forecast), 0.1),
            pool.submit(repeat, lambda: call("/v1/versions?flight=SU1"), 0.5),
            pool.submit(repeat, lambda: memory.append(server.memory_mib()), 1),
        ]
        try:
            busy = probe.submit(p99_ms, server, seconds).result()
        finally:
            stop.set()
        for chore in chores:
            chore.result()
        bench.compare(
            f"p99 of warm predictions in {seconds} s of mixed load",
            " ms",
            busy,
            "quiet",
            quiet,
            "0.33×",
        )
        bench.add(
            "Other requests that were not answered with 200",
            f"{statuses.total() - statuses[200]} of {statuses.total():,}",
            goal="none",
        )
        fifth = len(memory) // 5
        bench.add(
            "Peak memory in its second and last fifths",
            f"{max(memory[fifth : 2 * fifth]):,.0f} and {max(memory[-fifth:]):,.0f} MiB",
            goal="level",
        )

        statuses.clear()
        flood = fleet.batch([0] * 4_000)
        list(pool.map(lambda _: call("/v1/predict", flood), range(64)))
        bench.add(
            "Statuses of 64 large batches at once",
            ", ".join(f"{n} × {status}" for status, n in sorted(statuses.items())),
            goal="200 or 429",
        )
        bench.compare("p99 afterwards", " ms", p99_ms(server, 5), "quiet", quiet)
    shutil.rmtree(paxcast.data)
